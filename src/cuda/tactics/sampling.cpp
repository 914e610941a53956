// Resizing and sampling, where each pixel is a weighted sum of others.
#include <fmt/core.h>

#include <bit>

#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

DType real_type(const Operand& x) { return x.dtype == DType::f64 ? DType::f64 : DType::f32; }

/// A kernel on kernels/pixels.cuh, from [N, C, spatial...] `x` to `y`. `configure` adds the rest.
Candidates pixel_kernel(const Target& target, const std::string& name, const Operand& x, const Operand& y,
                        const std::function<void(KernelBuilder&)>& configure) {
  return {streaming_candidate(target, "", x.bytes() + y.bytes(), [=] {
    const Operand pixels = y.moved_last(1);
    const MatrixLayout layout(pixels, true);
    const int vector = columns_per_thread(target.gpu, pixels), run = layout.column_stride == 1 ? 1 : 32;
    KernelBuilder kernel(target, name);
    kernel.constant("kVector", vector).constant("kRowRun", run).size("rows", layout.rows);
    configure(kernel.input("x", x.moved_last(1)).output("y", pixels));
    return kernel.finish_flat(round_up(layout.rows, run) * ceil_div(layout.columns, vector));
  })};
}

template <class T>
Operand table(const std::vector<T>& values, DType dtype, DType stored, bool varies) {
  const Tensor tensor(dtype, {std::ssize(values)});
  std::ranges::copy(values, tensor.data<T>());
  Operand operand = constant_operand(tensor.to(stored));
  operand.varying = varies ? axis_bit(0) : 0;
  return operand;
}

/// A kernel's source fixes the number of taps. So that a range of frame sizes needs few kernels, all axes get the same
/// power of two, by adding taps of no weight.
ir::AxisTaps padded_taps(const ir::Resize& op, const Operand& x, int axis) {
  uint64_t widest = 2;
  for (int other = 2; other < x.rank(); ++other)
    widest = std::max<uint64_t>(widest, op.taps(other - 2, x.shape[other]).width);
  const ir::AxisTaps taps = op.taps(axis - 2, x.shape[axis]);
  ir::AxisTaps padded{.width = static_cast<int64_t>(std::bit_ceil(widest))};
  for (size_t first = 0; first < taps.indices.size(); first += taps.width) {
    for (int64_t tap = 0; tap < padded.width; ++tap) {
      padded.indices.push_back(taps.indices[first + std::min(tap, taps.width - 1)]);
      padded.weights.push_back(tap < taps.width ? taps.weights[first + tap] : 0);
    }
  }
  return padded;
}

}  // namespace

Candidates resize(const Target& target, const ir::Resize& op, const Operand& x, const Operand& y) {
  return pixel_kernel(target, "resize", x, y, [=](KernelBuilder& kernel) {
    const bool varies = x.varies_from(2) || y.varies_from(2);
    Window window;
    std::vector<int32_t> indices;
    std::vector<double> weights;
    int axis = x.rank() - 3;
    for (WindowAxis* along : {&window.d, &window.h, &window.w}) {
      const ir::AxisTaps taps = axis < 2                    ? ir::AxisTaps{1, {0}, {1}}
                                : varies && op.widens_bytes ? padded_taps(op, x, axis)
                                                            : op.taps(axis - 2, x.shape[axis]);
      if (axis >= 2)
        *along = {
            .in = x.shape[axis], .out = y.shape[axis], .size = taps.width, .varies = x.varies(axis) || y.varies(axis)};
      indices.insert(indices.end(), taps.indices.begin(), taps.indices.end());
      weights.insert(weights.end(), taps.weights.begin(), taps.weights.end());
      ++axis;
    }
    kernel.window("Main", window).input("indices", table(indices, DType::i32, DType::i32, varies));
    if (window.taps() > 1) kernel.input("weights", table(weights, DType::f64, real_type(x), varies));
  });
}

Candidates grid_sample(const Target& target, const ir::GridSample& op, const std::vector<Operand>& inputs,
                       const Operand& y) {
  return pixel_kernel(target, "grid_sample", inputs[0], y, [=](KernelBuilder& kernel) {
    const Operand& x = inputs[0];
    int axis = x.rank() - 3;
    for (const char* name : {"kDepth", "kHeight", "kWidth"}) {
      kernel.size(name, axis < 2 ? 1 : x.shape[axis], axis >= 2 && x.varies(axis));
      ++axis;
    }
    kernel.alias("Real", type_source(real_type(x))).input("grid", inputs[1]).constant("kTaps", op.width());
    kernel.constant("kBorder", static_cast<int>(op.border)).flag("kAlignCorners", op.align_corners);
    kernel.constant("kAxes", x.rank() - 2)
        .size("kPixels", element_count(std::span(y.shape).subspan(2)), y.varies_from(2));
  });
}

Candidates roi_align(const Target& target, const ir::RoiAlign& op, const std::vector<Operand>& inputs,
                     const Operand& y) {
  return pixel_kernel(target, "roi_align", inputs[0], y, [=](KernelBuilder& kernel) {
    const Operand& x = inputs[0];
    kernel.alias("Real", type_source(real_type(x))).input("boxes", inputs[1]).input("images", inputs[2]);
    kernel.size("batch", x.shape[0]).size("kHeight", x.shape[2], x.varies(2)).size("kWidth", x.shape[3], x.varies(3));
    kernel.constant("kRows", op.output[0]).constant("kColumns", op.output[1]).constant("kRatio", op.ratio);
    kernel.flag("kMax", op.kind == ir::PoolKind::max).flag("kHalfPixel", op.half_pixel);
    kernel.declare(fmt::format("static constexpr double kScale = {:.17e};", op.scale));
    kernel.output("fault", fault_operand());
  });
}

}  // namespace burnish::cuda
