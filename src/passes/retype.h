// What the passes that change a model's own float types share.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.h"

namespace burnish::passes {

/// Makes the chosen nodes of a graph that is not yet optimised compute in f32 in place of the types that `is_replaced`
/// picks. Other nodes, and the graph's ports, see the same types as before. Gives the changed nodes, as they were.
std::vector<ir::Node> retype_to_f32(ir::Graph& graph, bool (*is_replaced)(DType),
                                    const std::function<bool(const ir::Node&)>& is_chosen);

}  // namespace burnish::passes
