// Small functions of lists of numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace burnish {

/// The upper of the two middle values, where there are two. It is 0 for none.
inline double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// For comparing the shapes of stored weights, which files pad with axes of size 1.
inline std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace burnish
