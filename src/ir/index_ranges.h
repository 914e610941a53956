// Proves indices to be in range from the way that they are made, so that nothing need wait to report a bad one.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace burnish::ir {

enum class Indices {
  unproved,
  /// In range, but some may count from the end.
  in_range,
  /// In range and not negative. So are those of a node that takes none.
  from_front,
};

/// The axis of input 0 along which the node takes its positions from a tensor, if it does.
std::optional<int64_t> indexed_axis(const Node& node);

/// For each node.
std::vector<Indices> check_indices(const Graph& graph);

/// Whether no node can meet an index out of range, whatever the inputs are.
bool has_safe_indices(const Graph& graph);

}  // namespace burnish::ir
