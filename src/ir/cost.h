// How much work a node is.
#pragma once

#include "ir/graph.h"

namespace burnish::ir {

/// The elements of `shape`. A size that `sizes` leaves open counts as 1.
double count_at(const Shape& shape, const Bindings& sizes);
/// 2 for each multiply-add of a convolution, product or attention, as its definition counts them; otherwise 0.
double operations(const Graph& graph, const Node& node, const Bindings& sizes = {});

// These two need constant shapes.

size_t constant_bytes(const Graph& graph);

/// Whether the thread's `Allowance` has room to work a node out now, with its temporaries, rather than when it runs.
bool affords_folding(const Graph& graph, const Node& node);
/// Counts the reference's arithmetic against the `Allowance`, before it is done.
void spend_on_folding(const Graph& graph, const Node& node);

}  // namespace burnish::ir
