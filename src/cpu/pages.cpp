#include "cpu/pages.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/message.h"

namespace burnish::cpu {

Tensor allocate_pages(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const Sizes shape{static_cast<int64_t>(bytes)};
  if (bytes < kHugePage) return {DType::u8, shape};
  void* memory = nullptr;
  if (posix_memalign(&memory, kHugePage, bytes) != 0) fail("out of memory: cannot allocate {} bytes", bytes);
  madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);  // Only advice, so a refusal is no error.
  return Tensor::view(memory, DType::u8, shape, {}, {}, std::shared_ptr<void>(memory, std::free));
}

}  // namespace burnish::cpu
