// Gives an engine new weights, and keeps its tuning.
#pragma once

#include <filesystem>
#include <vector>

#include "burnish/engine.h"
#include "burnish/weights.h"

namespace burnish {

struct RefitOptions {
  /// Whether to tune again, or to fail, when the new weights need other kernels than the engine has.
  bool replan = true;
  ProgressCallback progress;
};

/// The weights that `refit` must be given, by name, as the model had them before anything was folded. Empty if the
/// engine cannot be refitted.
BURNISH_API std::vector<TensorInfo> required_weights(const Engine& engine);

/// What building `engine`'s model with `weights` would give, on the same device and with the same plan. `engine` stays
/// as it was. One error lists the weights that are missing, misshapen or unknown.
BURNISH_API Engine refit(const Engine& engine, const Weights& weights, const RefitOptions& options = {});

/// The weights in a file, by its extension: an ONNX model's initializers, a `.caffemodel`'s blobs as "LAYER.INDEX", or
/// else what `read_wts` gives.
BURNISH_API Weights read_weights(const std::filesystem::path& path);

}  // namespace burnish
