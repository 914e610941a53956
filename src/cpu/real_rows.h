// A size that depends on data is computed at its bound, which can be far larger: suppression over 80 classes of 8,400
// boxes has 672,000 rows, and keeps a few hundred. This finds the values of which only the real rows matter.
#pragma once

#include <optional>
#include <vector>

#include "cpu/program.h"

namespace burnish::cpu {

/// Nothing depends on a value's positions along `axis` past the number in `count`. All earlier axes have size 1.
struct RealRows {
  int axis = 0;
  /// An i64 scalar.
  ir::ValueId count = 0;

  bool operator==(const RealRows&) const = default;
};

/// By value, or empty if `counts` is.
std::vector<std::optional<RealRows>> find_real_rows(const ir::Graph& graph, const plan::OutputCounts& counts);

/// For a node that makes each row along `axis` from the same row of some inputs, the axis of those rows in each input,
/// or -1 where it reads the whole. Nothing for any other node, views included.
std::optional<std::vector<int>> row_axes_of_inputs(const ir::Graph& graph, const ir::Node& node, int axis);

/// The real rows of the tensor at `address`, whose number is at `count`.
Tensor real_part(const Place& place, void* address, int axis, const void* count);

}  // namespace burnish::cpu
