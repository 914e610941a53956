// What precision each layer of an engine has, and what that costs in accuracy.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/engine.h"

namespace burnish {

/// "auto", "minmax", "percentile", "entropy" or "mse".
BURNISH_API std::string_view to_string(CalibrationMethod method);
BURNISH_API CalibrationMethod parse_calibration_method(std::string_view text);

struct LayerPrecision {
  std::string layer;
  /// The type that it multiplies in.
  DType dtype = DType::f32;
  std::string reason;
  /// Its part of the arithmetic of all the layers, from 0 to 1.
  double share = 0;
  /// For weights that are 2:4 sparse, whether that is used, and why. Empty for any others.
  std::string sparsity;
};

struct PrecisionReport {
  /// Every convolution, matrix product and attention, in order.
  std::vector<LayerPrecision> layers;
  /// How the engine was calibrated and checked, in a sentence. Empty if it was not.
  std::string calibration;
  /// The largest relative L2 error of an output, on the samples that were held out.
  std::optional<double> error;
};

BURNISH_API PrecisionReport precision_report(const Engine& engine);
/// A table with a line for each layer.
BURNISH_API std::string to_string(const PrecisionReport& report);

/// One tensor of an engine, against the same tensor of its model in FP32.
struct TensorError {
  /// An output's name, or the layers of the node that makes it.
  std::vector<std::string> layers;
  /// The type that the engine keeps it in.
  DType dtype = DType::f32;
  /// Relative L2. Infinite if the engine has an infinity or a NaN where the model has none.
  double error = 0;
  /// The largest finite magnitude in the model.
  double peak = 0;
};

struct Comparison {
  std::vector<TensorError> layers, outputs;
  double tolerance = 0;
  /// An index into `layers`: the first that overflows or, if none does, the first whose error is past the tolerance.
  std::optional<size_t> first_fault;

  /// Whether every output is within the tolerance.
  BURNISH_API bool passed() const;
};

/// Runs `engine` and, in FP32 on the same device, the model that it was built from. The outputs are the engine's own.
/// The layers are those whose results the engine stores, so looking at them undoes no fusion. By default the tolerance
/// is 0.15 for `int8` and `fp8`, the one that it was built for with `auto`, and otherwise 0.01.
BURNISH_API Comparison compare(const Network& model, const Engine& engine, const Samples& samples,
                               std::optional<double> tolerance = {});
/// A table with a line for each layer and output, and the verdict.
BURNISH_API std::string to_string(const Comparison& comparison);
BURNISH_API std::string to_json(const Comparison& comparison);

}  // namespace burnish
