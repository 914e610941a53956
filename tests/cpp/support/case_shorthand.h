// The vocabulary that the lists of cases are written in.
#pragma once

#include <limits>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "support/case_builder.h"

namespace burnish::testing::shorthand {

using enum DType;
using ir::Expr;
using ir::Fn;
using ir::ValueId;
using B = CaseBuilder;
using Values = B::Values;
using Cases = std::vector<OpCase>;

constexpr double kInf = std::numeric_limits<double>::infinity(), kNaN = std::numeric_limits<double>::quiet_NaN();

inline void many(Cases& cases, std::string name, const std::function<Values(B&)>& define) {
  cases.push_back(B::build(std::move(name), define));
}
inline void one(Cases& cases, std::string name, const std::function<ValueId(B&)>& define) {
  many(cases, std::move(name), [&](B& b) { return Values{define(b)}; });
}

/// The types' names as they appear in the names of cases.
inline const std::vector<std::pair<std::string, DType>>& typed_names() {
  static const std::vector<std::pair<std::string, DType>> names{
      {"f16", f16}, {"bf16", bf16}, {"f64", f64}, {"i32", i32}, {"i64", i64}};
  return names;
}
inline double scale_for(DType dtype) { return is_float(dtype) ? 1 : 5; }

inline Expr in(int index, DType dtype = f32) { return Expr::input(index, dtype); }
inline Expr number(double value, DType dtype = f32) {
  return is_float(dtype) ? Expr::real(value, dtype) : Expr::integer(static_cast<int64_t>(value), dtype);
}
template <class... Args>
Expr call(Fn fn, const Args&... args) {
  return Expr::call(fn, {args...});
}
inline Expr operator+(const Expr& a, const Expr& b) { return call(Fn::add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return call(Fn::sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return call(Fn::mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return call(Fn::div, a, b); }
inline Expr relu(const Expr& x) { return call(Fn::relu, x); }
inline Expr clamp(const Expr& x, double low, double high) {
  return call(Fn::min, call(Fn::max, x, number(low)), number(high));
}

inline ConvSpec same3x3(int64_t outputs, int64_t inputs) {
  return {.weights = {outputs, inputs, 3, 3}, .before = {1, 1}};
}

/// The result of a convolution, which a backend is likely to keep in a layout of its own.
inline ValueId features(B& b, Sizes shape) {
  const int64_t channels = std::exchange(shape[1], 3);
  return b.conv(b.input(shape), {.weights = {channels, 3, 1, 1}});
}

/// `spec.weights` is the window.
inline ir::Pool pool(ir::PoolKind kind, const ConvSpec& spec, bool ceil_mode = false, bool count_padding = false) {
  ir::Pool op;
  op.kind = kind;
  op.window = spec.weights;
  ConvSpec as_conv = spec;
  as_conv.weights.insert(as_conv.weights.begin(), 2, 1);
  op.sliding = as_conv.op().sliding;
  op.ceil_mode = ceil_mode;
  op.count_padding = count_padding;
  return op;
}

void add_product_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_line_cases(Cases& cases);
void add_elementwise_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_sampling_cases(Cases& cases);
void add_transformer_cases(Cases& cases);
void add_quantized_cases(Cases& cases);
/// Larger ones, whose 8-bit values all lie in the backend's own memory.
void add_quantized_tactic_cases(Cases& cases, DType factor);

}  // namespace burnish::testing::shorthand
