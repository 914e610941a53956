#include "support/quantized.h"

#include "compress/quantize.h"
#include "ir/ops/pool.h"
#include "passes/pipeline.h"
#include "passes/rewrite.h"

namespace burnish::testing {
namespace {

bool follows_relu(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId value) {
  if (uses.producer[value] < 0) return false;
  const ir::Node& maker = graph.nodes[uses.producer[value]];
  if (maker.op->as<ir::Pool>()) return follows_relu(graph, uses, maker.inputs[0]);
  const ir::Expr* epilogue = passes::epilogue_of(*maker.op);
  return epilogue && !epilogue->empty() && epilogue->terms().back().fn == ir::Fn::relu;
}

}  // namespace

ir::Graph quantized(ir::Graph graph, DType dtype) {
  constexpr float kRange = 4;
  passes::optimize(graph);
  const ir::Uses uses(graph);
  compress::Scheme scheme;
  // Integers get a step for each channel, as equalising gives them.
  const auto encode = [&](ir::ValueId value, int axis) {
    const DType own = dtype == DType::i8 && follows_relu(graph, uses, value) ? DType::u8 : dtype;
    const size_t count = dtype == DType::i8 && axis == 1 ? graph.type(value).shape[axis].value() : 1;
    return scheme.encodings[value] = {own, std::vector(count, kRange / compress::highest_code(own)), axis};
  };
  for (const ir::Node& node : graph.nodes) {
    const auto filters = compress::Filters::of(graph, node);
    if (!filters || filters->channels < 16) continue;
    scheme.products[node.outputs[0]] = compress::quantize_weights(*filters, encode(node.inputs[0], filters->axis));
    for (size_t i = 2; i < node.inputs.size(); ++i)
      if (compress::is_residual(graph, node, i)) encode(node.inputs[i], filters->axis);
  }
  graph = compress::quantize(std::move(graph), scheme);
  passes::lower_precision(graph, DType::f16);
  return graph;
}

}  // namespace burnish::testing
