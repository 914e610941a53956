// Follows what each float is made from forwards, and then the need for exactness backwards. Both go term by term,
// since one fused node may turn a position into an angle, take its cosine and multiply an activation by that.
#include "passes/exact_values.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/attention.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// A product that sums no more than this is an outer product, or projects coordinates, rather than a layer.
constexpr int64_t kMostCoordinates = 4;

/// What a float is made from. A constant that holds no counts is made from none of these.
struct Origin {
  /// Integers of 16 bits or more, or sums of booleans.
  bool counts = false;
  /// Float inputs, 8-bit integers or looked-up weights.
  bool data = false;
  /// A layer's results, which are rounded anyway.
  bool layers = false;
  /// Booleans, with no arithmetic since.
  bool flags = false;

  void add(const Origin& other) {
    counts |= other.counts;
    data |= other.data;
    layers |= other.layers;
  }
  bool is_count() const { return counts && !data && !layers; }
  bool is_angle() const { return counts || !layers; }
};

bool is_periodic(Fn fn) { return fn == Fn::sin || fn == Fn::cos || fn == Fn::tan; }

std::span<const int> args_of(const Term& term) { return std::span(term.args).first(arity(term.fn)); }

/// Whether it is all whole numbers, some past those that `dtype` can count to, as a folded range is.
bool holds_counts(const Tensor& constant, DType dtype) {
  const std::span values(constant.data<float>(), constant.count());
  const float limit = dtype == DType::f16 ? 0x1p11F : 0x1p8F;
  return std::ranges::all_of(values, [](float x) { return x == std::floor(x) && std::abs(x) <= 0x1p24F; }) &&
         std::ranges::any_of(values, [&](float x) { return std::abs(x) > limit; });
}

/// A node's inputs up to `core` go into its operator, whose result is input 0 of `terms`. The rest follow that.
struct Parts {
  size_t core;
  std::span<const Term> terms;

  explicit Parts(const Node& node) : core(node.inputs.size()) {
    const auto* elementwise = node.op->as<Elementwise>();
    const Expr* expr = elementwise ? &elementwise->expr : epilogue_of(*node.op);
    if (!expr) return;
    core = node.op->as<Product>() ? 2 : 1;
    terms = expr->terms();
  }
  size_t input_of(const Term& term) const { return core - 1 + term.integer; }
};

class Analysis {
 public:
  Analysis(const Graph& graph, DType dtype)
      : graph_(graph), origins_(graph.values.size()), exact_(graph.values.size()) {
    for (size_t id = 0; id < origins_.size(); ++id)
      if (const auto& constant = graph.values[id].constant; constant && constant->dtype() == DType::f32)
        origins_[id].counts = holds_counts(*constant, dtype);
    for (const Port& port : graph.inputs) origins_[port.value].data = is_float(graph.type(port.value).dtype);
  }

  std::vector<bool> run() && {
    for (const Node& node : graph_.nodes)
      for (const ValueId output : node.outputs)
        if (is_float(graph_.type(output).dtype)) origins_[output] = origins_in(node).back();
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) mark(*node);
    return std::move(exact_);
  }

 private:
  bool is_layer(const Node& node) const {
    if (!node.op->as<MatMul>()) return node.op->as<Conv>() || node.op->as<Normalize>() || node.op->as<Attention>();
    const Dim& depth = graph_.type(node.inputs[1]).shape.back();
    return !depth.is_constant() || depth.value() > kMostCoordinates;
  }

  Origin origin_of_core(const Node& node, const Parts& parts) const {
    if (is_layer(node)) return {.layers = true};
    if (parts.core == 0) return {};
    Origin origin = origins_[node.inputs[0]];
    for (size_t i = 1; i < parts.core; ++i) origin.add(origins_[node.inputs[i]]);
    const auto* reduce = node.op->as<Reduce>();
    if (origin.flags && (node.op->as<CumSum>() || (reduce && reduce->kind == ReduceKind::sum))) return {.counts = true};
    if (node.op->as<Gather>() && !origin.counts && graph_.values[node.inputs[0]].constant) origin.data = true;
    return origin;
  }

  /// Of each term, or of the operator's result if there are none.
  std::vector<Origin> origins_in(const Node& node) const {
    const Parts parts(node);
    const Origin core = origin_of_core(node, parts);
    if (parts.terms.empty()) return {core};
    std::vector<Origin> origins;
    for (const Term& term : parts.terms) {
      Origin origin;
      for (const int arg : args_of(term)) origin.add(origins[arg]);
      if (term.fn == Fn::input) origin = term.integer == 0 ? core : origins_[node.inputs[parts.input_of(term)]];
      if (is_periodic(term.fn)) origin = {.data = true, .layers = origin.layers};
      if (const DType from = parts.terms[term.args[0]].dtype; term.fn == Fn::cast && !is_float(from))
        origin = {.counts = size_of(from) > 1, .data = is_8bit(from), .flags = from == DType::boolean};
      origins.push_back(is_float(term.dtype) ? origin : Origin());
    }
    return origins;
  }

  void mark(const Node& node) {
    bool is_needed = false;
    for (const ValueId output : node.outputs) {
      if (origins_[output].is_count()) exact_[output] = true;
      is_needed |= exact_[output];
    }
    const Parts parts(node);
    if (!parts.terms.empty()) is_needed = mark_operands(node, parts, is_needed);
    if (is_needed && !is_layer(node))
      for (size_t i = 0; i < parts.core; ++i) need(node.inputs[i]);
  }

  /// Gives whether the terms need the operator's own result to be exact.
  bool mark_operands(const Node& node, const Parts& parts, bool result_is_needed) {
    const std::vector<Origin> origins = origins_in(node);
    std::vector<bool> is_needed(parts.terms.size());
    is_needed.back() = result_is_needed;
    bool needs_core = false;
    for (size_t i = parts.terms.size(); i-- > 0;) {
      const Term& term = parts.terms[i];
      if (!is_float(term.dtype) || !(is_needed[i] || (is_periodic(term.fn) && origins[term.args[0]].is_angle())))
        continue;
      for (const int arg : args_of(term)) is_needed[arg] = true;
      if (term.fn == Fn::input && term.integer > 0) need(node.inputs[parts.input_of(term)]);
      needs_core |= term.fn == Fn::input && term.integer == 0;
    }
    return needs_core;
  }

  void need(ValueId id) {
    if (is_float(graph_.type(id).dtype) && !origins_[id].flags) exact_[id] = true;
  }

  const Graph& graph_;
  std::vector<Origin> origins_;
  std::vector<bool> exact_;
};

}  // namespace

std::vector<bool> find_exact_values(const Graph& graph, DType dtype) { return Analysis(graph, dtype).run(); }

}  // namespace burnish::passes
