// Which floats hold positions, counts or angles. FP16 cannot count past 2048, nor BF16 past 256.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace burnish::passes {

/// For each value, whether it must not be rounded to `dtype`: it is made from wide integers and constants alone, or it
/// lies on the way to a sine, cosine or tangent from such a value or straight from the inputs.
std::vector<bool> find_exact_values(const ir::Graph& graph, DType dtype);

}  // namespace burnish::passes
