#include "base/indexing.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/message.h"

namespace burnish {

Sizes broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> strides,
                        std::span<const int64_t> target) {
  Sizes result(target.size(), 0);
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    if (back > target.size() || (size != 1 && size != target[target.size() - back]))
      fail("shape {} does not broadcast to {}", shape_text(shape), shape_text(target));
    if (size != 1) result[target.size() - back] = strides[shape.size() - back];
  }
  return result;
}

Sizes inverse_order(const Sizes& order) {
  Sizes inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Sizes memory_order(std::span<const int64_t> strides) {
  Sizes order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return std::pair(-std::abs(strides[a]), a) < std::pair(-std::abs(strides[b]), b);
  });
  return order;
}

Tensor restride(const Tensor& tensor, Sizes shape, Sizes strides, int64_t offset) {
  return Tensor::view(element_address(tensor, offset), tensor.dtype(), std::move(shape), tensor.device(),
                      std::move(strides), tensor.owner());
}

Tensor narrow(const Tensor& tensor, int64_t axis, int64_t start, int64_t size) {
  Sizes shape = tensor.shape();
  shape[axis] = size;
  return restride(tensor, std::move(shape), tensor.strides(), start * tensor.strides()[axis]);
}

Tensor permute(const Tensor& tensor, std::span<const int64_t> order) {
  return restride(tensor, permuted(tensor.shape(), order), permuted(tensor.strides(), order));
}

}  // namespace burnish
