#include <algorithm>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Whether `op` gives back its only tensor input, given that the output has that input's type.
bool keeps_elements(const Op& op) {
  if (const auto* transpose = op.as<Transpose>()) return std::ranges::is_sorted(transpose->order);
  if (const auto* slice = op.as<Slice>()) return all_equal(to_shape(slice->steps), 1) && all_equal(slice->starts, 0);
  if (const auto* pool = op.as<Pool>())
    return all_equal(to_shape(pool->window), 1) && all_equal(pool->sliding.pads_before, 0) &&
           all_equal(pool->sliding.pads_after, 0);
  if (const auto* elementwise = op.as<Elementwise>()) {
    const std::vector<Term>& terms = elementwise->expr.terms();
    return terms.size() == 1 && terms[0].fn == Fn::input && terms[0].integer == 0;
  }
  return op.as<Reshape>() || op.as<Expand>() || op.as<Pad>() || op.as<Concat>() || op.as<Reduce>() ||
         op.as<AdaptivePool>();
}

bool is_identity(const Sweep& sweep, const Node& node) {
  const TensorType& type = sweep.type(node.outputs[0]);
  return !node.inputs.empty() && sweep.type(node.inputs[0]) == type && keeps_elements(*node.op) &&
         std::ranges::all_of(node.inputs,
                             [&](ValueId input) { return broadcasts_to(sweep.type(input).shape, type.shape); });
}

/// What a selection gives if its condition is the same everywhere, as a guard against empty rows of a fixed mask is.
Replacement settled_choice(const Sweep& sweep, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  if (!elementwise || elementwise->expr.terms().back().fn != Fn::select) return std::nullopt;
  const std::vector<Term>& terms = elementwise->expr.terms();
  const auto input = [&](int argument) -> Replacement {
    const Term& term = terms[terms.back().args[argument]];
    return term.fn == Fn::input ? Replacement(node.inputs[term.integer]) : std::nullopt;
  };
  const Replacement condition = input(0);
  if (!condition) return std::nullopt;
  const std::optional<Tensor>& known = sweep.graph().values[*condition].constant;
  if (!known || known->count() == 0 || !is_uniform(*known)) return std::nullopt;
  const Replacement chosen = input(*known->data<bool>() ? 1 : 2);
  return chosen && sweep.type(*chosen) == sweep.type(node.outputs[0]) ? chosen : std::nullopt;
}

/// One view that does the work of `node` and of the node before it.
Replacement join_views(Sweep& sweep, const Node& node) {
  const Node* before = node.inputs.size() == 1 ? sweep.producer(node.inputs[0]) : nullptr;
  if (!before) return std::nullopt;
  if (node.op->as<Reshape>() && before->op->as<Reshape>())
    return sweep.add_node(node.op, before->inputs, joined(before->layers, node.layers));
  const auto *first = before->op->as<Transpose>(), *second = node.op->as<Transpose>();
  if (!first || !second) return std::nullopt;
  Sizes order = second->order;
  for (int64_t& axis : order) axis = first->order[axis];
  return sweep.add(Transpose(order), before->inputs, joined(before->layers, node.layers));
}

}  // namespace

void remove_identities(Graph& graph) {
  Sweep::run(graph, [](Sweep& sweep, const Node& node) -> Replacement {
    if (is_identity(sweep, node)) return node.inputs[0];
    if (const Replacement chosen = settled_choice(sweep, node)) return chosen;
    const Replacement view = join_views(sweep, node);
    if (view && is_identity(sweep, *sweep.producer(*view))) return sweep.producer(*view)->inputs[0];
    return view;
  });
}

}  // namespace burnish::passes
