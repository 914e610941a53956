// Fits the weights that pruning leaves, so that each layer gives what it gave in the original network.
#pragma once

#include <map>
#include <set>

#include "compress/prune_solve.h"
#include "passes/channels.h"

namespace burnish::compress {

struct Pruning {
  const passes::Channels& channels;
  passes::Channels::Choice choice;
  /// By result: the dense products that may get new weights, and those of them that become 2:4 sparse.
  std::set<ir::ValueId> editable, sparse;

  /// The positions that stay of a value's `count` channels along `axis`.
  Sizes kept(ir::ValueId value, int axis, int64_t count) const;
};

struct Fitted {
  /// By result, for the filters and channels that stay. The weights have a product's axes.
  std::map<ir::ValueId, Solution> layers;
  /// Computes the pruned network at its original widths, and at the samples' size.
  ir::Graph graph;
};

/// Layers are fitted in order, each on what the pruned ones before it give, so that it also makes up for their error.
Fitted fit_weights(const ir::Graph& graph, const Pruning& pruning, const SampleSet& samples, const Load& load,
                   const ProgressCallback& progress);

}  // namespace burnish::compress
