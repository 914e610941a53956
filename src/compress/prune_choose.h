// Decides which channels a model can best do without.
#pragma once

#include "compress/measure.h"
#include "passes/channels.h"

namespace burnish::compress {

/// That of all the products in one call.
double total_operations(const ir::Graph& graph, const ir::Bindings& sizes);

/// Drops at least `share` of the arithmetic, in blocks that suit tensor cores. Throws if the graph has not that much to
/// drop.
passes::Channels::Choice choose_channels(const ir::Graph& graph, const passes::Channels& channels, double share,
                                         const SampleSet& samples, const Load& load, const ProgressCallback& progress);

}  // namespace burnish::compress
