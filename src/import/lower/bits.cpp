#include "import/lower/bits.h"

#include <cmath>

#include "import/lower/parts.h"

namespace burnish::lower {
namespace {

using ir::Fn;

constexpr int kWideFraction = 52, kWideExponent = 11;

double two_to(int exponent) { return std::ldexp(1.0, exponent); }

Formula low_bits(const Formula& x, int count) { return call(Fn::fmod, {x, two_to(count)}); }

/// A float narrower than f64, which holds each of its values exactly.
struct Layout {
  int fraction, exponent;

  explicit Layout(DType dtype)
      : fraction(dtype == DType::f32   ? 23
                 : dtype == DType::f16 ? 10
                                       : 7),
        exponent(static_cast<int>(8 * size_of(dtype)) - 1 - fraction) {}

  double sign_bit() const { return two_to(fraction + exponent); }
  double infinity() const { return sign_bit() - two_to(fraction); }
  double smallest() const { return two_to(2 - (1 << (exponent - 1)) - fraction); }
  /// What turns the bits of a normal number into the high ones of an f64. Infinity and NaN need twice that.
  double rebias() const { return (two_to(kWideExponent - 1) - two_to(exponent - 1)) * two_to(fraction); }
};

Value powers(Builder& builder, int64_t radix, int64_t count) {
  Sizes values(count, 1);
  for (int64_t i = 1; i < count; ++i) values[i] = values[i - 1] * radix;
  return builder.constant(make_tensor(DType::i64, {count}, values));
}

/// `x`, with its last `axes` axes replaced by `sizes`.
Value regroup_last(Value x, int64_t axes, const ir::Shape& sizes) {
  ir::Shape shape = x.shape();
  shape.resize(shape.size() - axes);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

}  // namespace

Formula bits_of(const Formula& x) {
  const DType dtype = x.dtype();
  if (dtype == DType::f64) return call(Fn::to_bits, {x});
  if (!is_float(dtype))
    return size_of(dtype) == 8 ? cast(x, DType::u64) : low_bits(cast(x, DType::u64), 8 * size_of(dtype));
  const Layout layout(dtype);
  // Fused arithmetic before this may not have rounded its result to the type.
  const Formula wide = cast(cast(cast(x, DType::f64), dtype), DType::f64);
  const Formula high = call(Fn::to_bits, {wide}) / two_to(kWideFraction - layout.fraction);
  const int magnitude_bits = kWideExponent + layout.fraction;
  const Formula magnitude = low_bits(high, magnitude_bits), normal = magnitude - layout.rebias();
  const Formula own = select(less(magnitude, layout.rebias() + two_to(layout.fraction)),
                             cast(abs(wide) / layout.smallest(), DType::u64),
                             select(less(normal, layout.infinity()), normal, normal - layout.rebias()));
  return own + high / two_to(magnitude_bits) * layout.sign_bit();
}

Formula from_bits(const Formula& bits, DType dtype) {
  if (!is_float(dtype)) return cast(bits, dtype);
  const Formula given = cast(bits, DType::u64);
  if (dtype == DType::f64) return call(Fn::from_bits, {given});
  const Layout layout(dtype);
  const Formula own = low_bits(given, layout.fraction + layout.exponent), normal = own + layout.rebias();
  const Formula high = select(less(own, layout.infinity()), normal, normal + layout.rebias());
  const Formula magnitude = select(less(own, two_to(layout.fraction)), cast(own, DType::f64) * layout.smallest(),
                                   call(Fn::from_bits, {high * two_to(kWideFraction - layout.fraction)}));
  return cast(select(less(given, layout.sign_bit()), magnitude, -magnitude), dtype);
}

Value split_digits(Value x, int64_t radix, int64_t count) {
  if (count == 1) return emit(cast(x, DType::i64));
  const ir::Dim size = x.dim(x.rank() - 1);
  const Formula shifted = cast(regroup_last(x, 1, {size, 1}), DType::i64) / powers(x.builder(), radix, count);
  return regroup_last(emit(call(Fn::fmod, {shifted, static_cast<double>(radix)})), 2, {size * count});
}

Value join_digits(Value x, int64_t radix, int64_t count) {
  if (count == 1) return emit(cast(x, DType::i64));
  const int last = x.rank() - 1;
  const ir::Dim groups = ceil_div(x.dim(last), count);
  const Value digits = regroup_last(pad_axis(x, last, 0, groups * count - x.dim(last), 0), 1, {groups, count});
  const Formula terms = cast(digits, DType::i64) * powers(x.builder(), radix, count);
  return squeeze(reduce(ir::ReduceKind::sum, terms, {last + 1}), {last + 1});
}

}  // namespace burnish::lower
