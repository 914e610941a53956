// Pooling, channels last. oneDNN's would drop NaN from a maximum, and has neither adaptive windows nor our divisor for
// `ceil_mode`; this one loop serves them all.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "base/allowance.h"
#include "base/parallel.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

/// What one output position reads along one axis: `count` elements of the input, from `first` and `step` apart.
struct Taps {
  int64_t first = 0, count = 1, step = 1;
  int64_t divisor = 1;
};

/// Always of three spatial axes; those that the tensor lacks have size 1.
struct Pooling {
  bool is_max;
  DType dtype;
  int64_t channels, image_stride;
  std::array<std::vector<Taps>, 3> axes{{{Taps{}}, {Taps{}}, {Taps{}}}};
};

using Bf16 = uint16_t;

[[gnu::always_inline]] inline float load(float value) { return value; }
[[gnu::always_inline]] inline float load(Bf16 value) { return std::bit_cast<float>(uint32_t{value} << 16); }
[[gnu::always_inline]] inline void store(float value, float& to) { to = value; }
/// Rounds to nearest, ties to even. A NaN that comes of bf16 values has no low bits to carry from.
[[gnu::always_inline]] inline void store(float value, Bf16& to) {
  const auto bits = std::bit_cast<uint32_t>(value);
  to = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Only maxima are taken of 8-bit integers, and those of empty windows are the lowest.
template <int kWidth, class T>
[[gnu::always_inline]] inline void pool_codes(const T* corner, const Taps& d, const Taps& h, const Taps& w, T* output) {
  T pooled[kWidth];
  std::fill_n(pooled, kWidth, std::numeric_limits<T>::lowest());
  for (int64_t z = 0; z < d.count; ++z) {
    for (int64_t y = 0; y < h.count; ++y) {
      for (int64_t x = 0; x < w.count; ++x) {
        const T* taps = corner + z * d.step + y * h.step + x * w.step;
#pragma omp simd
        for (int c = 0; c < kWidth; ++c) pooled[c] = taps[c] > pooled[c] ? taps[c] : pooled[c];
      }
    }
  }
  std::copy_n(pooled, kWidth, output);
}

/// Pools `kWidth` channels of one output pixel, in registers.
template <bool kMax, int kWidth, class T>
[[gnu::always_inline]] inline void pool_channels(const T* corner, const Taps& d, const Taps& h, const Taps& w,
                                                 T* output) {
  float pooled[kWidth];
  std::fill_n(pooled, kWidth, kMax ? -std::numeric_limits<float>::infinity() : 0);
  for (int64_t z = 0; z < d.count; ++z) {
    for (int64_t y = 0; y < h.count; ++y) {
      for (int64_t x = 0; x < w.count; ++x) {
        const T* taps = corner + z * d.step + y * h.step + x * w.step;
#pragma omp simd
        for (int c = 0; c < kWidth; ++c) {
          const float tap = load(taps[c]);
          pooled[c] = !kMax ? pooled[c] + tap : (tap > pooled[c]) | (tap != tap) ? tap : pooled[c];
        }
      }
    }
  }
  const auto divisor = static_cast<float>(d.divisor * h.divisor * w.divisor);
#pragma omp simd
  for (int c = 0; c < kWidth; ++c) store(kMax ? pooled[c] : pooled[c] / divisor, output[c]);
}

/// The last group of channels overlaps the one before it, so that there is no ragged end.
template <bool kMax, int kWidth, class T>
[[gnu::always_inline]] inline void pool_row(const Pooling& pooling, const T* image, const Taps& d, const Taps& h,
                                            T* output) {
  if constexpr (kWidth > 1)
    if (pooling.channels < kWidth) return pool_row<kMax, kWidth / 4>(pooling, image, d, h, output);
  for (const Taps& w : pooling.axes[2]) {
    for (int64_t next = 0; next < pooling.channels; next += kWidth) {
      const int64_t c = std::min(next, pooling.channels - kWidth);
      const T* corner = image + d.first + h.first + w.first + c;
      if constexpr (sizeof(T) == 1)
        pool_codes<kWidth>(corner, d, h, w, output + c);
      else
        pool_channels<kMax, kWidth>(corner, d, h, w, output + c);
    }
    output += pooling.channels;
  }
}

template <class T>
[[gnu::always_inline]] inline void pool_rows_of(const Pooling& pooling, const T* input, T* output, int64_t begin,
                                                int64_t end) {
  const auto& [depths, heights, widths] = pooling.axes;
  for (int64_t row = begin; row < end; ++row) {
    const T* image = input + row / heights.size() / depths.size() * pooling.image_stride;
    const Taps &d = depths[row / heights.size() % depths.size()], &h = heights[row % heights.size()];
    T* pixels = output + row * widths.size() * pooling.channels;
    if (sizeof(T) == 1 || pooling.is_max)
      pool_row<true, 16>(pooling, image, d, h, pixels);
    else
      pool_row<false, 16>(pooling, image, d, h, pixels);
  }
}

BURNISH_VECTORIZED void pool_rows(const Pooling& pooling, const void* input, void* output, int64_t begin, int64_t end) {
  if (pooling.dtype == DType::u8)
    return pool_rows_of(pooling, static_cast<const uint8_t*>(input), static_cast<uint8_t*>(output), begin, end);
  if (pooling.dtype == DType::i8)
    return pool_rows_of(pooling, static_cast<const int8_t*>(input), static_cast<int8_t*>(output), begin, end);
  if (pooling.dtype == DType::bf16)
    return pool_rows_of(pooling, static_cast<const Bf16*>(input), static_cast<Bf16*>(output), begin, end);
  pool_rows_of(pooling, static_cast<const float*>(input), static_cast<float*>(output), begin, end);
}

/// `taps_of(spatial axis, input size, output size, output position)` counts in positions of the input.
template <class TapsOf>
void emit_pooling(Planner& planner, ir::PoolKind kind, const TapsOf& taps_of) {
  const int rank = planner.input(0).rank();
  const DType dtype = planner.input(0).dtype == DType::bf16 ? planner.output_storage() : planner.output_type();
  const Place input = planner.arrange(planner.input(0), channels_last(rank), dtype);
  const Place output = planner.allocate(dtype, planner.output_shape(), channels_last(rank));
  planner.set_output(output);
  Pooling pooling{kind == ir::PoolKind::max, dtype, input.shape()[1], input.at.strides[0]};
  for (int axis = 2; axis < rank; ++axis) {
    std::vector<Taps>& list = pooling.axes[axis + 3 - rank];
    Allowance::spend(static_cast<double>(output.shape()[axis]) * sizeof(Taps));
    list.resize(output.shape()[axis]);
    for (int64_t i = 0; i < list.size(); ++i) {
      list[i] = taps_of(axis - 2, input.shape()[axis], output.shape()[axis], i);
      list[i].first *= input.at.strides[axis];
      list[i].step *= input.at.strides[axis];
    }
  }
  const int64_t rows = output.count() / pooling.channels / output.shape().back();
  planner.emit("pool", {input, output},
               [pooling = std::move(pooling), rows, elements = input.count() + output.count()](void* const* at) {
                 parallel_ranges(rows, elements / rows,
                                 [&](int64_t begin, int64_t end) { pool_rows(pooling, at[0], at[1], begin, end); });
               });
}

}  // namespace

void lower(Planner& planner, const ir::Pool& op) {
  emit_pooling(planner, op.kind, [&](int axis, int64_t size, int64_t, int64_t position) {
    const int64_t step = op.sliding.dilations[axis];
    const int64_t start = position * op.sliding.strides[axis] - op.sliding.pads_before[axis].value();
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>((limit - start + step - 1) / step, 0, op.window[axis]);
    };
    const int64_t skipped = taps_before(0), count = taps_before(size) - skipped;
    const int64_t divisor = op.count_padding ? taps_before(size + op.sliding.pads_after[axis].value()) : count;
    return Taps{start + skipped * step, count, step, std::max<int64_t>(divisor, 1)};
  });
}

void lower(Planner& planner, const ir::AdaptivePool& op) {
  const int rank = planner.input(0).rank();
  if (planner.input(0).shape() == planner.output_shape()) return planner.set_output(planner.input(0));
  if (ir::product(op.output) == 1) {
    const AxisOrder axes = row_major(rank);
    return lower(planner, ir::Reduce(op.kind == ir::PoolKind::max ? ir::ReduceKind::max : ir::ReduceKind::mean,
                                     Sizes(axes.begin() + 2, axes.end())));
  }
  emit_pooling(planner, op.kind, [](int, int64_t size, int64_t cells, int64_t cell) {
    const int64_t first = cell * size / cells, count = ((cell + 1) * size + cells - 1) / cells - first;
    return Taps{first, count, 1, count};
  });
}

}  // namespace burnish::cpu
