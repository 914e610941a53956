#pragma once

#include "support/op_cases.h"

namespace burnish::testing {

/// Graphs of awkward sizes, large enough to span many tiles, on which the GPU's tactics have rival candidates. Their
/// products are in `factor`, which for i8 includes u8 inputs. Those for f16 come with a few in f32.
std::vector<OpCase> tactic_cases(DType factor = DType::f16);

}  // namespace burnish::testing
