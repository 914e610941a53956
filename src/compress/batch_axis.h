#pragma once

#include "ir/graph.h"

namespace burnish::compress {

/// Whether the first axis of every input is a batch: no node mixes its rows, so they may be dealt out in any way. It
/// is false where that cannot be shown.
bool has_batch_axis(const ir::Graph& graph);

/// Whether calls may be joined along the first axis and their outputs cut apart again: that axis is one symbol in every
/// input and output, no node mixes its rows, and no row depends on how many there are. False where that cannot be
/// shown.
bool can_join_calls(const ir::Graph& graph);

}  // namespace burnish::compress
