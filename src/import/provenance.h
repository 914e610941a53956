#pragma once

#include <optional>
#include <set>
#include <string>

#include "ir/graph.h"

namespace burnish::importer {

/// How the constants of an imported graph follow from the model's weights.
struct Provenance {
  /// Holds the constants that have origins, and in order the nodes that the importer folded to make some of them. Such
  /// a node's output is a constant too, so this is no valid graph.
  ir::Graph folds;
  /// Every name that a set of weights for this model may hold, whether or not the graph needs it.
  std::set<std::string> known;
  /// Those that training may change.
  std::set<std::string> trained;
  /// Whether the model says which are trained. If not, it is a guess.
  bool is_exact = false;
  /// Those whose values the importer read to decide on the graph's form, such as a resize's scales.
  std::set<std::string> settings;
  /// The size of the model's files and weights, which sets its `Allowance`. A network that code defines has none.
  std::optional<size_t> stored_bytes;
};

}  // namespace burnish::importer
