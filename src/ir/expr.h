// Scalar expressions: the body of an Elementwise operator, and the epilogue of a convolution or product.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/tensor.h"

// X(name, arity). Each is defined once, as `burnish::scalar::name` in ir/scalar.h, which host and device both compile.
// Arguments share one type, which is also the result's; but the comparisons, the logical functions and the `is_`
// tests give a boolean, and `select` takes one first. `to_bits` turns an f64 into a u64, and `from_bits` turns it back.
// clang-format off
#define BURNISH_FUNCTIONS(X)                                                                                       \
  X(neg, 1) X(abs, 1) X(sign, 1) X(floor, 1) X(ceil, 1) X(round, 1) X(sqrt, 1) X(exp, 1) X(log, 1) X(sin, 1)       \
  X(cos, 1) X(tanh, 1) X(erf, 1) X(relu, 1) X(sigmoid, 1) X(silu, 1) X(softplus, 1) X(gelu, 1) X(gelu_tanh, 1)     \
  X(hardswish, 1) X(is_nan, 1) X(is_inf, 1) X(logical_not, 1)                                                      \
  X(add, 2) X(sub, 2) X(mul, 2) X(div, 2) X(mod, 2) X(fmod, 2) X(pow, 2) X(min, 2) X(max, 2) X(leaky_relu, 2)      \
  X(equal, 2) X(less, 2) X(less_equal, 2) X(logical_and, 2) X(logical_or, 2) X(logical_xor, 2)                   \
  X(bit_and, 2) X(select, 3)                                                                                       \
  X(log1p, 1) X(expm1, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(sinh, 1) X(cosh, 1) X(asinh, 1) X(acosh, 1) \
  X(atanh, 1) X(to_bits, 1) X(from_bits, 1)
// clang-format on

namespace burnish::ir {

enum class Fn {
  input,
  literal,
  quantize,  // a float to i8, u8 or f8e4m3: to nearest, ties to even, and saturating
  cast,      // scalar::cast<To>(x); a cast to a float narrower than f32 rounds
#define BURNISH_ENUMERATE(name, arity) name,
  BURNISH_FUNCTIONS(BURNISH_ENUMERATE)
#undef BURNISH_ENUMERATE
};

std::string_view to_string(Fn fn);
int arity(Fn fn);

/// Whether `dtype` is one that `Fn::quantize` gives.
constexpr bool is_8bit(DType dtype) { return dtype == DType::i8 || dtype == DType::u8 || dtype == DType::f8e4m3; }

/// Whether `fn` is defined only for floats.
constexpr bool needs_floats(Fn fn) {
  for (const Fn other :
       {Fn::sqrt, Fn::exp,      Fn::log,  Fn::sin,       Fn::cos,       Fn::tanh,  Fn::erf,   Fn::sigmoid,
        Fn::silu, Fn::softplus, Fn::gelu, Fn::gelu_tanh, Fn::hardswish, Fn::log1p, Fn::expm1, Fn::tan,
        Fn::asin, Fn::acos,     Fn::atan, Fn::sinh,      Fn::cosh,      Fn::asinh, Fn::acosh, Fn::atanh})
    if (fn == other) return true;
  return false;
}

constexpr bool gives_boolean(Fn fn) {
  for (const Fn other : {Fn::is_nan, Fn::is_inf, Fn::equal, Fn::less, Fn::less_equal, Fn::logical_not, Fn::logical_and,
                         Fn::logical_or, Fn::logical_xor})
    if (fn == other) return true;
  return false;
}

struct Term {
  Fn fn = Fn::input;
  DType dtype = DType::f32;
  /// Earlier terms, `arity(fn)` of them.
  std::array<int, 3> args{};
  /// Which input, or the value of an integer or boolean literal.
  int64_t integer = 0;
  /// The value of a float literal.
  double real = 0;
};

/// An immutable list of terms without repeats or dead ones. The last is the result. Floats narrower than f32 are
/// computed as f32. A default-made expression is empty, which as an epilogue means "none".
class Expr {
 public:
  Expr() = default;
  static Expr input(int index, DType dtype);
  static Expr real(double value, DType dtype);
  static Expr integer(int64_t value, DType dtype);
  /// Throws if the arguments' types do not suit `fn`.
  static Expr call(Fn fn, const std::vector<Expr>& args);
  /// The inverse of `text()`. Throws on anything malformed.
  static Expr parse(std::string_view text);

  Expr cast(DType dtype) const;
  /// Throws unless this is a float and `dtype` is an 8-bit type.
  Expr quantize(DType dtype) const;
  /// Replaces input i with `inputs[i]`.
  Expr substitute(const std::vector<Expr>& inputs) const;

  bool empty() const { return terms_.empty(); }
  const std::vector<Term>& terms() const { return terms_; }
  DType dtype() const { return terms_.back().dtype; }
  std::string text() const;

  /// Computes every element of `output` on the host, with `inputs` broadcast to its shape. The tensors may have any
  /// strides, and any float type where the expression has a float type; `wide` computes floats as f64.
  void evaluate(std::span<const Tensor> inputs, const Tensor& output, bool wide = false) const;

 private:
  class Builder;

  std::vector<Term> terms_;
};

}  // namespace burnish::ir
