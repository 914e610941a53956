#include "cuda/relay.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>

#include "base/parallel.h"

namespace burnish::cuda {
namespace {

/// Below the first, waking the cores costs more than they save.
constexpr size_t kLeastBytes = 2 << 20, kBufferBytes = 4 << 20;

/// Two buffers, borrowed from those that earlier copies made.
class Relay {
 public:
  explicit Relay(const Gpu& gpu) {
    {
      const std::lock_guard lock(pool().mutex);
      const auto found = std::ranges::find(pool().idle, &gpu, &Pair::gpu);
      if (found != pool().idle.end()) held_.splice(held_.end(), pool().idle, found);
    }
    if (held_.empty())
      held_.push_back({&gpu,
                       gpu.allocate_pinned(2 * kBufferBytes),
                       {make_event(CU_EVENT_DISABLE_TIMING), make_event(CU_EVENT_DISABLE_TIMING)}});
  }
  ~Relay() {
    const std::lock_guard lock(pool().mutex);
    pool().idle.splice(pool().idle.end(), held_);
  }
  Relay(const Relay&) = delete;

  /// The buffer for the bytes from `start` on, once the GPU has finished with it.
  char* await(size_t start) const {
    check(driver().cuEventSynchronize(crossed(start)), "copy a tensor");
    return held_.front().memory.get() + start / kBufferBytes % 2 * kBufferBytes;
  }

  void cross(void* to, const void* from, size_t start, size_t bytes, CUstream stream) const {
    enqueue_copy(to, from, std::min(kBufferBytes, bytes - start), stream);
    check(driver().cuEventRecordWithFlags(crossed(start), stream, 0), "copy a tensor");
  }

 private:
  struct Pair {
    const Gpu* gpu;
    std::shared_ptr<char> memory;
    std::array<OwnedEvent, 2> crossed;
  };
  struct Pool {
    std::mutex mutex;
    std::list<Pair> idle;
  };
  static Pool& pool() {
    static auto& pool = *new Pool;  // the driver may be gone before static destructors run
    return pool;
  }

  CUevent crossed(size_t start) const { return held_.front().crossed[start / kBufferBytes % 2].get(); }

  std::list<Pair> held_;
};

bool needs_relay(const void* host, size_t bytes) {
  unsigned pinned_flags = 0;
  return bytes >= kLeastBytes && driver().cuMemHostGetFlags(&pinned_flags, const_cast<void*>(host)) != CUDA_SUCCESS;
}

void copy_on_all_cores(char* to, const char* from, size_t bytes) {
  parallel_ranges(static_cast<int64_t>(std::min(kBufferBytes, bytes)), 1,
                  [&](int64_t begin, int64_t end) { std::memcpy(to + begin, from + begin, end - begin); });
}

}  // namespace

void upload(const Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream) {
  if (!needs_relay(from, bytes)) return enqueue_copy(to, from, bytes, stream);
  const Relay relay(gpu);
  for (size_t start = 0; start < bytes; start += kBufferBytes) {
    char* buffer = relay.await(start);
    copy_on_all_cores(buffer, from + start, bytes - start);
    relay.cross(to + start, buffer, start, bytes, stream);
  }
}

void download(const Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream) {
  if (!needs_relay(to, bytes)) return enqueue_copy(to, from, bytes, stream);
  const Relay relay(gpu);
  const auto fetch = [&](size_t start) {
    if (start < bytes) relay.cross(relay.await(start), from + start, start, bytes, stream);
  };
  fetch(0);
  for (size_t start = 0; start < bytes; start += kBufferBytes) {
    fetch(start + kBufferBytes);
    copy_on_all_cores(to + start, relay.await(start), bytes - start);
  }
}

}  // namespace burnish::cuda
