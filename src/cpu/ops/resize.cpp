// Resizing, a row at a time: each input row is resized along its length once, and output rows are blends of those.
#include <algorithm>
#include <array>
#include <utility>

#include "base/parallel.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

struct Axis {
  int64_t input = 1, output = 1, width = 1;
  std::vector<int32_t> indices{0};
  std::vector<float> weights{1};
};

/// Always of three spatial axes. With the channels first, each plane is an image of one channel.
struct Resizing {
  int64_t channels;
  std::array<Axis, 3> axes;
  /// Set for an input of bytes, which is read where it lies.
  std::optional<ir::Strided> bytes;

  int64_t row_size() const { return axes[2].output * channels; }
};

/// Sets `to` to the weighted sum of `count` runs of `size` elements, the ith of which is at `source(i)`.
template <class Source>
[[gnu::always_inline]] inline void blend(const Source& source, const float* weights, int64_t count, int64_t size,
                                         float* to) {
  if (count == 1) {
    const float* from = source(0);
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) to[i] = from[i];
  }
  // Every other filter has an even number of taps.
  for (int64_t tap = 0; tap + 1 < count; tap += 2) {
    const float *a = source(tap), *b = source(tap + 1), of_a = weights[tap], of_b = weights[tap + 1];
    if (tap == 0) {  // NOLINT(bugprone-branch-clone): it cannot see into OpenMP loops
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) to[i] = of_a * a[i] + of_b * b[i];
    } else {
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) to[i] += of_a * a[i] + of_b * b[i];
    }
  }
}

[[gnu::always_inline]] inline void resize_pixels(const Axis& axis, int64_t width, int64_t channels, const float* from,
                                                 float* to) {
  for (int64_t x = 0; x < axis.output; ++x) {
    const int32_t* indices = &axis.indices[x * width];
    blend([&](int64_t tap) { return from + indices[tap] * channels; }, &axis.weights[x * width], width, channels,
          to + x * channels);
  }
}

/// Planes have too little work in a pixel to pay for loops, so the usual filters get code without them.
BURNISH_VECTORIZED void resize_row(const Resizing& resizing, const float* from, float* to) {
  const Axis& axis = resizing.axes[2];
  if (resizing.channels == 1 && axis.width == 1) return resize_pixels(axis, 1, 1, from, to);
  if (resizing.channels == 1 && axis.width == 2) return resize_pixels(axis, 2, 1, from, to);
  resize_pixels(axis, axis.width, resizing.channels, from, to);
}

BURNISH_VECTORIZED void blend_rows(const std::vector<const float*>& rows, const float* weights, int64_t size,
                                   float* to) {
  blend([&](int64_t tap) { return rows[tap]; }, weights, std::ssize(rows), size, to);
}

/// For a plane of bytes that lie `stride` apart, as one colour of a video frame does.
void resize_byte_row(const Axis& axis, const uint8_t* from, int64_t stride, float* to) {
  const auto resize = [&](auto width) {
    for (int64_t x = 0; x < axis.output; ++x) {
      float sum = 0;
      for (int64_t tap = x * width; tap < (x + 1) * width; ++tap)
        sum += axis.weights[tap] * static_cast<float>(from[axis.indices[tap] * stride]);
      to[x] = sum;
    }
  };
  if (axis.width == 1) return resize(std::integral_constant<int64_t, 1>());
  if (axis.width == 2) return resize(std::integral_constant<int64_t, 2>());
  resize(axis.width);
}

/// Resizes one of the input's rows along its length. They are counted as if it were contiguous.
void read_row(const Resizing& resizing, const void* input, int64_t row, float* to) {
  if (!resizing.bytes)
    return resize_row(resizing, static_cast<const float*>(input) + row * resizing.axes[2].input * resizing.channels,
                      to);
  const auto& [shape, strides, offset] = *resizing.bytes;
  const auto* from = static_cast<const uint8_t*>(input);
  for (size_t axis = shape.size() - 1; axis-- > 0; row /= shape[axis]) from += row % shape[axis] * strides[axis];
  resize_byte_row(resizing.axes[2], from, strides.back(), to);
}

void resize_rows(const Resizing& resizing, const void* input, float* output, int64_t begin, int64_t end) {
  const auto& [d, h, w] = resizing.axes;
  const int64_t taps = d.width * h.width, size = resizing.row_size();
  // An output's taps are neighbours, so no two of its input rows share a slot.
  const Tensor slots(DType::f32, {taps, size});
  std::vector<int64_t> held(taps, -1);
  std::vector<const float*> rows(taps);
  std::vector<float> weights(taps);
  for (int64_t row = begin; row < end; ++row) {
    const int64_t image = row / h.output / d.output;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t a = row / h.output % d.output * d.width + tap / h.width,
                    b = row % h.output * h.width + tap % h.width;
      const int64_t source = (image * d.input + d.indices[a]) * h.input + h.indices[b];
      const int64_t slot = d.indices[a] % d.width * h.width + h.indices[b] % h.width;
      float* resized = slots.data<float>() + slot * size;
      if (std::exchange(held[slot], source) != source) read_row(resizing, input, source, resized);
      rows[tap] = resized;
      weights[tap] = d.weights[a] * h.weights[b];
    }
    blend_rows(rows, weights.data(), size, output + row * size);
  }
}

}  // namespace

void lower(Planner& planner, const ir::Resize& op) {
  const Place given = planner.input(0);
  const int rank = given.rank();
  // The caller wants planes, and it is the input that is usually cheaper to transpose.
  const auto& outputs = planner.graph().outputs;
  const bool is_output = std::ranges::count(outputs, planner.node().outputs[0], &ir::Port::value) > 0;
  const bool planar = is_output || op.widens_bytes || given.shape()[1] < 8 || given.at.strides[1] != 1;
  const AxisOrder order = planar ? row_major(rank) : channels_last(rank);
  const Place input = op.widens_bytes ? given : planner.arrange(given, order, DType::f32);
  const Place output = planner.allocate(DType::f32, planner.output_shape(), order);
  Resizing resizing{planar ? 1 : input.shape()[1]};
  if (op.widens_bytes) resizing.bytes = input.at;
  for (int axis = 2; axis < rank; ++axis) {
    const ir::AxisTaps taps = op.taps(axis - 2, input.shape()[axis]);
    resizing.axes[axis + 3 - rank] = {input.shape()[axis],
                                      output.shape()[axis],
                                      taps.width,
                                      taps.indices,
                                      {taps.weights.begin(), taps.weights.end()}};
  }
  planner.emit("resize", {input, output}, [resizing, rows = output.count() / resizing.row_size()](void* const* at) {
    parallel_ranges(rows, 2 * resizing.row_size(), [&](int64_t begin, int64_t end) {
      resize_rows(resizing, at[0], static_cast<float*>(at[1]), begin, end);
    });
  });
  planner.set_output(planner.arrange(output, order, planner.output_type()));
}

}  // namespace burnish::cpu
