#pragma once

#include "ir/graph.h"

namespace burnish::ir {

/// `specialize`, but folding only small values of a fixed shape. It is quick, and leaves the same nodes at every size.
Graph specialize_lightly(const Graph& graph, const Bindings& bindings);

}  // namespace burnish::ir
