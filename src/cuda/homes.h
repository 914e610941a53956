// Concatenation without copies: a part can be made right where it belongs.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "cuda/operand.h"
#include "ir/graph.h"

namespace burnish::cuda {

/// Where a value goes in a concatenation's result.
struct Home {
  ir::ValueId whole;
  /// The part that the value becomes, through `views`, has this shape and starts there along that axis.
  Sizes shape;
  int64_t axis, start;
  /// Transpositions and reshapes, last first.
  std::vector<const ir::Node*> views;
  /// Whether only the concatenation reads the value, and it comes from a kernel that can write any layout.
  bool is_private = false;

  /// Which axis of the whole must vary fastest for that one of the value to, if that can be told.
  std::optional<int64_t> inner_axis(const ir::Graph& graph, int64_t inner_axis) const;
  /// The value's layout, given the whole's, if there is one.
  std::optional<ir::Strided> layout(const ir::Graph& graph, const ir::Strided& in) const;
};

/// A value that is part of several concatenations goes in the one with the most parts. Only a private one has a
/// home in an output.
std::unordered_map<ir::ValueId, Home> find_homes(const ir::Graph& graph, const ir::Uses& uses);

/// The view of `parts` as one tensor, if they lie side by side along `axis`.
std::optional<ir::Strided> side_by_side(std::span<const Operand> parts, int64_t axis);

}  // namespace burnish::cuda
