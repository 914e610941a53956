#include "import/lower/axes.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "base/allowance.h"
#include "base/message.h"

namespace burnish::lower {
namespace {

using ir::Dim;

/// The size that, with `others`, holds the elements of `shape`. Cancelling first spares a division by a symbol.
ir::Dim remaining_size(ir::Shape shape, const ir::Shape& others) {
  ir::Dim divisor = 1;
  for (const ir::Dim& size : others) {
    if (size == 0) fail("a size of -1 cannot be worked out beside a size of 0");
    if (const auto same = std::ranges::find(shape, size); same != shape.end()) {
      shape.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  return floor_div(ir::product(shape), divisor);
}

/// A slice's start or end on an axis of `size`, counted from the front and clamped to `low` and `high`.
Dim slice_bound(const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  if (!bound.is_constant()) return min(max(bound + size * max(0, min(0 - bound, 1)), low), high);
  // Exporters write "to the end" as the extreme of a 32- or 64-bit integer.
  constexpr int64_t kEnd = std::numeric_limits<int32_t>::max();
  if (!size.is_constant() && bound.value() >= kEnd) return high;
  if (!size.is_constant() && bound.value() <= -kEnd) return min(low, high);
  return min(max(bound.value() < 0 ? bound + size : bound, low), high);
}

}  // namespace

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Sizes resolve_axes(Sizes axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (!seen.insert(axis).second) fail("axis {} is given twice", axis);
  }
  return axes;
}

Sizes axis_range(int64_t first, int64_t end) {
  const int64_t count = std::max<int64_t>(end - first, 0);
  Allowance::spend(static_cast<double>(count) * sizeof(int64_t));
  Sizes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

ir::Shape reshaped(const ir::Shape& shape, const ir::Shape& asked, bool zero_copies) {
  const auto refuse = [&] { fail("cannot reshape {} to {}", ir::shape_text(shape), ir::shape_text(asked)); };
  ir::Shape result;
  std::optional<size_t> open;
  for (size_t i = 0; i < asked.size(); ++i) {
    if (asked[i] == -1 && !open) {
      open = i;
    } else if (asked[i] == 0 && zero_copies) {
      if (i >= shape.size()) refuse();
      result.push_back(shape[i]);
    } else {
      if (asked[i].is_constant() && asked[i].value() < 0) refuse();
      result.push_back(asked[i]);
    }
  }
  if (open) result.insert(result.begin() + *open, remaining_size(shape, result));
  const ir::Dim excess = ir::product(result) - ir::product(shape);
  if (excess.is_constant() && excess != 0) refuse();
  return result;
}

ir::Slice whole_slice(const ir::Shape& shape) {
  ir::Slice slice;
  slice.starts.assign(shape.size(), 0);
  slice.sizes = shape;
  slice.steps.assign(shape.size(), 1);
  return slice;
}

void narrow(ir::Slice& slice, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail("its step on axis {} is 0", axis);
  // No axis is this long, so any longer step also takes one element, and the arithmetic cannot overflow.
  step = std::clamp(step, -(int64_t{1} << 40), int64_t{1} << 40);
  const Dim size = slice.sizes[axis], high = step > 0 ? size : size - 1;
  const Dim first = slice_bound(start, size, 0, high), last = slice_bound(end, size, step > 0 ? 0 : -1, high);
  const Dim span = step > 0 ? last - first : first - last;
  slice.sizes[axis] = max(floor_div(span + (std::abs(step) - 1), std::abs(step)), 0);
  slice.starts[axis] = max(first, 0);
  slice.steps[axis] = slice.sizes[axis] == 1 ? 1 : step;
}

}  // namespace burnish::lower
