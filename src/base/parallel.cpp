#include "base/parallel.h"
#include "burnish/interrupt.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>

namespace burnish {
namespace {

/// A child of `fork` has none of its parent's threads, and GNU's OpenMP would wait for them for ever. So they are let
/// go beforehand, and each process starts its own when it next needs them. This covers oneDNN's regions too.
[[gnu::constructor]] void survive_fork() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace

void share_between_threads(int64_t count, const std::function<void(int64_t, int64_t)>& body) {
  check_interrupt();
#pragma omp parallel
  {
    const int64_t threads = omp_get_num_threads(), share = (count + threads - 1) / threads;
    const int64_t begin = share * omp_get_thread_num();
    if (begin < count) body(begin, std::min(count, begin + share));
  }
}

void share_in_rounds(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kCostForEachThread = 1 << 24;
  const int64_t round = std::max<int64_t>(kCostForEachThread / std::max<int64_t>(cost, 1), 1) * omp_get_max_threads();
  if (count <= round) return share_between_threads(count, body);
  for (int64_t first = 0; first < count; first += round)
    share_between_threads(std::min(round, count - first),
                          [&](int64_t begin, int64_t end) { body(first + begin, first + end); });
}

}  // namespace burnish
