// Loops on OpenMP's threads. Unlike a bare parallel region, these also work in the child of a `fork`.
#pragma once

#include <cstdint>
#include <functional>

namespace burnish {

/// Calls `body(begin, end)` on ranges that cover [0, count), one for each thread. `body` must not throw.
void share_between_threads(int64_t count, const std::function<void(int64_t, int64_t)>& body);

/// The same, but long work goes in rounds, between which it can be interrupted.
void share_in_rounds(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

/// `share_in_rounds`, except that work too small to repay waking threads stays on the caller's. `cost` is roughly
/// the elements that one index touches.
template <class Body>
void parallel_ranges(int64_t count, int64_t cost, const Body& body) {
  constexpr double kWorthThreads = 1 << 16;
  if (count <= 0) return;
  if (count == 1 || static_cast<double>(count) * static_cast<double>(cost) < kWorthThreads)
    body(int64_t{0}, count);
  else
    share_in_rounds(count, cost, std::cref(body));
}

}  // namespace burnish
