#include <utility>

#include "ir/data_sizes.h"
#include "passes/passes.h"

namespace burnish::passes {

using namespace ir;

void remove_dead(Graph& graph) {
  const std::vector<bool> live = drop_unneeded_nodes(graph);
  std::vector<Value> values = std::exchange(graph.values, {});
  std::vector<ValueId> ids(values.size());
  graph.values.reserve(values.size());
  for (size_t old = 0; old < values.size(); ++old) {
    ids[old] = static_cast<ValueId>(graph.values.size());
    if (live[old]) graph.values.push_back(std::move(values[old]));
  }
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = ids[input];
    for (ValueId& output : node.outputs) output = ids[output];
  }
  for (Port& port : graph.inputs) port.value = ids[port.value];
  for (Port& port : graph.outputs) port.value = ids[port.value];
}

}  // namespace burnish::passes
