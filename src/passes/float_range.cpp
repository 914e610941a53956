#include "passes/float_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "passes/rewrite.h"

namespace burnish::passes {

using namespace ir;

FloatRange FloatRange::of(DType dtype) {
  if (dtype == DType::f32) return {0x1p-126, 0x1.fffffep127};
  if (dtype == DType::f16) return {0x1p-14, 65504};
  if (dtype == DType::bf16) return {0x1p-126, 0x1.fep127};
  if (dtype == DType::f8e4m3) return {0x1p-6, 448};
  fail("cannot lower precision to {}: expected float16, bfloat16 or float8", to_string(dtype));
}

double peak_magnitude(const Tensor& tensor) {
  check_interrupt();
  if (tensor.dtype() == DType::f64) {
    double peak = 0;
    for (const double value : std::span(tensor.data<double>(), tensor.count()))
      if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
    return peak;
  }
  // Magnitudes are ordered as their bits are, and a maximum of integers vectorises where one of floats does not.
  constexpr int32_t kMagnitude = 0x7fffffff, kInfinity = 0x7f800000;
  const float* values = tensor.data<float>();
  const int64_t count = tensor.count();
  int32_t peak = 0;
#pragma omp simd reduction(max : peak)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t bits = std::bit_cast<int32_t>(values[i]) & kMagnitude;
    const int32_t finite = bits < kInfinity ? bits : 0;
    peak = finite > peak ? finite : peak;
  }
  return std::bit_cast<float>(peak);
}

std::span<const Term> terms_of(const Node& node) {
  if (const auto* elementwise = node.op->as<Elementwise>()) return elementwise->expr.terms();
  if (const Expr* epilogue = epilogue_of(*node.op)) return epilogue->terms();
  return {};
}

double peak_literal(std::span<const Term> terms) {
  double peak = 0;
  for (const Term& term : terms) {
    for (int arg = 0; arg < arity(term.fn) && is_float(term.dtype); ++arg) {
      const Term& literal = terms[term.args[arg]];
      if (literal.fn != Fn::literal || !std::isfinite(literal.real)) continue;
      const bool harmless = (term.fn == Fn::min && literal.real > 0) || (term.fn == Fn::max && literal.real < 0) ||
                            (term.fn == Fn::div && arg == 1);
      if (!harmless) peak = std::max(peak, std::abs(literal.real));
    }
  }
  return peak;
}

}  // namespace burnish::passes
