#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace burnish::testing {

/// For each value, a bit for each axis, as if all sizes changed from call to call but those of constants. With
/// `fixed_channels`, neither do the channels of a graph with a convolution, or the last axis in any other.
std::vector<uint64_t> pretend_varying(const ir::Graph& graph, bool fixed_channels);

}  // namespace burnish::testing
