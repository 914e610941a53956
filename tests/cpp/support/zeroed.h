#pragma once

#include <algorithm>

#include "ir/graph.h"
#include "passes/channels.h"

namespace burnish::testing {

/// The graph with only one filter in every `period` of each layer left, as a mask would leave it.
inline ir::Graph with_zero_filters(ir::Graph graph, int64_t period) {
  for (const ir::Node& node : graph.nodes) {
    if (passes::filtering_of(graph, node) == passes::Filtering::other) continue;
    Tensor& weights = *graph.values[node.inputs[1]].constant;
    const Tensor masked(weights.dtype(), weights.shape());
    masked.copy_from(weights);
    const size_t bytes = masked.bytes() / masked.shape()[0];
    for (int64_t filter = 0; filter < masked.shape()[0]; ++filter)
      if (filter % period != 0) std::fill_n(masked.data<char>() + filter * bytes, bytes, 0);
    weights = masked;
  }
  return graph;
}

}  // namespace burnish::testing
