// Which shapes an engine takes: settled when it is built, and checked when it is called.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "burnish/engine.h"
#include "import/source.h"
#include "ir/graph.h"

namespace burnish::engine {

struct Symbol {
  Bounds bounds;
  /// The size to tune for.
  std::optional<int64_t> opt;
  /// Whether the options declared `bounds` as a range, for all of which the engine is made ready.
  bool has_range = false;
};

using Symbols = std::map<std::string, Symbol>;

/// What the build options make of a model's inputs.
struct ShapeChoice {
  /// By input. Axes that the options fix are constants.
  std::map<std::string, ir::Shape> shapes;
  /// The symbols that the options speak of.
  Symbols symbols;
  /// The two ends of the declared ranges, at which the model must be valid.
  ir::Bindings smallest, largest;
};

ShapeChoice choose_shapes(const std::vector<importer::Input>& inputs, const BuildOptions& options);

std::set<std::string> input_symbols(const ir::Graph& graph);

/// Every symbol of the graph's inputs, with what `choice` says of it. A leading axis with no example is tuned for 1
/// if the model allows that. Throws if the model is not valid at the examples, or at either end of the ranges.
Symbols settle_symbols(const ir::Graph& graph, const ShapeChoice& choice);

/// The sizes to tune for, of the symbols that have one.
ir::Bindings example_sizes(const Symbols& symbols);
/// The same, if every symbol has one.
std::optional<ir::Bindings> tuned_sizes(const Symbols& symbols);

/// The symbols' sizes in a call. Throws, naming the input, unless the engine takes these shapes.
ir::Bindings bind_inputs(const ir::Graph& graph, const Symbols& symbols, std::span<const Tensor> inputs);

/// `specialize`, with the sizes named in its errors.
ir::Graph specialize_at(const ir::Graph& graph, const ir::Bindings& sizes,
                        decltype(ir::specialize)* specialize = ir::specialize);

/// Adds the sizes that the graph reads from data, if their bounds are constant.
Symbols with_counts(Symbols symbols, const ir::Graph& graph);

TensorInfo describe(std::string name, const ir::TensorType& type, const Symbols& symbols);

}  // namespace burnish::engine
