// Parts of a value along one axis, and the small tensors that go with them.
#pragma once

#include "import/lower/builder.h"

namespace burnish::lower {

/// `size` positions from `start`.
Value narrow(Value x, int64_t axis, const ir::Dim& start, const ir::Dim& size);
Value flip(Value x, int64_t axis);
Value pad_axis(Value x, int64_t axis, const ir::Dim& before, const ir::Dim& after, double filler);
/// The other axes keep their order.
Value move_axis(Value x, int64_t from, int64_t to);
/// The sizes of `a`, then those of `b`.
ir::Shape joined(ir::Shape a, const ir::Shape& b);
/// The i64 vector 0, 1, 2... of `count` elements.
Value count_up(Builder& builder, const ir::Dim& count);
/// A scalar of the type of `x`.
Value constant_like(Value x, double value);

}  // namespace burnish::lower
