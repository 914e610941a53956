// Winograd's transforms, from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". A tile of side n + 2
// is evaluated at (n + 2)^2 points, multiplied there by the weights, and interpolated back to n x n outputs.
#pragma once

#include <cstdint>
#include <limits>

namespace burnish::cpu {

/// Channel counts are multiples of this.
constexpr int64_t kWinogradLanes = 16;

/// The tiles of one convolution, numbered by image, row and column.
struct Tiling {
  /// Of an output tile: 2 or 4.
  int side = 0;
  int64_t images = 0, inputs = 0, outputs = 0;
  int64_t input_height = 0, input_width = 0, output_height = 0, output_width = 0;
  int64_t pad_top = 0, pad_left = 0;

  int64_t points() const { return (side + 2) * (side + 2); }
  int64_t rows() const { return (output_height + side - 1) / side; }
  int64_t columns() const { return (output_width + side - 1) / side; }
  int64_t count() const { return images * rows() * columns(); }
};

/// Each output becomes `clamp(sum + bias + residual, low, high)`, which keeps NaN. Either pointer may be null, and
/// `residual` may be the output.
struct TileEpilogue {
  const float *bias = nullptr, *residual = nullptr;
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();
};

/// From [outputs, inputs, 3, 3] to [points, outputs, inputs].
void transform_weights(const Tiling& tiling, const float* weights, float* transformed);
/// From the channels-last input to one tile's [points, inputs], whose points lie `pitch` apart.
void transform_input(const Tiling& tiling, int64_t tile, const float* input, float* transformed, int64_t pitch);
/// From one tile's [points, outputs], whose points lie `pitch` apart, to the channels-last output.
void transform_output(const Tiling& tiling, int64_t tile, const float* products, int64_t pitch,
                      const TileEpilogue& epilogue, float* output);

}  // namespace burnish::cpu
