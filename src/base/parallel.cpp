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

}  // namespace burnish
