// Layer, RMS, instance and group norm are all a value divided by the root of its own mean square. What follows that,
// such as a scale and a shift, is left for `fuse_epilogues`.
#include <algorithm>
#include <numeric>

#include "base/indexing.h"
#include "ir/expr_terms.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "passes/passes.h"
#include "passes/site.h"

namespace burnish::passes {
namespace {

using namespace ir;

struct Norm {
  ValueId x = 0;
  Sizes axes;
  Normalize op;
  Names layers;
};

const Node* mean_at(const Site& site) {
  const Node* node = site.producer<Reduce>();
  return node && node->op->as<Reduce>()->kind == ReduceKind::mean ? node : nullptr;
}

bool is_power(const Site& site, double exponent) { return site.is(Fn::pow) && site.arg(1).number() == exponent; }

std::optional<Site> squared(const Site& site) {
  if (is_power(site, 2) || (site.is(Fn::mul) && site.arg(0) == site.arg(1))) return site.arg(0);
  return std::nullopt;
}

std::optional<Site> under_root(const Site& site) {
  return site.is(Fn::sqrt) || is_power(site, 0.5) ? std::optional(site.arg(0)) : std::nullopt;
}

std::optional<Site> under_inverse_root(const Site& site) {
  if (site.is(Fn::div) && site.arg(0).number() == 1) return under_root(site.arg(1));
  return is_power(site, -0.5) ? std::optional(site.arg(0)) : std::nullopt;
}

/// Matches `top` / sqrt(`radicand`).
std::optional<Norm> match_quotient(const Sweep& sweep, const Site& top, const Site& radicand) {
  const auto [epsilon, variance] = radicand.with_number(Fn::add).value_or(std::pair(0.0, radicand));
  const Node* mean_square = mean_at(variance);
  if (!mean_square) return std::nullopt;
  const Site squares(sweep, mean_square->inputs[0]);
  if (squared(squares) != top) return std::nullopt;

  Norm norm{.axes = mean_square->op->as<Reduce>()->axes};
  norm.op.epsilon = epsilon;
  const Node* mean = top.is(Fn::sub) ? mean_at(top.arg(1)) : nullptr;
  norm.op.centred = mean && mean->op->as<Reduce>()->axes == norm.axes && Site(sweep, mean->inputs[0]) == top.arg(0);
  const std::optional<ValueId> x = (norm.op.centred ? top.arg(0) : top).value();
  if (!x || norm.axes.empty() || sweep.type(*x).shape != sweep.type(mean_square->inputs[0]).shape) return std::nullopt;
  norm.x = *x;
  if (norm.op.centred) norm.layers = joined(mean->layers, top.layers());
  for (const Site& site : {squares, variance, radicand}) norm.layers = joined(std::move(norm.layers), site.layers());
  return norm;
}

std::optional<Norm> match(const Sweep& sweep, const Site& site) {
  const bool divides = site.is(Fn::div);
  for (int top = 0; top < (divides ? 1 : site.is(Fn::mul) ? 2 : 0); ++top) {
    const Site factor = site.arg(1 - top);
    const std::optional<Site> radicand = divides ? under_root(factor) : under_inverse_root(factor);
    if (std::optional<Norm> norm = radicand ? match_quotient(sweep, site.arg(top), *radicand) : std::nullopt) {
      norm->layers = joined(joined(std::move(norm->layers), factor.layers()), site.layers());
      return norm;
    }
  }
  return std::nullopt;
}

/// Group norm is spelled on [N, groups, rest]. As [N, groups, channels of a group, pixels...] it is a view of the image
/// in any layout, and a scale for each channel can be part of it.
std::optional<Shape> unflattened_groups(const Sweep& sweep, const Norm& norm) {
  const Node* reshape = sweep.producer<Reshape>(norm.x);
  const Shape grouped = sweep.type(norm.x).shape;
  if (!reshape || grouped.size() != 3 || norm.axes != Sizes{2}) return std::nullopt;
  Shape shape = sweep.type(reshape->inputs[0]).shape;
  if (shape.size() < 3 || shape[0] != grouped[0] || !is_constant({shape[1], grouped[1]}) || grouped[1] == 0 ||
      shape[1].value() % grouped[1].value() != 0)
    return std::nullopt;
  shape[1] = shape[1].value() / grouped[1].value();
  shape.insert(shape.begin() + 1, grouped[1]);
  return shape;
}

ValueId add_norm(Sweep& sweep, Norm norm) {
  const Shape shape = sweep.type(norm.x).shape;
  if (const std::optional<Shape> groups = unflattened_groups(sweep, norm)) {
    norm.op.axes = std::ssize(*groups) - 2;
    const ValueId y = sweep.add(norm.op, {sweep.add(Reshape(*groups), {norm.x}, norm.layers)}, norm.layers);
    return sweep.add(Reshape(shape), {y}, norm.layers);
  }
  norm.op.axes = std::ssize(norm.axes);
  Sizes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(norm.axes, axis) == 0; });
  const ValueId y = sweep.add(norm.op, {sweep.add(Transpose(order), {norm.x}, norm.layers)}, norm.layers);
  return sweep.add(Transpose(inverse_order(order)), {y}, norm.layers);
}

Replacement recognize(Sweep& sweep, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  if (!elementwise) return std::nullopt;
  const std::vector<Term>& terms = elementwise->expr.terms();
  for (int index = 0; index < terms.size(); ++index) {
    if ((terms[index].fn != Fn::mul && terms[index].fn != Fn::div) || !is_float(terms[index].dtype)) continue;
    const std::optional<Norm> norm = match(sweep, Site(sweep, node, index));
    if (!norm) continue;
    std::vector<ValueId> inputs = node.inputs;
    inputs.push_back(add_norm(sweep, *norm));
    const Expr normalized = Expr::input(static_cast<int>(node.inputs.size()), sweep.type(norm->x).dtype);
    std::vector<Expr> built;
    built.reserve(terms.size());
    for (const Term& term : terms)
      built.push_back(built.size() == index ? normalized.cast(term.dtype) : rebuild(term, built));
    return add_elementwise(sweep, built.back(), inputs, node.layers);
  }
  return std::nullopt;
}

}  // namespace

void recognize_norms(Graph& graph) { Sweep::run(graph, recognize); }

}  // namespace burnish::passes
