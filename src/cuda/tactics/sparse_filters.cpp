#include "cuda/tactics/sparse_filters.h"

#include <fmt/core.h>

#include <cstring>

#include "base/parallel.h"
#include "cuda/tactics/filters.h"

namespace burnish::cuda {
namespace {

constexpr int64_t kStageBytes = 128;

/// Packs one stage of one filter, whose elements are T. The layouts are those of PTX's wgmma.mma_async.sp.
template <class T>
void pack_filter(const T* weights, const SparseTile& tile, int filter, const std::function<char*(int)>& byte_at) {
  constexpr int kStepGroups = 16 / sizeof(T);
  const T magnitude = is_float(tile.dtype) ? T(~T(0)) >> 1 : T(~T(0));  // -0 is no weight
  // Filters are dealt so that a lane's two rows in each of its slabs are neighbours.
  const int half = filter % 2, line = filter / (2 * tile.slabs) % 8;
  const int slab = filter / (16 * tile.slabs) * tile.slabs + filter / 2 % tile.slabs;
  const int positions = (tile.warps * tile.slabs * 8 + slab * tile.position_rows()) * 128 + line * 16;
  for (int index = 0; index < 2 * kStepGroups; ++index, weights += 4) {
    const auto is_weight = [&](int i) { return (weights[i] & magnitude) != 0; };
    const int first = is_weight(0) ? 0 : is_weight(1) ? 1 : 2;
    const int second = first < 1 && is_weight(1) ? 1 : first < 2 && is_weight(2) ? 2 : 3;
    const int step = index / kStepGroups, group = index % kStepGroups, kept_byte = group * 2 * sizeof(T);
    const int lane = line * 4 + kept_byte % 16 / 4, word = kept_byte / 16 * 2 + half;
    const T kept[] = {weights[first], weights[second]};
    std::memcpy(byte_at((slab * 2 + step) * 512 + lane * 16 + word * 4 + kept_byte % 4), kept, sizeof kept);
    const int byte = sizeof(T) == 2 ? step * 8 + group / 4 * 4 + half * 2 + group % 4 / 2
                                    : step * 128 + group / 8 * 8 + half * 4 + group % 8 / 2;
    *byte_at(positions + byte) |= static_cast<char>((first | second << 2) << group % 2 * 4);
  }
}

template <class T>
Tensor pack(const Tensor& matrix, const SparseTile& tile, const Sizes& shape) {
  const Tensor packed(matrix.dtype(), shape);
  std::memset(packed.data(), 0, packed.bytes());
  const int64_t pitch = shape[1] * sizeof(T), stages = pitch / kStageBytes;
  parallel_ranges(shape[0] / tile.rows() * stages, tile.filters() * kStageBytes, [&](int64_t begin, int64_t end) {
    constexpr T kZeros[kStageBytes] = {};  // past the last filter, positions still have to be valid
    for (int64_t i = begin; i < end; ++i) {
      char* const start = packed.data<char>() + i / stages * tile.rows() * pitch + i % stages * kStageBytes;
      const auto byte_at = [&](int offset) { return start + offset / kStageBytes * pitch + offset % kStageBytes; };
      for (int filter = 0; filter < tile.filters(); ++filter) {
        const int64_t row = i / stages * tile.filters() + filter;
        const T* from =
            matrix.data<T>() + (std::min(row, matrix.shape()[0] - 1) * pitch + i % stages * kStageBytes) / sizeof(T);
        pack_filter(row < matrix.shape()[0] ? from : kZeros, tile, filter, byte_at);
      }
    }
  });
  return packed;
}

}  // namespace

Operand sparse_filters(const Operand& w, const SparseTile& tile) {
  const Operand matrix = filter_matrix(w, kStageBytes / size_of(w.dtype));
  const Sizes shape{ceil_div(w.shape[0], tile.filters()) * tile.rows(), matrix.shape[1]};
  return packed_operand(w.memory->source, fmt::format("{} sparse {} {}", matrix.view_name(), tile.warps, tile.slabs),
                        w.dtype, shape, [=] {
                          const Tensor dense = host_view(matrix).contiguous();
                          return (size_of(tile.dtype) == 2 ? pack<uint16_t> : pack<uint8_t>)(dense, tile, shape);
                        });
}

}  // namespace burnish::cuda
