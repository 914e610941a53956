#pragma once

#include "ir/graph.h"

namespace burnish::engine {

/// Throws, listing them, if some custom operators cannot run on `device`, and says which will run through host copies.
void check_operators(const ir::Graph& graph, Device device);

}  // namespace burnish::engine
