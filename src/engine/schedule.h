// Cuts a graph with control nodes into segments, each of which a backend can plan, and says when each runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace burnish::engine {

struct Segment {
  /// Its inputs are `inputs`, and then for each of `sizes` an empty u8 tensor [0, size].
  ir::Graph graph;
  /// Values of the whole graph.
  std::vector<ir::ValueId> inputs, outputs;
  /// The symbols that it mentions, and that are no axis of `inputs`.
  std::vector<std::string> sizes;
};

struct Instruction;
using Block = std::vector<Instruction>;

struct Instruction {
  /// An index into the segments, or else the control node to run.
  std::optional<size_t> segment;
  ir::Node node;
  /// An If's two branches, or a Loop's body.
  std::vector<Block> blocks;
  /// A Loop's LoopInput nodes.
  std::vector<ir::Node> loop_inputs;
};

struct Schedule {
  Block main;
  std::vector<Segment> segments;
  /// The constants that are outputs, or that control nodes read.
  std::vector<ir::ValueId> constants;
};

/// A block has one segment for each time that it must stop for a control node.
Schedule make_schedule(const ir::Graph& graph);

/// The graph with only the nodes that run before any control node.
ir::Graph opening_nodes(const ir::Graph& graph);

/// A graph that needs no stop, since all that depends on a size read from data is how much of an output is real.
struct Bounded {
  /// Its outputs are the model's, each at its bounds, and then the counts.
  ir::Graph graph;
  /// For each axis of each of the model's outputs, the output that holds its real size, if there is one.
  std::vector<std::vector<std::optional<size_t>>> counts;
};
std::optional<Bounded> as_bounded(const ir::Graph& graph);

}  // namespace burnish::engine
