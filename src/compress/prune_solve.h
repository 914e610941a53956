// Least squares for one layer's weights.
#pragma once

#include <optional>

#include "compress/measure.h"

namespace burnish::compress {

/// What a layer reads, and what it should give. All are contiguous f32.
struct Regression {
  /// [features, rows] and [filters, rows]. Solving overwrites them.
  Tensor inputs, targets;
  /// [filters, features]. Where the rows say little, the solution stays near these.
  Tensor weights;
  /// If set, only two of each four features that lie this far apart keep a weight.
  std::optional<int64_t> sparse_stride;
};

struct Solution {
  /// [filters, features], and what to add to each filter's sums.
  Tensor weights, shift;
};

/// The large products run on `load`'s device.
Solution solve(const Regression& problem, const Load& load);

}  // namespace burnish::compress
