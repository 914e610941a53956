#include "cuda/tactics/library_handles.h"

#include <map>

#include "base/message.h"
#include "cuda/driver.h"

namespace burnish::cuda {

HandlePool& HandlePool::current(Create create) {
  // Unlike its address, a context's id is never used again.
  unsigned long long context = 0;
  if (driver().cuCtxGetId(nullptr, &context) != CUDA_SUCCESS) fail("no CUDA context is current");
  static std::mutex mutex;
  // Never destroyed, since the libraries may be gone by the time that statics are.
  static auto& pools = *new std::map<std::pair<unsigned long long, Create>, HandlePool*>;
  const std::lock_guard lock(mutex);
  HandlePool*& pool = pools[{context, create}];
  if (!pool) pool = new HandlePool(create);
  return *pool;
}

std::shared_ptr<void> HandlePool::borrow() {
  const std::lock_guard lock(idle_mutex_);
  if (idle_.empty()) idle_.push_back(create_());
  void* handle = idle_.back();
  idle_.pop_back();
  return {handle, [this](void* returned) {
            const std::lock_guard returning(idle_mutex_);
            idle_.push_back(returned);
          }};
}

void HandlePool::enqueue(const LibraryPlan& plan, const LibraryAddresses& addresses, Stream stream) {
  const std::lock_guard lock(enqueuing_mutex_);
  const RelaxedCapture relaxed;  // a library may allocate on an algorithm's first run
  plan.enqueue(enqueuing_, addresses, stream);
}

int driver_cuda_major() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return version / 1000;
}

}  // namespace burnish::cuda
