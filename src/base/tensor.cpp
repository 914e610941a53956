#include "burnish/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/allowance.h"
#include "base/indexing.h"
#include "base/message.h"

namespace burnish {
namespace {

std::shared_ptr<void> allocate(int64_t bytes) {
  Allowance::spend(static_cast<double>(bytes));
  // Page faults are most of the time spent filling a large new tensor, and huge pages have 512 times fewer.
  constexpr int64_t kCacheLine = 64, kHugePage = 2 << 20;
  const bool large = bytes >= 4 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, std::max(bytes, kCacheLine)) != 0)
    fail("out of memory: cannot allocate {} bytes on the host", bytes);
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace

std::string to_string(Device device) { return device.is_cuda() ? fmt::format("cuda:{}", device.index) : "cpu"; }

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros are left out of the check, and room is left for the widest type, so no stride or byte count can overflow.
  constexpr int64_t kLimit = INT64_MAX / sizeof(double);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", shape_text(shape));
    empty |= size == 0;
    if (size != 0 && (__builtin_mul_overflow(count, size, &count) || count > kLimit))
      fail("shape {} has too many elements", shape_text(shape));
  }
  return empty ? 0 : count;
}

Sizes contiguous_strides(std::span<const int64_t> shape) {
  element_count(shape);
  Sizes strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= std::max<int64_t>(shape[axis], 1)) strides[axis] = stride;
  return strides;
}

Tensor::Tensor(DType dtype, Sizes shape)
    : dtype_(dtype), shape_(std::move(shape)), strides_(contiguous_strides(shape_)), owner_(allocate(bytes())) {
  data_ = owner_.get();
}

Tensor Tensor::view(void* data, DType dtype, Sizes shape, Device device, Sizes strides, std::shared_ptr<void> owner) {
  element_count(shape);
  if (!strides.empty() && strides.size() != shape.size())
    fail("a tensor of shape {} needs {} strides, but got {}", shape_text(shape), shape.size(), strides.size());
  Tensor tensor;
  tensor.data_ = data;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  tensor.strides_ = strides.empty() ? contiguous_strides(shape) : std::move(strides);
  tensor.shape_ = std::move(shape);
  tensor.owner_ = std::move(owner);
  return tensor;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (size_t axis = shape_.size(); axis-- > 0; expected *= shape_[axis])
    if (shape_[axis] != 1 && strides_[axis] != expected) return count() == 0;
  return true;
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_ && is_contiguous()) return *this;
  Tensor result(dtype, shape_);
  result.copy_from(*this);
  return result;
}

Tensor Tensor::reshaped(Sizes shape) const {
  if (element_count(shape) != count())
    fail("cannot reshape {} ({} elements) to {} ({} elements)", shape_text(shape_), count(), shape_text(shape),
         element_count(shape));
  return restride(contiguous(), std::move(shape), {});
}

}  // namespace burnish
