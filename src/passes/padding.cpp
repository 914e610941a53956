#include "passes/padding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/dtype.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/polynomial.h"

namespace burnish::passes {
namespace {

using namespace ir;

struct Span {
  Dim low, high;
};

Dim to_dim(const Factor& factor) { return Dim::Terms::make({{{factor}, 1}}); }

std::optional<Span> span_of(const DataSizes& sizes, const Dim& size);

std::optional<Span> span_of(const DataSizes& sizes, const Factor& factor) {
  if (const Dim whole = to_dim(factor); !sizes.varies(whole)) return Span{whole, whole};
  if (factor->kind == Atom::Kind::symbol) return Span{0, sizes.counts.at(factor->name).bound};
  const auto a = span_of(sizes, factor->a), b = span_of(sizes, factor->b);
  if (!a || !b) return {};
  if (factor->kind == Atom::Kind::min) return Span{min(a->low, b->low), min(a->high, b->high)};
  if (factor->kind == Atom::Kind::max) return Span{max(a->low, b->low), max(a->high, b->high)};
  if (sizes.varies(factor->b) || !known_less(0, factor->b)) return {};
  return Span{floor_div(a->low, factor->b), floor_div(a->high, factor->b)};
}

std::optional<Span> span_of(const DataSizes& sizes, const Dim& size) {
  if (!sizes.varies(size)) return Span{size, size};
  Span sum;
  for (const auto& [monomial, coefficient] : Dim::Terms::of(size)) {
    Span term{coefficient, coefficient};
    for (const Factor& factor : monomial) {
      const std::optional<Span> part = span_of(sizes, factor);
      if (!part || (monomial.size() > 1 && !known_at_most(0, part->low))) return {};
      term = {term.low * part->low, term.high * part->high};
    }
    if (coefficient < 0) std::swap(term.low, term.high);
    sum = {sum.low + term.low, sum.high + term.high};
  }
  return sum;
}

ValueId value_of_factor(const Padder& pad, const Factor& factor) {
  if (const Dim whole = to_dim(factor); !pad.sizes.varies(whole)) return pad.value_of(whole);
  if (factor->kind == Atom::Kind::symbol) return pad.sizes.counts.at(factor->name).value;
  const ValueId a = pad.value_of(factor->a), b = pad.value_of(factor->b);
  if (factor->kind == Atom::Kind::floor_div)
    return pad.call(Fn::div, {pad.call(Fn::sub, {a, pad.call(Fn::mod, {a, b})}), b});
  return pad.call(factor->kind == Atom::Kind::min ? Fn::min : Fn::max, {a, b});
}

}  // namespace

bool DataSizes::is_counted(const Dim& size) const {
  return std::ranges::all_of(size.symbols(),
                             [&](const std::string& name) { return !all.contains(name) || counts.contains(name); });
}

std::optional<Dim> DataSizes::bound(const Dim& size) const {
  const std::optional<Span> span = is_counted(size) ? span_of(*this, size) : std::nullopt;
  return span ? std::optional(span->high) : std::nullopt;
}

std::optional<Shape> DataSizes::bound(const Shape& shape) const {
  Shape bounds;
  for (const Dim& size : shape) {
    const std::optional<Dim> most = bound(size);
    if (!most) return {};
    bounds.push_back(*most);
  }
  return bounds;
}

ValueId Padder::call(Fn fn, const std::vector<ValueId>& inputs) const {
  Operands operands{sweep.graph()};
  std::vector<Expr> args;
  args.reserve(inputs.size());
  for (const ValueId input : inputs) args.push_back(operands.read(input));
  return add(Elementwise(Expr::call(fn, args)), operands.values);
}

ValueId Padder::cast(ValueId x, DType dtype) const {
  const DType own = sweep.type(x).dtype;
  return own == dtype ? x : add(Elementwise(Expr::input(0, own).cast(dtype)), {x});
}

ValueId Padder::value_of(const Dim& size) const {
  if (!sizes.varies(size)) {
    DimValues op;
    op.values = {size};
    return add(op, {});
  }
  std::optional<ValueId> sum;
  for (const auto& [monomial, coefficient] : Dim::Terms::of(size)) {
    std::optional<ValueId> term;
    if (coefficient != 1 || monomial.empty()) term = value_of(coefficient);
    for (const Factor& factor : monomial) {
      const ValueId part = value_of_factor(*this, factor);
      term = term ? call(Fn::mul, {*term, part}) : part;
    }
    sum = sum ? call(Fn::add, {*sum, *term}) : *term;
  }
  return *sum;
}

ValueId Padder::count_up(const Dim& count) const {
  // This folds to a constant as soon as the size is bound.
  if (!count.is_constant()) return call(Fn::sub, {add(CumSum(0), {add(Expand({count}), {value_of(1)})}), value_of(1)});
  const Tensor numbers(DType::i64, {count.value()});
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.count(), int64_t{0});
  return sweep.add_constant(numbers, {});
}

ValueId Padder::masked(ValueId x, const Shape& real, ValueId filler) const {
  const Shape padded = shape(x);
  for (size_t axis = 0; axis < real.size(); ++axis) {
    if (real[axis] == padded[axis]) continue;
    Shape along(real.size(), 1);
    along[axis] = padded[axis];
    const ValueId positions = add(Reshape(along), {count_up(padded[axis])});
    x = call(Fn::select, {call(Fn::less, {positions, value_of(real[axis])}), x, filler});
  }
  return x;
}

ValueId Padder::number_like(ValueId x, double value) const {
  const DType dtype = sweep.type(x).dtype;
  return visit_dtype(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const Tensor number(is_narrow_float(dtype) ? DType::f32 : dtype, {});
    const bool fits = Limits::has_infinity || std::isfinite(value);
    *number.data<Stored<T>>() = fits ? static_cast<T>(value) : value < 0 ? Limits::lowest() : Limits::max();
    return sweep.add_constant(number.to(dtype), {});
  });
}

ValueId Padder::take_clamped(ValueId x, int64_t axis, ValueId indices) const {
  const ValueId last = value_of(shape(x)[axis] - 1);
  return add(Gather(axis), {x, call(Fn::max, {call(Fn::min, {indices, last}), value_of(0)})});
}

}  // namespace burnish::passes
