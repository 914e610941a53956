#include "ir/specialize.h"

#include <algorithm>
#include <cstring>

#include "base/message.h"

#include "base/allowance.h"
#include "ir/cost.h"
#include "ir/ops/checks.h"

namespace burnish::ir {
namespace {

enum class Folding { all, small };

void bind_shape(Shape& shape, const Bindings& bindings) {
  for (Dim& size : shape) size = size.bind(bindings);
}

/// Gives a constant shape also to a value that no node makes any more, so that a backend may size every one. Nothing
/// reads such a value, so a shape that makes no sense at these sizes is not an error.
void bind_leftover(Value& value, const Bindings& bindings) {
  if (is_constant(value.type.shape)) return;
  try {
    bind_shape(value.type.shape, bindings);
    require_valid_shape(value.type.shape);
  } catch (const Error&) {
    value.type.shape.clear();
  }
}

struct BoundOp {
  OpPtr op;
  bool was_symbolic = false, is_symbolic = false;
};

BoundOp bind_op(const OpPtr& op, const Bindings& bindings) {
  BoundOp bound{op};
  std::unique_ptr<Op> copy = op->clone();
  for (const Attribute& attribute : copy->attributes()) {
    Shape* const* shape = std::get_if<Shape*>(&attribute.field);
    if (!shape || is_constant(**shape)) continue;
    bind_shape(**shape, bindings);
    bound.was_symbolic = true;
    bound.is_symbolic |= !is_constant(**shape);
  }
  if (bound.was_symbolic) bound.op = std::move(copy);
  return bound;
}

/// Precision was chosen before these elements were known, so they are narrowed only if that loses nothing.
void make_constant(Value& value, const Tensor& exact) {
  const Tensor narrowed = exact.to(value.storage);
  const bool is_lossless = std::memcmp(narrowed.to(exact.dtype()).data(), exact.data(), exact.bytes()) == 0;
  value.constant = is_lossless ? narrowed : exact;
  value.storage = value.constant->dtype();
}

void fold(Graph& graph, const Node& node, Folding folding) {
  std::vector<Tensor> inputs, outputs;
  std::set<std::string> origins;
  for (const ValueId id : node.inputs) {
    inputs.push_back(*graph.values[id].constant);
    origins.insert(graph.values[id].origins.begin(), graph.values[id].origins.end());
  }
  outputs.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) outputs.emplace_back(graph.type(id).dtype, graph.sizes(id));
  spend_on_folding(graph, node);
  node.op->evaluate(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (folding == Folding::small) graph.values[node.outputs[i]].storage = outputs[i].dtype();  // whatever the elements
    make_constant(graph.values[node.outputs[i]], outputs[i]);
    graph.values[node.outputs[i]].origins.assign(origins.begin(), origins.end());
  }
}

Graph bind_graph(const Graph& graph, const Bindings& bindings, Folding folding) {
  const Allowance allowance(constant_bytes(graph));
  Graph result{graph.values, {}, graph.inputs, graph.outputs};
  for (const Port& port : graph.inputs) {
    naming_errors([&] { return fmt::format("input '{}'", port.name); },
                  [&] {
                    bind_shape(result.values[port.value].type.shape, bindings);
                    require_valid_shape(result.type(port.value).shape);
                  });
  }
  const auto is_known = [&](ValueId id) { return result.values[id].constant.has_value(); };
  const auto was_known = [&](ValueId id) { return graph.values[id].constant.has_value(); };
  const auto may_fold = [&](ValueId id) {
    constexpr int64_t kSmall = 256;
    return folding == Folding::all || (is_constant(graph.type(id).shape) && element_count(graph.sizes(id)) <= kSmall);
  };
  result.nodes.reserve(graph.nodes.size());
  for (Node node : graph.nodes) {
    const auto label = [&] { return node.label(); };
    const BoundOp bound = naming_errors(label, [&] { return bind_op(node.op, bindings); });
    node.op = bound.op;
    std::vector<TensorType> types = result.infer(node);
    for (size_t i = 0; i < types.size(); ++i) result.values[node.outputs[i]].type = std::move(types[i]);

    // What could have been folded before was left on purpose, as a large Expand may be.
    const bool was_foldable =
        !bound.was_symbolic && !node.inputs.empty() && std::ranges::all_of(node.inputs, was_known);
    if (!was_foldable && !bound.is_symbolic && node.op->can_evaluate() && std::ranges::all_of(node.inputs, is_known) &&
        (node.inputs.empty() || (std::ranges::all_of(node.outputs, may_fold) && affords_folding(result, node)))) {
      naming_errors(label, [&] { fold(result, node, folding); });
    } else {
      result.nodes.push_back(std::move(node));
    }
  }
  for (Value& value : result.values) bind_leftover(value, bindings);
  return result;
}

}  // namespace

Graph specialize(const Graph& graph, const Bindings& bindings) { return bind_graph(graph, bindings, Folding::all); }

Graph specialize_lightly(const Graph& graph, const Bindings& bindings) {
  return bind_graph(graph, bindings, Folding::small);
}

}  // namespace burnish::ir
