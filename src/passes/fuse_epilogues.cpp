#include <algorithm>

#include "base/indexing.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// For each node's output, the most products on a path to it.
std::vector<int> product_depths(const Graph& graph) {
  std::vector<int> depths(graph.values.size());
  for (const Node& node : graph.nodes) {
    int depth = 0;
    for (const ValueId input : node.inputs) depth = std::max(depth, depths[input]);
    for (const ValueId output : node.outputs) depths[output] = depth + (node.op->as<Product>() != nullptr);
  }
  return depths;
}

/// Whether `value` has one reader, and is made by a node that can have an epilogue.
bool is_host(const Sweep& sweep, ValueId value) {
  return sweep.producer(value) && epilogue_of(*sweep.producer(value)->op) && sweep.is_private(value);
}

/// Whether an epilogue may turn `from` into `to`.
bool may_become(const TensorType& from, const TensorType& to) {
  return from == to || (from.shape == to.shape && from.dtype == DType::f32 && is_8bit(to.dtype));
}

/// The inputs of `node` that hosts make for it alone, and that an epilogue may turn into its result.
std::vector<ValueId> find_hosts(const Sweep& sweep, const Node& node) {
  const TensorType& type = sweep.type(node.outputs[0]);
  std::vector<ValueId> hosts;
  for (const ValueId input : node.inputs) {
    if (!broadcasts_to(sweep.type(input).shape, type.shape)) return {};
    if (is_host(sweep, input) && may_become(sweep.type(input), type) && std::ranges::find(hosts, input) == hosts.end())
      hosts.push_back(input);
  }
  return hosts;
}

/// Fuses `node` into the node that makes `host`. The other `hosts` are made again directly before it, where a
/// backend can run a projection shortcut together with the main branch.
Replacement fuse(Sweep& sweep, const Node& node, ValueId host, const std::vector<ValueId>& hosts) {
  const Node& maker = *sweep.producer(host);
  const Expr& earlier = *epilogue_of(*maker.op);
  const auto first_operand = maker.inputs.begin() + (maker.op->as<Product>() ? 2 : 1);
  Operands operands{sweep.graph(), {host}};
  operands.values.insert(operands.values.end(), first_operand, maker.inputs.end());
  std::vector<Expr> arguments;
  arguments.reserve(node.inputs.size());
  for (const ValueId input : node.inputs)
    arguments.push_back(input == host && !earlier.empty() ? earlier : operands.read(input));
  const Expr epilogue = node.op->as<Elementwise>()->expr.substitute(arguments);
  if (epilogue.terms().size() > kMaxTerms || operands.values.size() > kMaxOperands) return std::nullopt;

  std::vector<ValueId> inputs(maker.inputs.begin(), first_operand);
  for (ValueId operand : std::span(operands.values).subspan(1)) {
    if (std::ranges::find(hosts, operand) != hosts.end()) {
      const Node& shortcut = *sweep.producer(operand);
      operand = sweep.add_node(shortcut.op, shortcut.inputs, shortcut.layers);
    }
    inputs.push_back(operand);
  }
  return sweep.add_node(with_epilogue(*maker.op, epilogue), inputs, joined(maker.layers, node.layers));
}

/// For an `operand` that broadcasts to the result of `view`: what broadcasts alike to its input.
Replacement undo_view(Sweep& sweep, ValueId operand, const Node& view) {
  const Shape before = sweep.type(view.inputs[0]).shape, after = sweep.type(view.outputs[0]).shape;
  if (operand == view.outputs[0]) return view.inputs[0];
  Shape shape = sweep.type(operand).shape;
  if (!broadcasts_to(shape, after)) return std::nullopt;
  const auto* transpose = view.op->as<Transpose>();
  if (!transpose) return reshape_operand(sweep, operand, after, before);
  shape.insert(shape.begin(), after.size() - shape.size(), 1);
  return sweep.add(Transpose(inverse_order(transpose->order)), {sweep.add(Reshape(shape), {operand}, {})}, {});
}

/// The reshapes and transpositions, last first, that lead to `value` from a host, with no other reader. Convolutions
/// are left out: their results lie in a layout of the backend's choice, which the other operands would not share.
std::vector<const Node*> views_from_host(const Sweep& sweep, ValueId value) {
  constexpr size_t kMostViews = 4;
  std::vector<const Node*> views;
  while (views.size() < kMostViews && sweep.is_private(value) &&
         (sweep.producer<Reshape>(value) || sweep.producer<Transpose>(value)))
    value = views.emplace_back(sweep.producer(value))->inputs[0];
  return is_host(sweep, value) && !sweep.producer<Conv>(value) ? views : std::vector<const Node*>();
}

/// Fuses `node` into the host before `views`, which then come after it.
Replacement fuse_before(Sweep& sweep, const Node& node, std::span<const Node* const> views) {
  const Node& view = *views.front();
  Node moved{node.op, {}, {}, node.layers};
  for (const ValueId operand : node.inputs) {
    const Replacement before = undo_view(sweep, operand, view);
    if (!before) return std::nullopt;
    moved.inputs.push_back(*before);
  }
  const Replacement fused =
      views.size() == 1 ? fuse(sweep, moved, view.inputs[0], {}) : fuse_before(sweep, moved, views.subspan(1));
  return fused ? Replacement(sweep.add_node(view.op, {*fused}, view.layers)) : std::nullopt;
}

Replacement fuse_through_views(Sweep& sweep, const Node& node) {
  for (const ValueId input : node.inputs) {
    const std::vector<const Node*> views = views_from_host(sweep, input);
    if (views.empty() || sweep.type(input) != sweep.type(node.outputs[0])) continue;
    if (const Replacement fused = fuse_before(sweep, node, views)) return fused;
  }
  return std::nullopt;
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  std::vector<int> depths = product_depths(graph);
  Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
    if (!node.op->as<Elementwise>()) return std::nullopt;
    const std::vector<ValueId> hosts = find_hosts(sweep, node);
    const Replacement fused =
        hosts.empty() ? fuse_through_views(sweep, node)
                      : fuse(sweep, node, std::ranges::max(hosts, {}, [&](ValueId id) { return depths[id]; }), hosts);
    const int depth = depths[node.outputs[0]];
    depths.resize(sweep.graph().values.size(), depth);
    return fused;
  });
}

}  // namespace burnish::passes
