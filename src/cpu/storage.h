// Which types the backend keeps values in.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace burnish::cpu {

/// The type that values of `dtype` are computed in, by all but products in bf16: f32 for the narrower floats.
DType working_type(DType dtype);

/// Whether `node` is a product whose factors may be bf16, on a processor that has the instructions.
bool multiplies_in_bf16(const ir::Graph& graph, const ir::Node& node);

/// For each value, the type that it is best kept in: bf16 where that is allowed and no reader would have to widen it
/// again, and otherwise its working type. A step that cannot write bf16 may ignore this.
std::vector<DType> choose_storage(const ir::Graph& graph);

}  // namespace burnish::cpu
