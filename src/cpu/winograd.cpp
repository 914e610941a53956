// Tiles go through in batches small enough to stay in cache. There is one matrix product for each point, which oneDNN
// sees as one 1x1 convolution whose groups are the points and whose pixels are the tiles.
#include "cpu/winograd.h"

#include <algorithm>
#include <array>

#include "base/indexing.h"
#include "base/message.h"
#include "base/parallel.h"
#include "cpu/layout.h"
#include "cpu/onednn.h"
#include "cpu/pages.h"
#include "cpu/threads.h"
#include "cpu/winograd_tiles.h"

namespace burnish::cpu {
namespace {

bool suits(const Product& problem) {
  const Sizes &weights = problem.weights.shape, ones{1, 1};
  return problem.kind == Product::Kind::convolution && problem.groups == 1 && problem.strides == ones &&
         problem.dilations == ones && weights[2] == 3 && weights[3] == 3 && weights[0] % kWinogradLanes == 0 &&
         weights[1] % kWinogradLanes == 0;
}

/// The tiling that should be quickest, if any beats a direct convolution. Times are counted in multiply-adds.
std::optional<Tiling> choose_tiling(const Product& problem) {
  // What it costs to fetch a weight from memory, and to transform one point of one channel.
  constexpr double kFetch = 12, kTransform = 16;
  const Sizes &input = problem.source.shape, &output = problem.output.shape;
  const auto filters = static_cast<double>(input[1] * output[1]);
  double least = 9 * filters * (output[0] * output[2] * output[3] + kFetch);
  std::optional<Tiling> best;
  for (const int side : {2, 4}) {
    const Tiling tiling{side,
                        input[0],
                        input[1],
                        output[1],
                        input[2],
                        input[3],
                        output[2],
                        output[3],
                        problem.pads_before[0],
                        problem.pads_before[1]};
    const double transforms = kTransform * tiling.count() * (tiling.inputs + tiling.outputs);
    const double time = tiling.points() * (filters * (tiling.count() + kFetch) + transforms);
    if (time < least) std::tie(least, best) = std::tuple(time, tiling);
  }
  return best;
}

int64_t tiles_per_batch(const Tiling& tiling) {
  // Each batch reads all the weights again, which takes this many tiles to repay.
  constexpr int64_t kFewestTiles = 128;
  constexpr int64_t kCachedFloatsPerThread = 1 << 17;
  const int64_t cached = kCachedFloatsPerThread * thread_count() / (tiling.points() * (tiling.inputs + tiling.outputs));
  const int64_t batches = std::max<int64_t>(1, tiling.count() / std::max(cached, kFewestTiles));
  return ceil_div(tiling.count(), batches);
}

Product point_products(const Tiling& tiling, int64_t batch) {
  const int64_t points = tiling.points();
  return {.kind = Product::Kind::convolution,
          .source = dense({1, points * tiling.inputs, batch}, channels_last(3)),
          .weights = dense({points * tiling.outputs, tiling.inputs, 1}, row_major(3)),
          .output = dense({1, points * tiling.outputs, batch}, channels_last(3)),
          .strides = {1},
          .dilations = {1},
          .pads_before = {0},
          .pads_after = {0},
          .groups = points};
}

/// The post-ops that the output transform does itself. Operands are indices into the kernel's addresses.
struct Fused {
  std::optional<int> bias, residual;
  TileEpilogue bounds;
};

constexpr int kSource = 0, kWeights = 1, kOutput = 2, kScratch = 3;

std::optional<Fused> fuse(const Product& problem) {
  using enum PostOp::Kind;
  Fused fused;
  int operand = kScratch + 1;
  for (const PostOp& op : problem.post_ops) {
    const bool last = &op == &problem.post_ops.back();
    if (op.kind == bias) {
      fused.bias = operand++;
    } else if (op.kind == accumulate) {
      fused.residual = kOutput;
    } else if (op.kind == add && !fused.residual && op.operand->shape == problem.output.shape) {
      fused.residual = operand++;
    } else if (op.kind == relu && op.alpha == 0 && last) {
      fused.bounds.low = 0;
    } else if (op.kind == clip && last) {
      fused.bounds = {.low = op.alpha, .high = op.beta};
    } else {
      return {};
    }
  }
  return fused;
}

struct Convolution {
  Tiling tiling;
  int64_t batch;
  Fused fused;
  Kernel multiply;

  void operator()(void* const* addresses) const {
    const auto floats = [&](std::optional<int> index) {
      return index ? static_cast<float*>(addresses[*index]) : nullptr;
    };
    const int64_t input_size = tiling.points() * tiling.inputs, output_size = tiling.points() * tiling.outputs;
    float *inputs = floats(kScratch), *products = inputs + batch * input_size;
    const std::array<void*, 4> arguments{inputs, addresses[kWeights], products, products + batch * output_size};
    const TileEpilogue epilogue{floats(fused.bias), floats(fused.residual), fused.bounds.low, fused.bounds.high};
    // A short last batch also multiplies tiles left from the one before, and ignores the results.
    for (int64_t first = 0; first < tiling.count(); first += batch) {
      const int64_t count = std::min(batch, tiling.count() - first);
      parallel_ranges(count, 4 * input_size, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          transform_input(tiling, first + i, floats(kSource), inputs + i * input_size);
      });
      multiply(arguments.data());
      parallel_ranges(count, 4 * output_size, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          transform_output(tiling, first + i, products + i * output_size, epilogue, floats(kOutput));
      });
    }
  }
};

Packing transform_then(const Tiling& tiling, const Packing& packing) {
  const auto make_kernel = [tiling, packing]() -> Kernel {
    return [tiling, pack = packing.make_kernel()](void* const* addresses) {
      const Tensor transformed = allocate_pages(tiling.points() * tiling.outputs * tiling.inputs * sizeof(float));
      transform_weights(tiling, static_cast<const float*>(addresses[0]), transformed.data<float>());
      pack(std::array{transformed.data(), addresses[1]}.data());
    };
  };
  return {"winograd " + packing.form, packing.bytes, make_kernel};
}

}  // namespace

std::optional<Primitive> winograd(const Product& problem) {
  if (!suits(problem)) return {};
  const std::optional<Tiling> tiling = choose_tiling(problem);
  const std::optional<Fused> fused = fuse(problem);
  if (!tiling || !fused) return {};
  const int64_t batch = tiles_per_batch(*tiling);
  const std::optional<Primitive> multiply = onednn::product(point_products(*tiling, batch));
  if (!multiply || multiply->is_reference) return {};
  const size_t scratch_bytes =
      batch * tiling->points() * (tiling->inputs + tiling->outputs) * sizeof(float) + multiply->scratch_bytes;
  if (scratch_bytes > problem.scratch_limit.value_or(scratch_bytes)) return {};
  return Primitive{.tactic = fmt::format("winograd {0}x{0}, {1}", tiling->side, multiply->tactic),
                   .scratch_bytes = scratch_bytes,
                   .packing = transform_then(*tiling, *multiply->packing),
                   .make_kernel = [=] { return Convolution{*tiling, batch, *fused, multiply->make_kernel()}; }};
}

}  // namespace burnish::cpu
