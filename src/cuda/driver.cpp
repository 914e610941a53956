#include "cuda/driver.h"

#include "base/message.h"

namespace burnish::cuda {

const Driver* find_driver() {
  // Never destroyed, since engines may outlive static destructors.
  static const Driver* const instance = []() -> const Driver* {
    void* library = open_library({"libcuda.so.1"});
    return library ? new Driver{library} : nullptr;
  }();
  return instance;
}

void throw_driver_error(CUresult result, const char* action) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("{}, so CUDA could not {}", kOutOfMemory, action);
  const char* reason = "unknown error";
  driver().cuGetErrorString(result, &reason);
  fail("CUDA could not {}: {} (error {})", action, reason ? reason : "unknown error", static_cast<int>(result));
}

OwnedStream make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return OwnedStream(stream);
}

OwnedEvent make_event(CUevent_flags flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return OwnedEvent(event);
}

double microseconds_between(const OwnedEvent& start, const OwnedEvent& end) {
  float milliseconds = 0;
  check(driver().elapsed_time(&milliseconds, start.get(), end.get()), "read a time");
  return 1000.0 * milliseconds;
}

void synchronize(CUstream stream) { check(driver().cuStreamSynchronize(stream), "finish the work on a stream"); }

void enqueue_copy(void* to, const void* from, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  check(driver().cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes, stream),
        "copy a tensor");
}

}  // namespace burnish::cuda
