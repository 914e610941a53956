// What the convolutions on wgmma have in common.
#pragma once

#include "cuda/kernel_builder.h"
#include "cuda/tactics/bands.h"

namespace burnish::cuda {

/// The room at the end of shared memory for barriers, which is enough for this many stages.
constexpr int kBarrierBytes = 512, kMostStages = 16;

bool suits_wgmma(const Target& target, const ConvProblem& problem);
/// Whether the copy engine can gather its windows.
bool suits_im2col(const ConvInput& input);

TensorMap matrix_map(const Operand& operand, int64_t box_columns, int64_t box_rows);
/// For `operand`'s rows as images of that height and width.
TensorMap image_map(const Operand& operand, int64_t height, int64_t width, Sizes box);

/// How the channels are cut into stages, for a tile of that many filters.
struct Slicing {
  Bands bands;
  int filters;
  /// What a stage holds of each pixel and filter, and the multiplications of 32 bytes in that.
  int row_bytes, steps;
  /// For each tap of the main input, and for the whole sum.
  int64_t tap_stages, stages;

  Slicing(const ConvProblem& problem, int tile_filters);

  /// For a slab of 64 pixels. A narrow multiplication is limited by reading its pixels from shared memory.
  double stage_cycles() const { return steps * std::max(filters / 2.0, 20 + filters / 4.0); }
  /// Adds all that kernels/wgmma_ring.cuh needs but `x_map` and the number of stages. A lane's sums are to come in runs
  /// of `run` filters, and `sharers` blocks split each load of weights.
  void describe(KernelBuilder& kernel, const ConvProblem& problem, int run, int sharers) const;
  /// Adds the inputs, for tiles of that many neighbouring rows.
  void describe_inputs(KernelBuilder& kernel, const ConvProblem& problem, int rows) const;
};

/// How the results leave kernels/wgmma_persistent.cuh.
struct Results {
  /// Whether they go through shared memory, and which operand of the epilogue comes in the same way, or -1.
  bool is_staged;
  int residual = -1;
  int run, box_columns, row_bytes;

  Results(const ConvProblem& problem, int tile_filters);

  /// The widths that a tile may have, ascending.
  static std::vector<int> tile_filters(const ConvProblem& problem);
  /// Of a team's epilogue.
  static double cycles(int rows, int filters, int teams) { return 300 + 1.0 * rows * filters * teams / 14; }
  /// Adds the epilogue. `map` describes a warp's box of an operand.
  void describe(KernelBuilder& kernel, const ConvProblem& problem,
                const std::function<TensorMap(const Operand&)>& map) const;
};

}  // namespace burnish::cuda
