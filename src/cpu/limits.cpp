#include "cpu/limits.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <chrono>

#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

double measure_arithmetic() {
  using Clock = std::chrono::steady_clock;
  constexpr int64_t side = 384;
  const int64_t rows = side * thread_count();
  const std::vector<float> a(rows * side, 1), b(side * side, 1);
  std::vector<float> c(rows * side);
  const SignalsHeld held;
  double best = 0;
  for (int run = 0; run < 10; ++run) {
    const Clock::time_point start = Clock::now();
    if (dnnl_sgemm('N', 'N', rows, side, side, 1, a.data(), side, b.data(), side, 0, c.data(), side) != dnnl_success)
      return 0;
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    best = std::max(best, 2.0 * rows * side * side / time.count());
  }
  return best;
}

}  // namespace

plan::Limits limits(DType precision) {
  if (precision != DType::f32) return {};
  static const double arithmetic = measure_arithmetic();
  return {.operations = arithmetic};
}

}  // namespace burnish::cpu
