// The functions of BURNISH_FUNCTIONS, for float, double, bool and the builtin integers. NVRTC compiles this file too,
// as C++17 without any standard header. No input traps or is undefined: integers wrap, and casts to them saturate.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace burnish::scalar {

namespace detail {

#ifdef __CUDACC_RTC__
#define BURNISH_MATH(name) ::name
#else
#define BURNISH_MATH(name) std::name
#endif

template <class A, class B>
constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kFloat = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kSigned = T(-1) < T(0);

/// Integer arithmetic is done in this type, where overflow wraps.
using Bits = unsigned long long;

template <class T>
constexpr bool negative([[maybe_unused]] T x) {
  if constexpr (kSigned<T>) return x < T(0);
  return false;
}

}  // namespace detail

template <class T>
inline bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// A float becomes an integer by dropping its fraction and saturating, and NaN becomes 0.
template <class To, class From>
inline To cast(From x) {
  if constexpr (detail::kSame<To, bool>) {
    return x != From(0);
  } else if constexpr (detail::kFloat<From> && !detail::kFloat<To>) {
    constexpr To highest = To(~0ULL >> (64 - 8 * sizeof(To) + detail::kSigned<To>));
    constexpr To lowest = To(~highest);
    return is_nan(x) ? To(0) : x >= From(highest) ? highest : x <= From(lowest) ? lowest : To(x);
  } else {
    return To(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class T>
inline T add(T a, T b) {
  if constexpr (detail::kFloat<T>) {
    return a + b;
  } else {
    return cast<T>(detail::Bits(a) + detail::Bits(b));
  }
}

template <class T>
inline T sub(T a, T b) {
  if constexpr (detail::kFloat<T>) {
    return a - b;
  } else {
    return cast<T>(detail::Bits(a) - detail::Bits(b));
  }
}

template <class T>
inline T mul(T a, T b) {
  if constexpr (detail::kFloat<T>) {
    return a * b;
  } else {
    return cast<T>(detail::Bits(a) * detail::Bits(b));
  }
}

template <class T>
inline T neg(T x) {
  if constexpr (detail::kFloat<T>) {
    return -x;
  } else {
    return sub(T(0), x);
  }
}

/// Integers round towards zero, and give 0 when `b` is 0.
template <class T>
inline T div(T a, T b) {
  if constexpr (!detail::kFloat<T>) {
    if (b == T(0)) return T(0);
    if (detail::kSigned<T> && b == T(-1)) return neg(a);
  }
  return T(a / b);
}

/// The remainder with the sign of `a`.
template <class T>
inline T fmod(T a, T b) {
  if constexpr (detail::kFloat<T>) {
    return BURNISH_MATH(fmod)(a, b);
  } else {
    return b == T(0) || (detail::kSigned<T> && b == T(-1)) ? T(0) : T(a % b);
  }
}

/// The remainder with the sign of `b`.
template <class T>
inline T mod(T a, T b) {
  const T rest = scalar::fmod(a, b);
  return rest != T(0) && detail::negative(rest) != detail::negative(b) ? add(rest, b) : rest;
}

template <class T>
inline T pow(T base, T exponent) {
  if constexpr (detail::kFloat<T>) {
    return BURNISH_MATH(pow)(base, exponent);
  } else {
    // A negative power truncates to 0, but for 1 and -1, where only its parity matters.
    if (detail::negative(exponent) && base != T(1) && base != T(-1)) return T(0);
    T result = T(1);
    for (auto bits = cast<detail::Bits>(exponent); bits != 0; bits >>= 1, base = mul(base, base))
      if (bits & 1) result = mul(result, base);
    return result;
  }
}

template <class T>
inline bool is_inf(T x) {
  return !is_nan(x) && is_nan(sub(x, x));
}

template <class T>
inline T min(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (detail::kSame<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a < b || is_nan(a) ? a : b;
}

template <class T>
inline T max(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (detail::kSame<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return a > b || is_nan(a) ? a : b;
}

template <class T>
inline T abs(T x) {
  if constexpr (detail::kFloat<T>) {
    return BURNISH_MATH(fabs)(x);
  } else {
    return detail::negative(x) ? neg(x) : x;
  }
}

/// 0 for NaN, as in PyTorch.
template <class T>
inline T sign(T x) {
  return x > T(0) ? T(1) : detail::negative(x) ? T(-1) : T(0);
}

#define BURNISH_ROUNDING(name, function) \
  template <class T>                     \
  inline T name(T x) {                   \
    if constexpr (detail::kFloat<T>) {   \
      return BURNISH_MATH(function)(x);  \
    } else {                             \
      return x;                          \
    }                                    \
  }
BURNISH_ROUNDING(floor, floor)
BURNISH_ROUNDING(ceil, ceil)
BURNISH_ROUNDING(round, nearbyint)  // half to even
#undef BURNISH_ROUNDING

/// To an 8-bit integer: to nearest, ties to even, and saturating. NaN becomes 0.
template <class To, class From>
inline To quantize(From x) {
  constexpr From lowest = detail::kSigned<To> ? -128 : 0, highest = lowest + 255;
#ifdef __CUDA_ARCH__
  if constexpr (detail::kSame<From, float>) {
    int result;
    if constexpr (detail::kSigned<To>)
      asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(result) : "f"(x));
    else
      asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(result) : "f"(x));
    return To(result);
  } else
#endif
  {
    // Adding this leaves no digits for a fraction. Unlike `round`, it vectorises on every processor.
    constexpr From shift = detail::kSame<From, float> ? 0x1.8p23 : 0x1.8p52;
    const From number = is_nan(x) ? From(0) : x, above = number < lowest ? lowest : number;
    return To(int((above > highest ? highest : above) + shift - shift));
  }
}

#define BURNISH_FROM_MATH(name)   \
  template <class T>              \
  inline T name(T x) {            \
    return BURNISH_MATH(name)(x); \
  }
BURNISH_FROM_MATH(sqrt)
BURNISH_FROM_MATH(exp)
BURNISH_FROM_MATH(log)
BURNISH_FROM_MATH(sin)
BURNISH_FROM_MATH(cos)
BURNISH_FROM_MATH(tanh)
BURNISH_FROM_MATH(erf)
BURNISH_FROM_MATH(log1p)
BURNISH_FROM_MATH(expm1)
BURNISH_FROM_MATH(tan)
BURNISH_FROM_MATH(asin)
BURNISH_FROM_MATH(acos)
BURNISH_FROM_MATH(atan)
BURNISH_FROM_MATH(sinh)
BURNISH_FROM_MATH(cosh)
BURNISH_FROM_MATH(asinh)
BURNISH_FROM_MATH(acosh)
BURNISH_FROM_MATH(atanh)
#undef BURNISH_FROM_MATH

#ifdef __CUDACC_RTC__
inline detail::Bits to_bits(double x) { return __double_as_longlong(x); }
inline double from_bits(detail::Bits bits) { return __longlong_as_double(bits); }
#else
inline detail::Bits to_bits(double x) { return __builtin_bit_cast(detail::Bits, x); }
inline double from_bits(detail::Bits bits) { return __builtin_bit_cast(double, bits); }
#endif

namespace detail {

#ifdef __CUDA_ARCH__
/// scale / (1 + 2^x), by the special function unit alone.
inline float over_one_plus_exp2(float scale, float x) {
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return scale * x;
}
#endif

/// scale * sigmoid(x).
template <class T>
inline T gated(T scale, T x) {
#ifdef __CUDA_ARCH__
  if constexpr (kSame<T, float>) {
    return over_one_plus_exp2(scale, -1.44269504089f * x);
  } else
#endif
    return scale / (T(1) + scalar::exp(-x));
}

}  // namespace detail

template <class T>
inline T relu(T x) {
  return scalar::max(x, T(0));
}

template <class T>
inline T leaky_relu(T x, T slope) {
  return detail::negative(x) ? mul(x, slope) : x;
}

template <class T>
inline T sigmoid(T x) {
  return detail::gated(T(1), x);
}

template <class T>
inline T silu(T x) {
  return detail::gated(x, x);
}

template <class T>
inline T softplus(T x) {
  return relu(x) + scalar::log1p(scalar::exp(-scalar::abs(x)));
}

template <class T>
inline T gelu(T x) {
  return T(0.5) * x * (T(1) + scalar::erf(x * T(0.70710678118654752440)));
}

#ifdef __CUDA_ARCH__
/// `gelu` for a result that is about to be rounded to 16 bits: a minimax fit within 3e-5, in a third of the
/// instructions.
inline float gelu_for_narrow(float x) {
  const float square = fminf(x * x, 36);
  return detail::over_one_plus_exp2(x, x * (-2.30112134f + square * (-0.106775722f + square * 0.00101426315f)));
}
#endif

template <class T>
inline T gelu_tanh(T x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), and the constant is 2 sqrt(2 / pi).
  return detail::gated(x, T(1.59576912160573071176) * x * (T(1) + T(0.044715) * x * x));
}

template <class T>
inline T hardswish(T x) {
  return x * (scalar::min(relu(x + T(3)), T(6)) * T(1.0 / 6));
}

template <class T>
inline bool equal(T a, T b) {
  return a == b;
}

template <class T>
inline bool less(T a, T b) {
  return a < b;
}

template <class T>
inline bool less_equal(T a, T b) {
  return a <= b;
}

template <class T>
inline bool logical_not(T x) {
  return !cast<bool>(x);
}

template <class T>
inline bool logical_and(T a, T b) {
  return cast<bool>(a) && cast<bool>(b);
}

template <class T>
inline bool logical_or(T a, T b) {
  return cast<bool>(a) || cast<bool>(b);
}

template <class T>
inline bool logical_xor(T a, T b) {
  return cast<bool>(a) != cast<bool>(b);
}

/// Of the whole parts, for floats.
template <class T>
inline T bit_and(T a, T b) {
  return cast<T>(cast<long long>(a) & cast<long long>(b));
}

template <class T>
inline T select(bool condition, T a, T b) {
  return condition ? a : b;
}

#undef BURNISH_MATH

// The rest is not for expressions, but for operators whose reference and kernel must agree.

/// TopK's order, for elements `a` and `b` at positions `i` and `j`.
template <class T, class Position>
inline bool ranks_before(T a, Position i, T b, Position j, bool largest) {
  if (a < b) return !largest;
  if (b < a) return largest;
  return is_nan(a) == is_nan(b) ? i < j : is_nan(a) == largest;
}

/// NonMaxSuppression's intersection over union, of two boxes of four coordinates.
template <class T>
inline T box_overlap(const T* a, const T* b, T offset) {
  const T width = scalar::min(a[2], b[2]) - scalar::max(a[0], b[0]);
  const T height = scalar::min(a[3], b[3]) - scalar::max(a[1], b[1]);
  const T common = (width + offset) * (height + offset);
  if (width < T(0) || height < T(0) || common == T(0)) return T(0);
  const T first = (a[2] - a[0] + offset) * (a[3] - a[1] + offset);
  const T second = (b[2] - b[0] + offset) * (b[3] - b[1] + offset);
  return common / (first + second - common);
}

}  // namespace burnish::scalar
