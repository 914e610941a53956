#pragma once

#include <vector>

#include "ir/graph.h"

namespace burnish::ir {

/// The first output of `op`, from the reference.
inline Tensor run(const Op& op, const std::vector<Tensor>& inputs) {
  Graph graph;
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Tensor& tensor : inputs) ids.push_back(graph.add_constant(tensor));
  graph.outputs.push_back({"y", graph.add_node(op.clone(), ids)[0]});
  return interpret(graph, {})[0];
}

}  // namespace burnish::ir
