// Chooses each layer's precision from samples.
#pragma once

#include <algorithm>

#include "compress/calibration.h"
#include "compress/measure.h"

namespace burnish::compress {

/// The keys under which an engine's metadata holds `Calibration::summary` and `error`, and its tolerance.
inline constexpr const char *kSummaryKey = "calibration", *kErrorKey = "calibration_error",
                            *kToleranceKey = "calibration_tolerance";

/// Whether layers may become 8-bit under `precision`, which then keeps to a tolerance.
constexpr bool allows_8bit(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8 || precision == Precision::automatic;
}

constexpr double default_tolerance(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8 ? 0.15 : 0.01;
}

/// An optimised f32 graph, and all that calibrating it needs.
struct Job {
  const ir::Graph& graph;
  /// Its precision is set: to fp16, or to one that allows 8 bits.
  const BuildOptions& options;
  std::vector<TensorInfo> inputs;
  Load load;
  /// Which of i8, f8e4m3, f16 and bf16 the device computes in.
  std::vector<DType> device_types;

  Precision precision() const { return *options.precision; }
  double tolerance() const { return options.tolerance.value_or(default_tolerance(precision())); }
  bool device_has(DType dtype) const { return std::ranges::count(device_types, dtype) > 0; }
};

/// Throws if the options about calibration do not suit the precision, or cannot be met.
void check_options(const BuildOptions& options);

/// From the options' samples or cache. With neither, only a model that is already quantised is accepted.
Calibration calibrate(const Job& job);

}  // namespace burnish::compress
