#pragma once

#include "ir/graph.h"

namespace burnish::compress {

/// Whether the first axis of every input is a batch: no node mixes its rows, so they may be dealt out in any way. It
/// is false where that cannot be shown.
bool has_batch_axis(const ir::Graph& graph);

}  // namespace burnish::compress
