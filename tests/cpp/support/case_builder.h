// Shorthand for writing small graphs with random inputs and constants.
#pragma once

#include <functional>

#include "ir/ops/product.h"
#include "support/op_cases.h"
#include "support/tensors.h"

namespace burnish::testing {

/// What a convolution's node needs. An empty list means 1 for strides and dilations, and 0 for padding; an empty
/// `after` means the same as `before`.
struct ConvSpec {
  Sizes weights, strides, before, after, dilations;
  int64_t groups = 1;

  ir::Conv op(ir::Expr epilogue = {}) const;
};

class CaseBuilder {
 public:
  using Values = std::vector<ir::ValueId>;

  /// A case whose outputs are the values that `define` gives.
  static OpCase build(std::string name, const std::function<Values(CaseBuilder&)>& define);

  ir::ValueId input(const Tensor& tensor);
  ir::ValueId input(Sizes shape, DType dtype = DType::f32, double scale = 1);
  ir::ValueId constant(Sizes shape, DType dtype = DType::f32, double scale = 1);
  /// Scaled so that a product is about as large as its input. The last `axes` axes are summed over.
  ir::ValueId weights(Sizes shape, int axes, DType dtype = DType::f32);

  template <class Op>
  ir::ValueId add(Op op, Values inputs) {
    return graph.add(std::move(op), std::move(inputs), {"layer" + std::to_string(graph.nodes.size())});
  }
  ir::ValueId conv(ir::ValueId x, const ConvSpec& spec, ir::Expr epilogue = {}, Values operands = {});
  ir::ValueId matmul(ir::ValueId a, ir::ValueId b, ir::Expr epilogue = {}, Values operands = {});
  ir::ValueId reshape(ir::ValueId x, const Sizes& shape);
  ir::ValueId transpose(ir::ValueId x, Sizes order);
  ir::ValueId slice(ir::ValueId x, const Sizes& starts, const Sizes& sizes, Sizes steps);

  ir::Graph graph;

 private:
  std::vector<Tensor> inputs_;
  uint32_t seed_ = 1;
};

}  // namespace burnish::testing
