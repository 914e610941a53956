// What an engine keeps of its model, so that the passes can be run again on other weights.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "burnish/engine.h"
#include "import/provenance.h"
#include "ir/graph.h"

namespace burnish::engine {

struct Blueprint {
  /// The graph before any pass. The constants that come from weights are its last inputs.
  ir::Graph graph;
  /// Has an output for each of those. Its inputs are the weights that must be given. A constant of it that has a name
  /// is one that may be.
  ir::Graph recipe;
  /// Weights that the graph's form was made from, so that they cannot change.
  std::vector<ir::Value> settings;
  /// The model's weights that the outputs do not depend on.
  std::set<std::string> unused;
  /// As in the build's options.
  std::optional<Precision> precision;
  std::vector<std::string> keep_fp32;

  /// Throws unless the parts, each valid by itself, fit together.
  void verify() const;
  /// Gives each constant memory of its own. One that was read from a file would keep all the old weights alive.
  Blueprint detached() const;
};

/// Null if `graph` has no weights, or its precision depends on calibration.
std::shared_ptr<const Blueprint> make_blueprint(ir::Graph graph, importer::Provenance provenance,
                                                const BuildOptions& options);

/// The graph that importing the model with `weights` would give. Throws unless they are a whole set.
ir::Graph instantiate(const Blueprint& blueprint, const Weights& weights);

}  // namespace burnish::engine
