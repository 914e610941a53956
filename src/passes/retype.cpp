#include "passes/retype.h"

#include <algorithm>
#include <utility>

#include "ir/expr_terms.h"
#include "ir/ops/elementwise.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Each value keeps its id and type, and may gain an f32 twin. Casts that nothing reads are left for dead.
class Retyping {
 public:
  Retyping(Graph& graph, bool (*is_replaced)(DType))
      : graph_(graph), is_replaced_(is_replaced), twins_(graph.values.size(), -1) {}

  std::vector<Node> run(const std::function<bool(const Node&)>& is_chosen) {
    const auto changes = [&](ValueId id) { return is_replaced_(graph_.type(id).dtype); };
    std::vector<Node> changed;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool is_retyped =
          (std::ranges::any_of(node.inputs, changes) || std::ranges::any_of(node.outputs, changes)) && is_chosen(node);
      if (is_retyped) add_retyped(node);
      (is_retyped ? changed : graph_.nodes).push_back(std::move(node));
    }
    return changed;
  }

 private:
  DType retyped(DType dtype) const { return is_replaced_(dtype) ? DType::f32 : dtype; }

  /// Casts to the replaced types go too: they are how a layer that worked in f32 rejoins the rest of the model.
  Expr retyped(const Expr& expr) const {
    std::vector<Expr> terms;
    terms.reserve(expr.terms().size());
    for (Term term : expr.terms()) {
      term.dtype = retyped(term.dtype);
      terms.push_back(rebuild(term, terms));
    }
    return terms.empty() ? Expr() : terms.back();
  }

  OpPtr retyped(const Op& op) const {
    std::unique_ptr<Op> copy = op.clone();
    for (const Attribute& attribute : copy->attributes())
      if (Expr* const* expr = std::get_if<Expr*>(&attribute.field)) **expr = retyped(**expr);
    return copy;
  }

  void add_retyped(Node node) {
    node.op = retyped(*node.op);
    for (ValueId& input : node.inputs) input = twin(input, node.layers);
    const std::vector<ValueId> results = graph_.add_node(node.op, node.inputs, node.layers);
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId old = node.outputs[i];
      graph_.values[results[i]].name = graph_.values[old].name;
      if (graph_.type(results[i]).dtype == retyped(graph_.type(old).dtype)) twins_[old] = results[i];
      const auto back = std::make_shared<Elementwise>(cast(results[i], graph_.type(old).dtype));
      graph_.nodes.push_back({back, {results[i]}, {old}, node.layers});
    }
  }

  ValueId twin(ValueId id, const Names& layers) {
    if (twins_[id] >= 0) return twins_[id];
    if (!is_replaced_(graph_.type(id).dtype)) return id;
    const Value value = graph_.values[id];
    if (!value.constant) return twins_[id] = graph_.add(Elementwise(cast(id, DType::f32)), {id}, layers);
    twins_[id] = graph_.add_constant(value.constant->to(DType::f32), value.name);
    graph_.values[twins_[id]].origins = value.origins;
    return twins_[id];
  }

  Expr cast(ValueId id, DType dtype) const { return Expr::input(0, graph_.type(id).dtype).cast(dtype); }

  Graph& graph_;
  bool (*is_replaced_)(DType);
  std::vector<ValueId> twins_;
};

}  // namespace

std::vector<Node> retype_to_f32(Graph& graph, bool (*is_replaced)(DType),
                                const std::function<bool(const Node&)>& is_chosen) {
  return Retyping(graph, is_replaced).run(is_chosen);
}

}  // namespace burnish::passes
