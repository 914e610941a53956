#include "cuda/workers.h"

#include <sched.h>

#include <atomic>
#include <future>
#include <vector>

#include "base/parallel.h"
#include "burnish/interrupt.h"

namespace burnish::cuda {

// Not OpenMP: these tasks throw, and the caller's thread has to stay free for its callback.
void work_in_parallel(size_t count, const std::function<void(size_t)>& work, const ProgressCallback& progress,
                      std::string_view stage) {
  if (count == 0) return;
  check_interrupt();
  cpu_set_t cores;
  const size_t threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  std::atomic<size_t> next = 0, done = 0;
  std::atomic<bool> has_failed = false;
  struct Stopped {};
  const auto stopping_on_error = [&](const auto& action) {
    try {
      action();
    } catch (const Stopped&) {
      return;
    } catch (...) {
      next = count;
      has_failed = true;
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() < std::min(threads, count))
    workers.push_back(std::async(std::launch::async, stopping_on_error, [&] {
      const InterruptScope scope([&] {
        if (has_failed) throw Stopped();
      });
      for (size_t index = next++; index < count; index = next++, ++done) work(index);
    }));
  stopping_on_error([&] {
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
        check_interrupt();
        if (progress) progress(stage, done, count);
      }
      worker.get();
    }
  });
  if (progress) progress(stage, count, count);
}

void share_briefly(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kEach = 8;  // a thread is worth waking for this many
  std::atomic<size_t> next = 0;
  std::once_flag once;
  std::exception_ptr failure;
  const auto take_all = [&](int64_t, int64_t) {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      std::call_once(once, [&] { failure = std::current_exception(); });
    }
  };
  count < 2 * kEach ? take_all(0, 0) : share_between_threads(static_cast<int64_t>(count / kEach), take_all);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace burnish::cuda
