#include "cpu/layout.h"

#include <algorithm>
#include <numeric>

#include "base/indexing.h"

namespace burnish::cpu {

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder order_of(const ir::Strided& at) { return memory_order(at.strides); }

ir::Strided dense(const Sizes& shape, const AxisOrder& order) {
  Sizes strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return {shape, strides};
}

ir::Strided matrix(int64_t height, int64_t width) { return {{height, width}, {width, 1}}; }

bool is_dense(const ir::Strided& at, const AxisOrder& order) {
  const Sizes strides = dense(at.shape, order).strides;
  return std::ranges::all_of(order,
                             [&](int64_t axis) { return at.shape[axis] == 1 || at.strides[axis] == strides[axis]; });
}

ir::Strided broadcast(const ir::Strided& at, const Sizes& shape) { return *ir::Expand(ir::to_shape(shape)).view(at); }

ir::Strided slice(ir::Strided at, int axis, int64_t start, int64_t size, int64_t step) {
  at.offset += start * at.strides[axis];
  at.shape[axis] = size;
  at.strides[axis] *= step;
  return at;
}

}  // namespace burnish::cpu
