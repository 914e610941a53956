// Where a product's weights are zero. Each test stops at the first weight that decides it, so dense ones cost little.
#pragma once

#include <vector>

#include "burnish/tensor.h"

namespace burnish::ir {

/// For weights [filters, channels, window...], which filters are all zeros, and which channels no filter reads. A layer
/// that is all zeros has neither: it is untrained, and should get the kernels that it will need once it is.
struct Zeros {
  std::vector<bool> filters, channels;

  explicit Zeros(const Tensor& weights);
  bool any() const;
};

/// Whether at most two of each four neighbouring channels have a weight, in every filter and at every cell of the
/// window. Again, not if all are zeros.
bool is_two_of_four(const Tensor& weights);

}  // namespace burnish::ir
