#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "burnish/engine.h"
#include "engine/shapes.h"
#include "ir/graph.h"

namespace burnish::engine {

struct Blueprint;

struct SavedPlan {
  /// It suits a backend with this fingerprint, in this release, at these sizes.
  std::string fingerprint, release;
  ir::Bindings bindings;
  /// `Backend::name`, for messages.
  std::string hardware;
  std::string data;
  /// Which part of a graph with control nodes it is for.
  size_t segment = 0;
};

/// The part of an engine that belongs to no device, which is all that its file holds.
struct Program {
  ir::Graph graph;
  /// Every symbol in the shapes of the graph's inputs.
  Symbols symbols;
  Precision precision = Precision::fp32;
  std::vector<WideLayer> wide_layers;
  std::optional<size_t> workspace;
  Metadata metadata;
  std::vector<SavedPlan> plans;
  /// Null if it cannot be refitted.
  std::shared_ptr<const Blueprint> blueprint;
  /// Whether it is only one segment of the program that a user sees.
  bool is_segment = false;
};

}  // namespace burnish::engine
