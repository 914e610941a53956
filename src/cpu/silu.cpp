#include "cpu/silu.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/parallel.h"
#include "cpu/threads.h"
#include "ir/expr_loops.h"

namespace burnish::cpu {
namespace {

using ir::kLanes;

/// Within 3e-7 from -87 to 88.3. Below that it stays tiny, and above it is infinite.
[[gnu::always_inline]] inline float exponential(float x) {
  x = x < -87 ? -87 : x;
  x = x > 89 ? 89 : x;
  // Adding this rounds x / ln 2 to an integer k, and leaves the exponent of 2^k in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const float rounded = x * 1.44269504F + kRounder, k = rounded - kRounder;
  // ln 2 comes in two parts, of which the first multiplies exactly. The polynomial is a minimax fit.
  const float r = x - k * 0.693145752F - k * 1.42860677e-6F;
  const float e_to_r =
      1 + r * (0.999999707F + r * (0.499991483F + r * (0.166676376F + r * (0.0418980973F + r * 0.00829028356F))));
  return e_to_r * std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) << 23);
}

BURNISH_VECTORIZED void silu_groups(const float* from, float* to, int64_t groups) {
#pragma omp simd
  for (int64_t i = 0; i < groups * kLanes; ++i) to[i] = from[i] / (1 + exponential(-from[i]));
}

}  // namespace

void silu(const float* from, float* to, int64_t count) {
  const int64_t groups = count / kLanes, rest = count % kLanes;
  parallel_ranges(groups, 2 * kLanes, [&](int64_t begin, int64_t end) {
    silu_groups(from + begin * kLanes, to + begin * kLanes, end - begin);
  });
  std::array<float, kLanes> last{};
  std::copy_n(from + groups * kLanes, rest, last.begin());
  silu_groups(last.data(), last.data(), 1);
  std::copy_n(last.begin(), rest, to + groups * kLanes);
}

}  // namespace burnish::cpu
