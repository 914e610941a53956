// Operators that the user registered.
#pragma once

#include "cuda/lowering.h"
#include "ir/ops/custom.h"

namespace burnish::cuda {

/// The operator's step, between the copies that give it contiguous tensors of its own types.
Route lower_custom(Lowering& lowering, const ir::Node& node);

}  // namespace burnish::cuda
