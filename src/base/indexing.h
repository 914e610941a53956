// Arithmetic on shapes, strides and indices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "burnish/tensor.h"

namespace burnish {

/// For `a` >= 0 and `b` > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The strides that make a tensor of `shape` and `strides` look like one of `target`: 0 where it repeats. Throws if it
/// does not broadcast to `target`.
Sizes broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> strides,
                        std::span<const int64_t> target);

/// The axes from the largest stride to the smallest, ties in their own order.
Sizes memory_order(std::span<const int64_t> strides);
/// The order of the transposition that undoes one of `order`.
Sizes inverse_order(const Sizes& order);

/// Where the element that comes `flat`th in row-major order lies.
inline int64_t offset_of(int64_t flat, std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0 && flat > 0; flat /= shape[axis])
    offset += flat % shape[axis] * strides[axis];
  return offset;
}

/// The address `offset` elements after a tensor's first.
inline std::byte* element_address(const Tensor& tensor, int64_t offset) {
  return tensor.data<std::byte>() + offset * static_cast<int64_t>(size_of(tensor.dtype()));
}

/// The memory of `tensor`, indexed another way from `offset` elements after its first.
Tensor restride(const Tensor& tensor, Sizes shape, Sizes strides, int64_t offset = 0);
/// A view of `size` positions from `start` along one axis.
Tensor narrow(const Tensor& tensor, int64_t axis, int64_t start, int64_t size);
/// A view whose axis i is axis `order[i]` of `tensor`.
Tensor permute(const Tensor& tensor, std::span<const int64_t> order);

/// Entry i is `values[order[i]]`.
template <class T>
std::vector<T> permuted(const std::vector<T>& values, std::span<const int64_t> order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t index : order) result.push_back(values[index]);
  return result;
}

}  // namespace burnish
