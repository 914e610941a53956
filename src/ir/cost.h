// How much work a node is. Its inputs and outputs have constant shapes.
#pragma once

#include "ir/graph.h"

namespace burnish::ir {

/// 2 for each multiply-add of a convolution, product or attention, as its definition counts them; otherwise 0.
double operations(const Graph& graph, const Node& node);

/// Whether the thread's `Allowance` has room to work a node out now, with its temporaries, rather than when it runs.
bool affords_folding(const Graph& graph, const Node& node);
/// Counts the reference's arithmetic against the `Allowance`, before it is done.
void spend_on_folding(const Graph& graph, const Node& node);

}  // namespace burnish::ir
