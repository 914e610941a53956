#pragma once

#include <vector>

#include "ir/op.h"

namespace burnish::ir {

/// `nearest` takes the element at or before a position; the other roundings are shifts of the position.
enum class Filter { nearest, linear, cubic };
inline constexpr std::string_view kFilterNames[] = {"nearest", "linear", "cubic"};

/// Which input elements make each output position of one axis: `width` of them, in rows of that length.
struct AxisTaps {
  int64_t width = 1;
  /// All lie in the input.
  std::vector<int32_t> indices;
  std::vector<double> weights;
};

/// Resamples the 1 to 3 spatial axes of an [N, C, spatial...] tensor, each independently of the others. Along an axis,
/// output position i reads the input at (origin + i * step) / divisor, which is exact, so that no backend can round a
/// tie its own way. Only `Filter::nearest` takes types other than floats, but see `widens_bytes`.
struct Resize final : Op {
  Filter filter = Filter::nearest;
  Shape output, origins, steps, divisors;
  /// Both are empty, or for antialiasing the filter is stretched by their quotient, where that is over 1.
  Shape stretch_tops, stretch_bottoms;
  /// The cubic filter's slope at 1.
  double cubic_slope = -0.75;
  /// Taps beyond the input's ends are dropped and the others weigh more; otherwise they read the end.
  bool exclude_outside = false;
  /// The input is u8 and the output f32, which spares a large image a float copy.
  bool widens_bytes = false;

  /// For spatial axis `axis`, whose size in the input is `size`. Needs constant attributes.
  AxisTaps taps(size_t axis, int64_t size) const;
  BURNISH_OP(Resize);
};

}  // namespace burnish::ir
