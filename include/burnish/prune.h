// Making an ONNX model smaller and faster by removing channels or weights, with no training.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/engine.h"

namespace burnish {

struct PruneOptions {
  /// The part of the arithmetic to remove by dropping whole channels, from 0 up to 1.
  double share = 0;
  /// Also zeroes two of every four neighbouring weights.
  bool two_of_four = false;
  /// Real inputs, all of one size. The weights that remain are fitted to them, but for a tenth that measures the error.
  Samples calibration;
  ProgressCallback progress;
};

struct PrunedLayer {
  std::string layer;
  int64_t filters_before = 0, filters_after = 0;
  /// Whether it was made 2:4 sparse.
  bool is_sparse = false;
};

struct PruneReport {
  /// Every convolution and linear layer that could be changed, in order.
  std::vector<PrunedLayer> layers;
  /// Of one call on a sample, at 2 for each multiply-add. The zeros of 2:4 sparsity still count.
  double operations_before = 0, operations_after = 0;
  /// Of the model's weights.
  size_t bytes_before = 0, bytes_after = 0;
  /// The largest relative L2 error of an output against the original model, on the samples that were held out.
  double error = 0;
  size_t fitted_samples = 0, held_out_samples = 0;
};

/// Writes the pruned `model` to `output`, which is left as it was if anything fails. It computes on the CPU.
BURNISH_API PruneReport prune(const std::filesystem::path& model, const std::filesystem::path& output,
                              const PruneOptions& options);
/// The same for a serialised ONNX model.
BURNISH_API PruneReport prune_onnx(std::string_view bytes, const std::filesystem::path& output,
                                   const PruneOptions& options);

/// A table with a line for each layer that changed, and the totals.
BURNISH_API std::string to_string(const PruneReport& report);

}  // namespace burnish
