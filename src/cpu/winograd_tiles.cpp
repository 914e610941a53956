#include "cpu/winograd_tiles.h"

#include <array>
#include <vector>

#include "base/parallel.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

constexpr int kLanes = kWinogradLanes;
alignas(64) constexpr float kZeros[kLanes] = {};

// Along one axis the points are 0, 1, -1 and infinity for a side of 2, and 0, a, -a, b, -b and infinity for a side of
// 4. These values of a and b round less than the usual 1 and 2.
constexpr float kA = 0.625F, kB = 1.5F, kA2 = kA * kA, kB2 = kB * kB;

/// For each point, what a filter's three taps are multiplied by.
std::vector<std::array<double, 3>> filter_transform(int side) {
  const std::vector<double> points =
      side == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, kA, -kA, kB, -kB};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

/// Along one axis: reads the lanes at each of `d`, and writes each point's `step` after the last's.
template <int kSide>
[[gnu::always_inline]] inline void to_points(const float* const* d, float* out, int64_t step) {
#pragma omp simd
  for (int c = 0; c < kLanes; ++c) {
    const float d0 = d[0][c], d1 = d[1][c], d2 = d[2][c], d3 = d[3][c];
    if constexpr (kSide == 2) {
      out[c] = d2 - d0;
      out[c + step] = d2 + d1;
      out[c + 2 * step] = d2 - d1;
      out[c + 3 * step] = d3 - d1;
    } else {
      const float d4 = d[4][c], d5 = d[5][c];
      const float even_a = d4 - kB2 * d2, odd_a = d3 - kB2 * d1, even_b = d4 - kA2 * d2, odd_b = d3 - kA2 * d1;
      out[c] = d4 - (kA2 + kB2) * d2 + kA2 * kB2 * d0;
      out[c + step] = even_a + kA * odd_a;
      out[c + 2 * step] = even_a - kA * odd_a;
      out[c + 3 * step] = even_b + kB * odd_b;
      out[c + 4 * step] = even_b - kB * odd_b;
      out[c + 5 * step] = d5 - (kA2 + kB2) * d3 + kA2 * kB2 * d1;
    }
  }
}

/// Along one axis: reads points `step` apart, and writes outputs `out_step` apart.
template <int kSide>
[[gnu::always_inline]] inline void from_points(const float* m, int64_t step, float* out, int64_t out_step) {
#pragma omp simd
  for (int c = 0; c < kLanes; ++c) {
    const float sum_a = m[c + step] + m[c + 2 * step], difference_a = m[c + step] - m[c + 2 * step];
    if constexpr (kSide == 2) {
      out[c] = m[c] + sum_a;
      out[c + out_step] = difference_a + m[c + 3 * step];
    } else {
      const float sum_b = m[c + 3 * step] + m[c + 4 * step], difference_b = m[c + 3 * step] - m[c + 4 * step];
      out[c] = m[c] + sum_a + sum_b;
      out[c + out_step] = kA * difference_a + kB * difference_b;
      out[c + 2 * out_step] = kA2 * sum_a + kB2 * sum_b;
      out[c + 3 * out_step] = kA2 * kA * difference_a + kB2 * kB * difference_b + m[c + 5 * step];
    }
  }
}

/// A tile's first output.
struct Corner {
  int64_t image, y, x;

  Corner(const Tiling& tiling, int64_t tile)
      : image(tile / tiling.columns() / tiling.rows()),
        y(tile / tiling.columns() % tiling.rows() * tiling.side),
        x(tile % tiling.columns() * tiling.side) {}
};

template <int kSide>
[[gnu::always_inline]] inline void input_tile(const Tiling& tiling, const Corner& corner, const float* input,
                                              float* out, int64_t pitch) {
  constexpr int kSpan = kSide + 2;
  const int64_t channels = tiling.inputs, height = tiling.input_height, width = tiling.input_width;
  const int64_t top = corner.y - tiling.pad_top, left = corner.x - tiling.pad_left;
  // By column, then row. Null in the padding.
  const float* pixels[kSpan][kSpan];
  for (int64_t x = left; x < left + kSpan; ++x) {
    for (int64_t y = top; y < top + kSpan; ++y) {
      const bool inside = y >= 0 && y < height && x >= 0 && x < width;
      pixels[x - left][y - top] = inside ? input + ((corner.image * height + y) * width + x) * channels : nullptr;
    }
  }
  for (int64_t c = 0; c < channels; c += kLanes) {
    alignas(64) float halfway[kSpan * kSpan * kLanes];
    const float* line[kSpan];
    for (int x = 0; x < kSpan; ++x) {
      for (int y = 0; y < kSpan; ++y) line[y] = pixels[x][y] ? pixels[x][y] + c : kZeros;
      to_points<kSide>(line, halfway + x * kLanes, kSpan * kLanes);
    }
    for (int y = 0; y < kSpan; ++y) {
      for (int x = 0; x < kSpan; ++x) line[x] = halfway + (y * kSpan + x) * kLanes;
      to_points<kSide>(line, out + y * kSpan * pitch + c, pitch);
    }
  }
}

template <int kSide>
[[gnu::always_inline]] inline void output_tile(const Tiling& tiling, const Corner& corner, const float* products,
                                               int64_t pitch, const TileEpilogue& epilogue, float* output) {
  constexpr int kSpan = kSide + 2;
  const int64_t channels = tiling.outputs, height = tiling.output_height, width = tiling.output_width;
  const int64_t rows = std::min<int64_t>(kSide, height - corner.y),
                columns = std::min<int64_t>(kSide, width - corner.x);
  const float low = epilogue.low, high = epilogue.high;
  for (int64_t c = 0; c < channels; c += kLanes) {
    alignas(64) float halfway[kSide * kSpan * kLanes], sums[kSide * kLanes];
    for (int x = 0; x < kSpan; ++x)
      from_points<kSide>(products + x * pitch + c, kSpan * pitch, halfway + x * kLanes, kSpan * kLanes);
    const float* bias = epilogue.bias ? epilogue.bias + c : kZeros;
    for (int y = 0; y < rows; ++y) {
      from_points<kSide>(halfway + y * kSpan * kLanes, kLanes, sums, kLanes);
      for (int x = 0; x < columns; ++x) {
        const int64_t at = ((corner.image * height + corner.y + y) * width + corner.x + x) * channels + c;
        const float* residual = epilogue.residual ? epilogue.residual + at : kZeros;
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane) {
          const float sum = sums[x * kLanes + lane] + bias[lane] + residual[lane], raised = sum < low ? low : sum;
          output[at + lane] = raised > high ? high : raised;
        }
      }
    }
  }
}

}  // namespace

void transform_weights(const Tiling& tiling, const float* weights, float* transformed) {
  const std::vector<std::array<double, 3>> rows = filter_transform(tiling.side);
  const int64_t filters = tiling.outputs * tiling.inputs;
  // A run of filters at a time, so that each point gets whole cache lines.
  parallel_ranges(filters / kLanes, kLanes * tiling.points(), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
      float* out = transformed + first;
      for (const auto& down : rows) {
        double halfway[3][kLanes];
        for (int i = 0; i < kLanes; ++i) {
          const float* filter = weights + (first + i) * 9;
          for (int x = 0; x < 3; ++x)
            halfway[x][i] = down[0] * filter[x] + down[1] * filter[3 + x] + down[2] * filter[6 + x];
        }
        for (const auto& across : rows) {
          for (int i = 0; i < kLanes; ++i)
            out[i] =
                static_cast<float>(across[0] * halfway[0][i] + across[1] * halfway[1][i] + across[2] * halfway[2][i]);
          out += filters;
        }
      }
    }
  });
}

BURNISH_VECTORIZED void transform_input(const Tiling& tiling, int64_t tile, const float* input, float* transformed,
                                        int64_t pitch) {
  if (tiling.side == 2) return input_tile<2>(tiling, {tiling, tile}, input, transformed, pitch);
  input_tile<4>(tiling, {tiling, tile}, input, transformed, pitch);
}

BURNISH_VECTORIZED void transform_output(const Tiling& tiling, int64_t tile, const float* products, int64_t pitch,
                                         const TileEpilogue& epilogue, float* output) {
  if (tiling.side == 2) return output_tile<2>(tiling, {tiling, tile}, products, pitch, epilogue, output);
  output_tile<4>(tiling, {tiling, tile}, products, pitch, epilogue, output);
}

}  // namespace burnish::cpu
