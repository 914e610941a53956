// Rewrites that know no device.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace burnish::passes {

/// Folds, cleans and fuses. The graph keeps its inputs, its outputs and their values at every shape.
void optimize(ir::Graph& graph);

/// Computes what it can at the bounds of the sizes that depend on data, so that no plan has to stop to read them. It
/// comes before `optimize`. `examples` of the other sizes tell it where that would cost too much.
void pad_to_bounds(ir::Graph& graph, const ir::Bindings& examples = {});

/// A layer that `lower_precision` left wider than asked.
struct KeptWide {
  std::string layer, reason;
};

/// Sets the storage of an optimised graph's weights and intermediate values to `dtype`, a float type. Inputs and
/// outputs keep their types, as do the layers whose names match a glob in `keep_wide`, and those in `also_wide`.
std::vector<KeptWide> lower_precision(ir::Graph& graph, DType dtype, const std::vector<std::string>& keep_wide = {},
                                      const std::vector<KeptWide>& also_wide = {});
/// What a node is called in a `KeptWide`.
std::string name_of(const ir::Node& node);

/// Makes a graph that is not yet optimised compute in f32 where it has narrower floats. Inputs and outputs keep their
/// types.
void widen_precision(ir::Graph& graph);
/// The same for only the layers whose names match a glob.
std::vector<KeptWide> widen_layers(ir::Graph& graph, const std::vector<std::string>& globs);

/// Makes a graph that is not yet optimised compute in f32, if all its float inputs and outputs are f64. Those keep
/// their types. It changes nothing if a constant is out of f32's range, or if a custom operator or a bit cast may need
/// f64.
void narrow_doubles(ir::Graph& graph);
/// The layers of an optimised graph that compute in f64.
std::vector<KeptWide> find_double_layers(const ir::Graph& graph);

/// "'fc' matches 'f*'", if one of the node's layers does.
std::optional<std::string> match_layers(const ir::Node& node, const std::string& glob);

}  // namespace burnish::passes
