// Which values the narrow float types can hold.
#pragma once

#include <span>

#include "ir/expr.h"
#include "ir/graph.h"

namespace burnish::passes {

struct FloatRange {
  /// The least positive value that has all its digits, and the greatest finite one.
  double least_normal, greatest;

  /// For a float type narrower than f64.
  static FloatRange of(DType dtype);

  bool overflows(double peak) const { return peak > greatest; }
  /// Rounding errs by at most half a unit in the peak's last place, unless the peak itself lacks digits.
  bool underflows(double peak) const { return peak > 0 && peak < least_normal; }
};

/// The largest finite magnitude in a contiguous f32 or f64 tensor.
double peak_magnitude(const Tensor& tensor);

/// The node's expression or epilogue, if it has one.
std::span<const ir::Term> terms_of(const ir::Node& node);
/// The largest finite literal that may reach the result. Those that only bound or are compared with do not.
double peak_literal(std::span<const ir::Term> terms);

}  // namespace burnish::passes
