// Makes layers of a model that was exported in a narrow float compute in f32.
#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "ir/expr_terms.h"
#include "ir/ops/elementwise.h"
#include "passes/pipeline.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Not FP8, whose rounding is a part of the model.
bool is_half(DType dtype) { return is_narrow_float(dtype) && !is_8bit(dtype); }

DType widened(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

/// Casts to narrow floats go too: in a half model they are how a layer that worked in f32 rejoins the rest.
Expr widened(const Expr& expr) {
  std::vector<Expr> terms;
  terms.reserve(expr.terms().size());
  for (Term term : expr.terms()) {
    term.dtype = widened(term.dtype);
    terms.push_back(rebuild(term, terms));
  }
  return terms.empty() ? Expr() : terms.back();
}

OpPtr widened(const Op& op) {
  std::unique_ptr<Op> copy = op.clone();
  for (const Attribute& attribute : copy->attributes())
    if (Expr* const* expr = std::get_if<Expr*>(&attribute.field)) **expr = widened(**expr);
  return copy;
}

/// Each narrow value keeps its id and type, and may gain an f32 twin. Casts that nothing reads are left for dead.
class Widening {
 public:
  explicit Widening(Graph& graph) : graph_(graph), twins_(graph.values.size(), -1) {}

  /// Gives the nodes that were widened, as they were.
  std::vector<Node> run(const std::function<bool(const Node&)>& is_chosen) {
    const auto is_narrow = [&](ValueId id) { return is_half(graph_.type(id).dtype); };
    std::vector<Node> changed;
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool widens =
          (std::ranges::any_of(node.inputs, is_narrow) || std::ranges::any_of(node.outputs, is_narrow)) &&
          is_chosen(node);
      if (widens) add_wide(node);
      (widens ? changed : graph_.nodes).push_back(std::move(node));
    }
    return changed;
  }

 private:
  void add_wide(Node node) {
    node.op = widened(*node.op);
    for (ValueId& input : node.inputs) input = wide(input, node.layers);
    const std::vector<ValueId> results = graph_.add_node(node.op, node.inputs, node.layers);
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId old = node.outputs[i];
      graph_.values[results[i]].name = graph_.values[old].name;
      if (graph_.type(results[i]).dtype == widened(graph_.type(old).dtype)) twins_[old] = results[i];
      const auto narrow = std::make_shared<Elementwise>(cast(results[i], graph_.type(old).dtype));
      graph_.nodes.push_back({narrow, {results[i]}, {old}, node.layers});
    }
  }

  ValueId wide(ValueId id, const Names& layers) {
    if (twins_[id] >= 0) return twins_[id];
    if (!is_half(graph_.type(id).dtype)) return id;
    const Value value = graph_.values[id];
    if (!value.constant) return twins_[id] = graph_.add(Elementwise(cast(id, DType::f32)), {id}, layers);
    twins_[id] = graph_.add_constant(value.constant->to(DType::f32), value.name);
    graph_.values[twins_[id]].origins = value.origins;
    return twins_[id];
  }

  Expr cast(ValueId id, DType dtype) const { return Expr::input(0, graph_.type(id).dtype).cast(dtype); }

  Graph& graph_;
  std::vector<ValueId> twins_;
};

}  // namespace

void widen_precision(Graph& graph) {
  Widening(graph).run([](const Node&) { return true; });
}

std::vector<KeptWide> widen_layers(Graph& graph, const std::vector<std::string>& globs) {
  const auto reason = [&](const Node& node) -> std::optional<std::string> {
    for (const std::string& glob : globs)
      if (auto match = match_layers(node, glob)) return match;
    return {};
  };
  std::vector<KeptWide> kept;
  for (const Node& node : Widening(graph).run([&](const Node& node) { return reason(node).has_value(); }))
    if (kept.empty() || kept.back().layer != node.layers.front()) kept.push_back({node.layers.front(), *reason(node)});
  return kept;
}

}  // namespace burnish::passes
