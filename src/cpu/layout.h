// Arithmetic on strides. A layout here is only an order of axes in memory.
#pragma once

#include "ir/ops/view.h"

namespace burnish::cpu {

/// Axes from the outermost in memory to the innermost.
using AxisOrder = Sizes;

AxisOrder row_major(int rank);
AxisOrder channels_last(int rank);
/// The order that `at` already has, with axes of size 1 placed anywhere.
AxisOrder order_of(const ir::Strided& at);

/// `shape` laid out in `order` with no gaps.
ir::Strided dense(const Sizes& shape, const AxisOrder& order);
/// Dense and row-major.
ir::Strided matrix(int64_t height, int64_t width);
bool is_dense(const ir::Strided& at, const AxisOrder& order);

ir::Strided broadcast(const ir::Strided& at, const Sizes& shape);
/// `size` elements along `axis`, from `start` and `step` apart.
ir::Strided slice(ir::Strided at, int axis, int64_t start, int64_t size, int64_t step = 1);

}  // namespace burnish::cpu
