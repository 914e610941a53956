// Results whose sizes depend on data.
#pragma once

#include <optional>
#include <vector>

#include "import/lower/builder.h"
#include "ir/ops/view.h"

namespace burnish::lower {

/// The i64 positions at which `flags`, taken as a vector, is not zero. There are at most `limit`.
Value true_positions(Value flags, const std::optional<ir::Dim>& limit = {});
/// For positions in a tensor of `shape` taken as a vector, those along each of its axes.
std::vector<Value> coordinates(Value positions, const ir::Shape& shape);
/// The positions of `x` along `axis` that `indices` name.
Value take(Value x, int64_t axis, Value indices);

/// Each element of a short list of integers as an i64 scalar, which depends on data only if that element does.
std::vector<Value> elements(Value list);
/// The elements as sizes. Those that depend on data are read when the engine runs, and must then not be negative.
ir::Shape read_sizes(Value list);
/// The same for the shape that `x` is to be given, where data too may say -1, or 0 for the size that `x` has.
ir::Shape read_new_shape(Value x, Value list, bool zero_copies);
/// `narrow` of axes.h, for a start and an end that may depend on data.
void narrow(ir::Slice& slice, int64_t axis, Value start, Value end, int64_t step);
/// One integer as a size, where a negative one counts as 0. Beyond `bound` it counts as that.
ir::Dim clamped_size(Value value, const std::optional<ir::Dim>& bound = {});

}  // namespace burnish::lower
