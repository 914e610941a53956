// quantize(relu(sum * a + b + residual * s) * r) becomes quantize(relu(sum * ar + br + residual * sr)), and for u8
// loses its relu too.
#include <algorithm>

#include "ir/expr_terms.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "passes/quantizers.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

std::span<const float> floats_of(const Tensor& tensor) { return {tensor.data<float>(), size_t(tensor.count())}; }

/// Rebuilds one expression, whose input i is `values[i]`.
class Folding {
 public:
  Folding(Sweep& sweep, const Expr& expr, std::vector<ValueId> values)
      : sweep_(sweep), terms_(expr.terms()), values_(std::move(values)) {}

  /// The folded expression, which reads its inputs through `operands`.
  Expr run(Operands& operands) {
    for (const Term& term : terms_)
      built_.push_back(term.fn == Fn::quantize ? fold(term.args[0], term.dtype).quantize(term.dtype)
                                               : rebuild(term, built_));
    std::vector<Expr> renumbered;
    for (const Term& term : built_.back().terms())
      renumbered.push_back(term.fn == Fn::input ? operands.read(values_[term.integer]) : rebuild(term, renumbered));
    return renumbered.back();
  }

 private:
  /// Term `index`, which is about to saturate to `saturated`, if that is given.
  Expr fold(int index, std::optional<DType> saturated) {
    const Term& term = terms_[index];
    const auto& [a, b, unused] = term.args;
    if (term.fn == Fn::add && terms_[b].fn == Fn::literal) return Expr::call(Fn::add, {fold(a, {}), built_[b]});
    const std::optional<Tensor> factor = term.fn == Fn::mul ? constant(b) : std::nullopt;
    if (!factor || !std::ranges::all_of(floats_of(*factor), [](float x) { return x > 0; })) return built_[index];
    factor_ = b;
    const int inner = saturated ? without_clamps(a, *saturated) : a;
    return multiplications(inner) <= 1 ? scaled(inner) : Expr::call(Fn::mul, {built_[inner], built_[b]});
  }

  int without_clamps(int index, DType dtype) const {
    const Term& term = terms_[index];
    bool is_implied = term.fn == Fn::relu && dtype == DType::u8;
    if (term.fn == Fn::min && terms_[term.args[1]].fn == Fn::literal && !is_float(dtype))
      is_implied = terms_[term.args[1]].real * std::ranges::min(floats_of(*constant(factor_))) >
                   (dtype == DType::u8 ? 254.5 : 126.5);
    return is_implied ? without_clamps(term.args[0], dtype) : index;
  }

  /// The elements of an f32 literal or constant.
  std::optional<Tensor> constant(int index) const {
    const Term& term = terms_[index];
    if (term.dtype != DType::f32) return {};
    if (term.fn == Fn::input) return sweep_.constant(values_[term.integer]);
    if (term.fn != Fn::literal) return {};
    Tensor tensor(DType::f32, {});
    *tensor.data<float>() = static_cast<float>(term.real);
    return tensor;
  }

  /// The shape of term `index` times the factor, if it is a constant that this leaves no larger than either.
  std::optional<Sizes> absorbing_shape(int index) const {
    const std::optional<Tensor> own = constant(index), factor = constant(factor_);
    if (!own) return {};
    const Sizes shape = to_sizes(broadcast(to_shape(own->shape()), to_shape(factor->shape())));
    return element_count(shape) <= std::max(own->count(), factor->count()) ? std::optional(shape) : std::nullopt;
  }

  /// The arguments that the factor moves into. None, if the term has to be multiplied itself.
  std::vector<int> carriers(const Term& term) const {
    const auto& [a, b, unused] = term.args;
    if (term.fn == Fn::add || term.fn == Fn::sub) return {0, 1};
    if (term.fn == Fn::relu || term.fn == Fn::leaky_relu || term.fn == Fn::neg) return {0};
    if (term.fn == Fn::mul && (absorbing_shape(a) || absorbing_shape(b))) return {absorbing_shape(b) ? 1 : 0};
    return {};
  }

  /// How many `scaled` would add.
  int multiplications(int index) const {
    if (absorbing_shape(index)) return 0;
    const std::vector<int> args = carriers(terms_[index]);
    int count = args.empty();
    for (const int arg : args) count += multiplications(terms_[index].args[arg]);
    return count;
  }

  Expr scaled(int index) {
    const Term& term = terms_[index];
    if (const std::optional<Sizes> shape = absorbing_shape(index)) return scaled_constant(index, *shape);
    const std::vector<int> moved = carriers(term);
    if (moved.empty()) return Expr::call(Fn::mul, {built_[index], built_[factor_]});
    std::vector<Expr> args(arity(term.fn));
    for (int i = 0; i < args.size(); ++i)
      args[i] = std::ranges::count(moved, i) ? scaled(term.args[i]) : built_[term.args[i]];
    return Expr::call(term.fn, args);
  }

  Expr scaled_constant(int index, const Sizes& shape) {
    const Tensor product(DType::f32, shape);
    Expr::call(Fn::mul, {Expr::input(0, DType::f32), Expr::input(1, DType::f32)})
        .evaluate(std::array{*constant(index), *constant(factor_)}, product);
    std::vector<ValueId> sources;
    for (const int source : {index, factor_})
      if (terms_[source].fn == Fn::input) sources.push_back(values_[terms_[source].integer]);
    values_.push_back(sweep_.add_constant(product, sources));
    return Expr::input(static_cast<int>(values_.size()) - 1, DType::f32);
  }

  Sweep& sweep_;
  const std::vector<Term>& terms_;
  std::vector<ValueId> values_;
  std::vector<Expr> built_;
  /// The term that is being moved.
  int factor_ = 0;
};

Replacement fold(Sweep& sweep, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  const Expr* expr = elementwise ? &elementwise->expr : epilogue_of(*node.op);
  if (!expr || std::ranges::count(expr->terms(), Fn::quantize, &Term::fn) == 0) return std::nullopt;
  if (elementwise) {
    Operands operands{sweep.graph()};
    const Expr folded = Folding(sweep, *expr, node.inputs).run(operands);
    return sweep.add(Elementwise(folded), operands.values, node.layers);
  }

  // An epilogue's input 0 is no value of the graph, so a node that is never used stands in for it.
  const auto sum =
      std::ranges::find_if(expr->terms(), [](const Term& t) { return t.fn == Fn::input && t.integer == 0; });
  if (sum == expr->terms().end()) return std::nullopt;
  const auto first_operand = node.inputs.begin() + (node.op->as<Product>() ? 2 : 1);
  std::vector<ValueId> values{sweep.add(Elementwise(Expr::real(0, sum->dtype)), {}, {})};
  Operands operands{sweep.graph(), values};
  values.insert(values.end(), first_operand, node.inputs.end());
  const Expr folded = Folding(sweep, *expr, values).run(operands);
  std::vector<ValueId> inputs(node.inputs.begin(), first_operand);
  inputs.insert(inputs.end(), operands.values.begin() + 1, operands.values.end());
  return sweep.add_node(with_epilogue(*node.op, folded), inputs, node.layers);
}

}  // namespace

void fold_quantizers(Graph& graph) { Sweep::run(graph, fold); }

}  // namespace burnish::passes
