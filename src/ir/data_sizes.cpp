#include "ir/data_sizes.h"

#include <algorithm>

#include "ir/ops/control.h"

namespace burnish::ir {

bool has_control(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op->as<ControlOp>() != nullptr; });
}

SymbolSet data_sizes(const Graph& graph) {
  SymbolSet names;
  for (const Node& node : graph.nodes)
    if (const auto* control = node.op->as<ControlOp>()) names.merge(symbols_of(control->defines));
  return names;
}

SymbolSet symbols_of(const Shape& shape) {
  SymbolSet names;
  for (const Dim& size : shape) names.merge(size.symbols());
  return names;
}

SymbolSet symbols_of(const Graph& graph, const Node& node) {
  SymbolSet names;
  const std::unique_ptr<Op> copy = node.op->clone();
  for (const Attribute& attribute : copy->attributes())
    if (const auto* shape = std::get_if<Shape*>(&attribute.field)) names.merge(symbols_of(**shape));
  for (const ValueId input : node.inputs) names.merge(symbols_of(graph.type(input).shape));
  return names;
}

bool overlap(const SymbolSet& some, const SymbolSet& others) {
  return std::ranges::any_of(some, [&](const std::string& name) { return others.contains(name); });
}

Dim new_data_size(SymbolSet& taken) {
  for (size_t number = taken.size();; ++number)
    if (const auto [name, is_new] = taken.insert("count" + std::to_string(number)); is_new) return Dim::symbol(*name);
}

std::vector<bool> drop_unneeded_nodes(Graph& graph) {
  const bool follows_sizes = has_control(graph);
  std::vector<bool> live(graph.values.size());
  SymbolSet sizes;
  for (const Port& port : graph.inputs) live[port.value] = true;
  for (const Port& port : graph.outputs) live[port.value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto* control = follows_sizes ? node->op->as<ControlOp>() : nullptr;
    // An importer makes a value a constant once it has worked it out.
    const auto is_needed = [&](ValueId output) { return live[output] && !graph.values[output].constant; };
    if (std::ranges::none_of(node->outputs, is_needed) && !(control && overlap(symbols_of(control->defines), sizes))) {
      node->op = nullptr;
      continue;
    }
    for (const ValueId input : node->inputs) live[input] = true;
    for (const ValueId output : node->outputs) live[output] = true;
    if (follows_sizes) sizes.merge(symbols_of(graph, *node));
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
  return live;
}

}  // namespace burnish::ir
