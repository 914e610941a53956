// One vectorised loop for each scalar function and type.
#pragma once

#include <array>
#include <cstdint>

#include "ir/expr.h"

namespace burnish::ir {

/// Loops run over whole groups of this many elements. With no scalar tail, which vector maths routines would round
/// differently from, equal elements give equal results wherever they lie.
constexpr int64_t kLanes = 16;

/// Applies `fn`, one of BURNISH_FUNCTIONS, to `count` elements, a multiple of `kLanes`. `dtype` is the type of the last
/// argument, and not a narrow float. `result` may be one of `args`.
void apply_function(Fn fn, DType dtype, const std::array<const void*, 3>& args, void* result, int64_t count);

/// `scalar::quantize` from f32 or f64 to i8 or u8, for any count.
void quantize_integers(DType from, const void* values, DType to, void* result, int64_t count);

}  // namespace burnish::ir
