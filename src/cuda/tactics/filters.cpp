#include "cuda/tactics/filters.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/files.h"
#include "base/parallel.h"

namespace burnish::cuda {
namespace {

/// `values` with its last axis filled out to `width` with zeros.
Tensor widened(const Tensor& values, int64_t width) {
  if (values.shape().back() == width) return values.contiguous();
  Sizes shape = values.shape();
  shape.back() = width;
  Tensor result(values.dtype(), shape);
  std::memset(result.data(), 0, result.bytes());
  Tensor::view(result.data(), values.dtype(), values.shape(), {}, result.strides()).copy_from(values);
  return result;
}

Tensor pack_fragments(const Tensor& matrix, int64_t filters, int tiles, const Sizes& offsets) {
  const int64_t rows = matrix.shape().front(), row_words = matrix.bytes() / rows / 4, steps = offsets.size() / 4;
  Tensor packed(DType::u8, {filters * steps * 32});
  const auto* words = matrix.data<uint32_t>();
  const auto pack_group = [&](int64_t group) {
    auto* out = packed.data<uint32_t>() + group * tiles * steps * 128;
    for (int64_t step = 0; step < steps; ++step)
      for (int tile = 0; tile < tiles; ++tile)
        for (int lane = 0; lane < 32; ++lane)
          for (int word = 0; word < 4; ++word) {
            // Rows are dealt so that each lane ends up with the sums of 2 * tiles neighbouring filters.
            const int64_t row = (group * 8 + lane / 4) * 2 * tiles + tile * 2 + word % 2;
            const int64_t offset = offsets[step * 4 + lane % 4];
            *out++ = row < rows && offset >= 0 ? words[row * row_words + offset / 4 + word / 2] : 0;
          }
  };
  parallel_ranges(filters / 16 / tiles, tiles * steps * 128, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) pack_group(group);
  });
  return packed;
}

}  // namespace

Tensor host_view(const Operand& constant) {
  return restride(constant.memory->pack(), constant.shape, constant.strides, constant.offset);
}

bool has_filter_matrix(const Operand& w, int64_t channel_multiple) {
  return w.is_constant() || w.shape.back() % channel_multiple == 0;
}

Operand filter_matrix(const Operand& w, int64_t channel_multiple) {
  const int64_t channels = round_up(w.shape.back(), channel_multiple);
  const Sizes shape{w.shape.front(), element_count(std::span(w.shape).subspan(1, w.rank() - 2)) * channels};
  const Axes varying = (w.varying & axis_bit(0)) | (w.varies_from(1) ? axis_bit(1) : 0);
  const bool is_whole =
      w.strides == contiguous_strides(w.shape) && w.bytes() == w.memory->bytes && channels == w.shape.back();
  if (is_whole || !w.is_constant()) return dense_operand(w.memory, w.dtype, shape, varying);
  Operand matrix = packed_operand(w.memory->source, fmt::format("{} matrix {}", w.view_name(), channels), w.dtype,
                                  shape, [w, channels] { return widened(host_view(w), channels); });
  matrix.varying = varying;
  return matrix;
}

Operand depthwise_filters(const Operand& w) {
  const int64_t channels = round_up(w.shape.front(), 16);
  return packed_operand(w.memory->source, w.view_name() + " depthwise", w.dtype,
                        {w.count() / w.shape.front(), channels},
                        [w, channels] { return widened(host_view(w.moved_last(0)), channels); });
}

Operand rounded_to_tf32(const Operand& w) {
  auto memory = std::make_shared<Memory>(*w.memory);
  memory->packing += " tf32";
  memory->pack = [pack = w.memory->pack] {
    const Tensor exact = pack(), rounded(DType::f32, exact.shape());
    std::ranges::transform(std::span(exact.data<float>(), exact.count()), rounded.data<float>(), [](float value) {
      const auto bits = std::bit_cast<uint32_t>(value);
      return std::isfinite(value) ? std::bit_cast<float>((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU) : value;
    });
    return rounded;
  };
  Operand result = w;
  result.memory = std::move(memory);
  return result;
}

Operand dealt_filters(const Operand& matrix, int run) {
  if (run == 2) return matrix;
  const Sizes shape{round_up(matrix.shape[0], 16), matrix.shape[1]};
  return packed_operand(
      matrix.memory->source, fmt::format("{} dealt {}", matrix.view_name(), run), matrix.dtype, shape, [=] {
        const Tensor from = host_view(matrix).contiguous(), to(matrix.dtype, shape);
        const size_t row_bytes = shape[1] * size_of(matrix.dtype);
        std::memset(to.data(), 0, to.bytes());
        for (int64_t row = 0; row < shape[0]; ++row) {
          const int64_t held = row / 8 * 2 + row % 2, filter = (held / run * 4 + row % 8 / 2) * run + held % run;
          if (filter < matrix.shape[0])
            std::memcpy(to.data<char>() + row * row_bytes, from.data<char>() + filter * row_bytes, row_bytes);
        }
        return to;
      });
}

Operand filter_fragments(const Operand& w, int64_t channel_multiple, int64_t filters, int tiles, const Sizes& offsets) {
  const Operand matrix = filter_matrix(w, channel_multiple);
  const std::string order = digest({reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(int64_t)});
  return packed_operand(w.memory->source, fmt::format("{} {} {} {}", matrix.view_name(), filters, tiles, order),
                        w.dtype, {filters * std::ssize(offsets) * vector_width(w.dtype) / 2},
                        [=] { return pack_fragments(host_view(matrix), filters, tiles, offsets); });
}

}  // namespace burnish::cuda
