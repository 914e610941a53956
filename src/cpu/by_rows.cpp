// A convolution is an inner product with a row for each output pixel. Unless the rows are the input's own pixels, each
// one's window is gathered into scratch memory, a few hundred rows at a time.
#include "cpu/by_rows.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/indexing.h"
#include "base/parallel.h"
#include "cpu/ladder.h"
#include "cpu/layout.h"
#include "cpu/pages.h"

namespace burnish::cpu {
namespace {

constexpr int kAxes = 3;

struct Axis {
  int64_t input = 1, output = 1, window = 1, stride = 1, dilation = 1, pad = 0;

  int64_t position(int64_t at, int64_t tap) const { return at * stride - pad + tap * dilation; }
  bool holds(int64_t position) const { return position >= 0 && position < input; }
  bool is_identity() const { return window == 1 && stride == 1 && pad == 0 && input == output; }
};

/// Always of three spatial axes; those that the tensor lacks have size 1.
struct Windows {
  std::array<Axis, kAxes> axes;
  int64_t pixel_bytes;

  explicit Windows(const Product& problem) : pixel_bytes(problem.source.shape[1] * size_of(problem.types.source)) {
    const size_t rank = problem.strides.size();
    for (size_t i = 0; i < rank; ++i)
      axes[kAxes - rank + i] = {problem.source.shape[i + 2], problem.output.shape[i + 2], problem.weights.shape[i + 2],
                                problem.strides[i],          problem.dilations[i],        problem.pads_before[i]};
  }

  int64_t row_bytes() const { return axes[0].window * axes[1].window * axes[2].window * pixel_bytes; }

  /// The taps along the last axis, for output `x`. `line` is null in the padding.
  void gather_line(const char* line, int64_t x, char* to) const {
    const Axis& width = axes[2];
    const int64_t left = width.position(x, 0);
    if (line && width.dilation == 1 && left >= 0 && left + width.window <= width.input) {
      std::memcpy(to, line + left * pixel_bytes, width.window * pixel_bytes);
      return;
    }
    for (int64_t tap = 0; tap < width.window; ++tap, to += pixel_bytes) {
      if (const int64_t at = width.position(x, tap); line && width.holds(at))
        std::memcpy(to, line + at * pixel_bytes, pixel_bytes);
      else
        std::memset(to, 0, pixel_bytes);
    }
  }

  void gather(const char* source, int64_t row, char* to) const {
    const auto& [depth, height, width] = axes;
    const int64_t x = row % width.output, y = row / width.output % height.output;
    const int64_t plane = row / width.output / height.output, z = plane % depth.output, image = plane / depth.output;
    for (int64_t i = 0; i < depth.window; ++i) {
      for (int64_t j = 0; j < height.window; ++j, to += width.window * pixel_bytes) {
        const int64_t d = depth.position(z, i), h = height.position(y, j);
        const int64_t line = ((image * depth.input + d) * height.input + h) * width.input * pixel_bytes;
        gather_line(depth.holds(d) && height.holds(h) ? source + line : nullptr, x, to);
      }
    }
  }
};

struct GatherAndMultiply {
  Windows windows;
  int64_t rows, batch;
  /// Where the gathered rows start in the scratch memory.
  size_t offset;
  std::shared_ptr<const Ladder> ladder;

  void operator()(void* const* addresses) const {
    char* gathered = static_cast<char*>(addresses[3]) + offset;
    const int64_t pitch = windows.row_bytes();
    for (int64_t first = 0; first < rows; first += batch) {
      const int64_t count = std::min(batch, rows - first);
      parallel_ranges(count, pitch, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          windows.gather(static_cast<const char*>(addresses[0]), first + i, gathered + i * pitch);
      });
      ladder->run(addresses, first, count, gathered);
    }
  }
};

Product as_inner_product(const Product& problem) {
  const int64_t columns = problem.weights.shape[0], depth = element_count(problem.weights.shape) / columns;
  const int64_t rows = element_count(problem.output.shape) / columns;
  Product flat{Product::Kind::inner_product, matrix(rows, depth), matrix(columns, depth), matrix(rows, columns)};
  flat.types = problem.types;
  flat.post_ops = problem.post_ops;
  for (PostOp& op : flat.post_ops)
    if (op.operand) op.operand = matrix(element_count(op.operand->shape) / columns, columns);
  return flat;
}

/// Gathered rows have their channels last, and so must the filters.
Packing channels_last_then(const Product& problem, const Packing& packing) {
  const auto make_kernel = [shape = problem.weights.shape, dtype = problem.types.weights, packing]() -> Kernel {
    return [=, pack = packing.make_kernel()](void* const* addresses) {
      const Tensor moved(dtype, shape);
      Tensor::view(moved.data(), dtype, shape, {}, dense(shape, channels_last(shape.size())).strides)
          .copy_from(Tensor::view(addresses[0], dtype, shape));
      pack(std::array{moved.data(), addresses[1]}.data());
    };
  };
  return {"windows " + packing.form, packing.bytes, make_kernel};
}

}  // namespace

std::optional<Primitive> by_rows(const Product& problem) {
  if (problem.kind == Product::Kind::matmul || problem.groups != 1 || problem.strides.size() > kAxes) return {};
  const Product flat = as_inner_product(problem);
  const std::shared_ptr<const Ladder> ladder = Ladder::find(flat);
  const size_t scratch_limit = problem.scratch_limit.value_or(SIZE_MAX);
  if (!ladder || ladder->description().scratch_bytes > scratch_limit) return {};
  Primitive primitive = ladder->description();
  const int64_t rows = flat.output.shape[0];
  const Windows windows(problem);
  if (std::ranges::all_of(windows.axes, &Axis::is_identity)) {
    primitive.tactic = "rows, " + primitive.tactic;
    primitive.make_kernel = [=] { return [rows, ladder](void* const* addresses) { ladder->run(addresses, 0, rows); }; };
    return primitive;
  }
  const size_t offset = round_up(primitive.scratch_bytes, kCacheLine);
  const int64_t batch = std::min(rows, ladder->top());
  primitive.scratch_bytes = offset + batch * windows.row_bytes();
  if (primitive.scratch_bytes > scratch_limit) return {};
  primitive.tactic = "gathered rows, " + primitive.tactic;
  primitive.packing = channels_last_then(problem, *primitive.packing);
  primitive.make_kernel = [=] { return GatherAndMultiply{windows, rows, batch, offset, ladder}; };
  return primitive;
}

}  // namespace burnish::cpu
