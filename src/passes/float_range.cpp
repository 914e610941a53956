#include "passes/float_range.h"

#include <bit>

#include "base/message.h"
#include "burnish/interrupt.h"

namespace burnish::passes {

FloatRange FloatRange::of(DType dtype) {
  if (dtype == DType::f16) return {0x1p-14, 65504};
  if (dtype == DType::bf16) return {0x1p-126, 0x1.fep127};
  if (dtype == DType::f8e4m3) return {0x1p-6, 448};
  fail("cannot lower precision to {}: expected float16, bfloat16 or float8", to_string(dtype));
}

double peak_magnitude(const Tensor& tensor) {
  check_interrupt();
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

}  // namespace burnish::passes
