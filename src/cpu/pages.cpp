#include "cpu/pages.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/allowance.h"
#include "base/message.h"
#include "base/parallel.h"

namespace burnish::cpu {

Tensor allocate_pages(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const Sizes shape{static_cast<int64_t>(bytes)};
  if (bytes < kHugePage) return {DType::u8, shape};
  Allowance::spend(static_cast<double>(bytes));
  void* memory = nullptr;
  if (posix_memalign(&memory, kHugePage, bytes) != 0) fail("out of memory: cannot allocate {} bytes", bytes);
  madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);  // Only advice, so a refusal is no error.
  return Tensor::view(memory, DType::u8, shape, {}, {}, std::shared_ptr<void>(memory, std::free));
}

Tensor allocate_touched_pages(size_t bytes) {
  constexpr int64_t kPage = 4096;
  Tensor memory = allocate_pages(bytes);
  parallel_ranges(static_cast<int64_t>(bytes) / kPage, kPage, [&](int64_t begin, int64_t end) {
    for (int64_t page = begin; page < end; ++page) memory.data<char>()[page * kPage] = 0;
  });
  return memory;
}

void ArenaPool::reserve(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (!idle_.empty() && idle_.front().bytes() >= bytes) return;
  idle_.clear();
  idle_.push_front(allocate_touched_pages(bytes));
}

std::list<Tensor> ArenaPool::take(size_t bytes) {
  std::list<Tensor> taken;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) taken.splice(taken.begin(), idle_, idle_.begin());
  if (!taken.empty() && taken.front().bytes() < bytes) taken.clear();
  if (taken.empty()) taken.push_back(allocate_pages(bytes));
  return taken;
}

void ArenaPool::give_back(std::list<Tensor>& taken) {
  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), taken);
}

}  // namespace burnish::cpu
