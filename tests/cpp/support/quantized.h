// 8-bit networks that need no calibrating.
#pragma once

#include "ir/graph.h"

namespace burnish::testing {

/// `graph`, from `network` or `transformer`, as an engine of `int8` (for DType::i8) or `fp8` (for DType::f8e4m3) holds
/// it: optimised, 8-bit in every product of 16 channels or more, and otherwise stored as f16. Ranges are assumed.
ir::Graph quantized(ir::Graph graph, DType dtype);

}  // namespace burnish::testing
