#pragma once

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "support/errors.h"
#include "support/tensors.h"

namespace burnish::testing {

using Values = std::vector<double>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// first, first + 1, and so on.
inline Tensor ramp(Sizes shape, double first = 0, DType dtype = DType::f32) {
  Values values(element_count(shape));
  for (double& value : values) value = first++;
  return tensor_of(std::move(shape), values, dtype);
}

inline Values values_of(const Tensor& tensor) {
  const Tensor wide = tensor.to(DType::f64);
  return {wide.data<double>(), wide.data<double>() + wide.count()};
}

}  // namespace burnish::testing
