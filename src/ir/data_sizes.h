// Sizes that depend on data: symbols that a node defines, where the others come from the shapes of the inputs.
#pragma once

#include <set>
#include <string>

#include "ir/graph.h"

namespace burnish::ir {

using SymbolSet = std::set<std::string>;

/// Whether any node is one of ir/ops/control.h.
bool has_control(const Graph& graph);
/// The symbols that the graph's nodes define.
SymbolSet data_sizes(const Graph& graph);

SymbolSet symbols_of(const Shape& shape);
/// The symbols in a node's attributes and in the shapes of its inputs.
SymbolSet symbols_of(const Graph& graph, const Node& node);
bool overlap(const SymbolSet& some, const SymbolSet& others);

/// A symbol that is not in `taken`, to which it is added.
Dim new_data_size(SymbolSet& taken);

/// Drops the nodes that no output needs, either for a value or for a size. Gives which values are left in use.
std::vector<bool> drop_unneeded_nodes(Graph& graph);

}  // namespace burnish::ir
