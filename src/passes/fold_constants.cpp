#include <algorithm>

#include "base/message.h"
#include "ir/cost.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// A broadcast is left for run time when it has more elements than this, and `kMaxGrowth` times those of its inputs.
constexpr int64_t kLargeCount = 4096, kMaxGrowth = 4;

/// The values that some product's weights are computed from. Backends pack weights, so they must be constants.
std::vector<bool> feeds_weights(const Graph& graph) {
  std::vector<bool> feeds(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op->as<Product>()) feeds[node->inputs[1]] = true;
    if (feeds[node->outputs[0]])
      for (const ValueId input : node->inputs) feeds[input] = true;
  }
  return feeds;
}

bool has_constant_attributes(const Op& op) {
  const std::unique_ptr<Op> copy = op.clone();
  return std::ranges::all_of(copy->attributes(), [](const Attribute& attribute) {
    const auto* shape = std::get_if<Shape*>(&attribute.field);
    return !shape || is_constant(**shape);
  });
}

bool is_large_broadcast(const Op& op, const std::vector<Tensor>& inputs, const Sizes& shape) {
  int64_t input_count = 0;
  for (const Tensor& input : inputs) input_count += input.count();
  return (op.as<Expand>() || op.as<Elementwise>()) &&
         element_count(shape) > std::max(kLargeCount, kMaxGrowth * input_count);
}

Tensor compute(const Node& node, const std::vector<Tensor>& inputs, DType dtype, const Sizes& shape) {
  if (node.op->as<Reshape>()) return inputs[0].reshaped(shape);
  try {
    Tensor output(dtype, shape);
    node.op->evaluate(inputs, {&output, 1});
    return output;
  } catch (const Error& error) {
    fail("{}: {}", node.label(), error.what());
  }
}

}  // namespace

void fold_constants(Graph& graph) {
  const std::vector<bool> is_weight = feeds_weights(graph);
  Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      if (!sweep.constant(input)) return std::nullopt;
      inputs.push_back(*sweep.constant(input));
    }
    if (!has_constant_attributes(*node.op) || !node.op->can_evaluate()) return std::nullopt;
    const ValueId output = node.outputs[0];
    const Sizes shape = sweep.graph().sizes(output);
    if (!is_weight[output] && is_large_broadcast(*node.op, inputs, shape)) return std::nullopt;
    if (!node.op->as<Reshape>()) {
      if (!affords_folding(sweep.graph(), node)) return std::nullopt;
      spend_on_folding(sweep.graph(), node);
    }
    return sweep.add_constant(compute(node, inputs, sweep.type(output).dtype, shape), node.inputs);
  });
}

}  // namespace burnish::passes
