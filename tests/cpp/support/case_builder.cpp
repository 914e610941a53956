#include "support/case_builder.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/view.h"
#include "support/ops.h"

namespace burnish::testing {

ir::Conv ConvSpec::op(ir::Expr epilogue) const {
  ir::Conv conv(ir::Sliding::unit(static_cast<int>(weights.size()) - 2), groups);
  if (!strides.empty()) conv.sliding.strides = strides;
  if (!dilations.empty()) conv.sliding.dilations = dilations;
  if (!before.empty()) conv.sliding.pads_before = conv.sliding.pads_after = ir::to_shape(before);
  if (!after.empty()) conv.sliding.pads_after = ir::to_shape(after);
  conv.epilogue = std::move(epilogue);
  return conv;
}

OpCase CaseBuilder::build(std::string name, const std::function<Values(CaseBuilder&)>& define) {
  CaseBuilder builder;
  for (const ir::ValueId value : define(builder))
    builder.graph.outputs.push_back({"y" + std::to_string(builder.graph.outputs.size()), value});
  return {std::move(name), std::move(builder.graph), std::move(builder.inputs_)};
}

ir::ValueId CaseBuilder::input(const Tensor& tensor) {
  inputs_.push_back(tensor);
  return graph.add_input("x" + std::to_string(graph.inputs.size()), {tensor.dtype(), ir::to_shape(tensor.shape())});
}

ir::ValueId CaseBuilder::input(Sizes shape, DType dtype, double scale) {
  return input(random_tensor(std::move(shape), seed_++, scale, dtype));
}

ir::ValueId CaseBuilder::constant(Sizes shape, DType dtype, double scale) {
  return graph.add_constant(random_tensor(std::move(shape), seed_++, scale, dtype));
}

ir::ValueId CaseBuilder::weights(Sizes shape, int axes, DType dtype) {
  const int64_t terms = std::max<int64_t>(1, element_count(std::span(shape).last(axes)));
  return constant(std::move(shape), dtype, is_float(dtype) ? 3 / std::sqrt(terms) : 3);
}

ir::ValueId CaseBuilder::conv(ir::ValueId x, const ConvSpec& spec, ir::Expr epilogue, Values operands) {
  const int axes = static_cast<int>(spec.weights.size()) - 1;
  operands.insert(operands.begin(), {x, weights(spec.weights, axes, graph.type(x).dtype)});
  return add(spec.op(std::move(epilogue)), std::move(operands));
}

ir::ValueId CaseBuilder::matmul(ir::ValueId a, ir::ValueId b, ir::Expr epilogue, Values operands) {
  ir::MatMul op;
  op.epilogue = std::move(epilogue);
  operands.insert(operands.begin(), {a, b});
  return add(op, std::move(operands));
}

ir::ValueId CaseBuilder::reshape(ir::ValueId x, const Sizes& shape) {
  return add(ir::Reshape(ir::to_shape(shape)), {x});
}

ir::ValueId CaseBuilder::transpose(ir::ValueId x, Sizes order) { return add(ir::Transpose(std::move(order)), {x}); }

ir::ValueId CaseBuilder::slice(ir::ValueId x, const Sizes& starts, const Sizes& sizes, Sizes steps) {
  return add(make_slice(ir::to_shape(starts), ir::to_shape(sizes), std::move(steps)), {x});
}

}  // namespace burnish::testing
