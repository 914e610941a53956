// Tiles go through in batches small enough to stay in cache. There is one matrix product for each point, which oneDNN
// sees as one 1x1 convolution whose groups are the points and whose pixels are the tiles. Where shapes vary, each
// thread instead takes some of the points, and multiplies them on a ladder.
#include "cpu/winograd.h"

#include <algorithm>
#include <array>

#include "base/indexing.h"
#include "base/message.h"
#include "base/parallel.h"
#include "cpu/ladder.h"
#include "cpu/layout.h"
#include "cpu/onednn.h"
#include "cpu/pages.h"
#include "cpu/threads.h"
#include "cpu/winograd_tiles.h"

namespace burnish::cpu {
namespace {

bool suits(const Product& problem) {
  const Sizes &weights = problem.weights.shape, ones{1, 1};
  return problem.kind == Product::Kind::convolution && problem.types.source == DType::f32 && problem.groups == 1 &&
         problem.strides == ones && problem.dilations == ones && weights[2] == 3 && weights[3] == 3 &&
         weights[0] % kWinogradLanes == 0 && weights[1] % kWinogradLanes == 0;
}

Tiling tiling_of(const Product& problem, int side) {
  const Sizes &input = problem.source.shape, &output = problem.output.shape, &pads = problem.pads_before;
  return {side, input[0], input[1], output[1], input[2], input[3], output[2], output[3], pads[0], pads[1]};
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
    const Tiling tiling = tiling_of(problem, side);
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

/// Where a batch of transformed tiles lies in the scratch memory, in floats.
struct Points {
  int64_t tile_pitch, point_pitch, size;

  static Points by_tile(const Tiling& tiling, int64_t batch, int64_t channels) {
    return {tiling.points() * channels, channels, batch * tiling.points() * channels};
  }
  /// The gap keeps a tile's points out of one another's cache sets.
  static Points by_point(const Tiling& tiling, int64_t batch, int64_t channels) {
    const int64_t pitch = batch * channels + kWinogradLanes;
    return {channels, pitch, tiling.points() * pitch};
  }
};

/// On {inputs, weights, products, scratch}, and the number of tiles.
using Multiply = std::function<void(void* const* addresses, int64_t tiles)>;

struct Convolution {
  Tiling tiling;
  int64_t batch;
  Points in, out;
  Fused fused;
  Multiply multiply;

  size_t bytes() const { return (in.size + out.size) * sizeof(float); }

  void operator()(void* const* addresses) const {
    const auto floats = [&](std::optional<int> index) {
      return index ? static_cast<float*>(addresses[*index]) : nullptr;
    };
    float *inputs = floats(kScratch), *products = inputs + in.size;
    const std::array<void*, 4> arguments{inputs, addresses[kWeights], products, products + out.size};
    const TileEpilogue epilogue{floats(fused.bias), floats(fused.residual), fused.bounds.low, fused.bounds.high};
    for (int64_t first = 0; first < tiling.count(); first += batch) {
      const int64_t count = std::min(batch, tiling.count() - first);
      parallel_ranges(count, 4 * tiling.points() * tiling.inputs, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          transform_input(tiling, first + i, floats(kSource), inputs + i * in.tile_pitch, in.point_pitch);
      });
      multiply(arguments.data(), count);
      parallel_ranges(count, 4 * tiling.points() * tiling.outputs, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          transform_output(tiling, first + i, products + i * out.tile_pitch, out.point_pitch, epilogue,
                           floats(kOutput));
      });
    }
  }
};

/// A `Multiply` for points that lie apart, on a ladder that was made for one thread.
struct MultiplyEachPoint {
  int64_t points;
  /// For each address but the last, the bytes from one point to the next; and those from one worker to the next.
  std::array<size_t, 4> pitches;
  int workers;
  std::shared_ptr<const Ladder> ladder;

  void operator()(void* const* addresses, int64_t tiles) const {
    share_tasks(points, workers, [&](int64_t worker, int64_t point) {
      std::array<void*, 4> moved{};
      for (int i = 0; i < moved.size(); ++i)
        moved[i] = static_cast<char*>(addresses[i]) + (i == kScratch ? worker : point) * pitches[i];
      ladder->run(moved.data(), 0, tiles);
    });
  }
};

Packing for_each_point(const Tiling& tiling, const Packing& packing) {
  const auto make_kernel = [tiling, packing]() -> Kernel {
    return [tiling, bytes = packing.bytes, pack = packing.make_kernel()](void* const* addresses) {
      for (int64_t point = 0; point < tiling.points(); ++point)
        pack(std::array<void*, 2>{static_cast<float*>(addresses[0]) + point * tiling.outputs * tiling.inputs,
                                  static_cast<char*>(addresses[1]) + point * bytes}
                 .data());
    };
  };
  return {"each point " + packing.form, tiling.points() * packing.bytes, make_kernel};
}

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

/// `multiply` describes the products of all the points.
std::optional<Primitive> finish(const Product& problem, const Convolution& convolution, const Primitive& multiply,
                                std::function<Multiply()> make_multiply) {
  const size_t scratch_bytes = convolution.bytes() + multiply.scratch_bytes;
  if (scratch_bytes > problem.scratch_limit.value_or(scratch_bytes)) return {};
  return Primitive{.tactic = fmt::format("winograd {0}x{0}, {1}", convolution.tiling.side, multiply.tactic),
                   .scratch_bytes = scratch_bytes,
                   .packing = transform_then(convolution.tiling, *multiply.packing),
                   .make_kernel = [convolution, make_multiply = std::move(make_multiply)] {
                     Convolution kernel = convolution;
                     kernel.multiply = make_multiply();
                     return kernel;
                   }};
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
  const Convolution convolution{*tiling, batch, Points::by_tile(*tiling, batch, tiling->inputs),
                                Points::by_tile(*tiling, batch, tiling->outputs), *fused};
  // A short last batch also multiplies tiles left from the one before, and ignores the results.
  return finish(problem, convolution, *multiply, [make = multiply->make_kernel]() -> Multiply {
    return [kernel = make()](void* const* addresses, int64_t) { kernel(addresses); };
  });
}

std::optional<Primitive> winograd_by_rows(const Product& problem) {
  const std::optional<Fused> fused = suits(problem) ? fuse(problem) : std::nullopt;
  if (!fused) return {};
  const Tiling tiling = tiling_of(problem, 4);
  const std::shared_ptr<const Ladder> ladder = [&] {
    const TeamScope alone(1, false);
    return Ladder::find({Product::Kind::inner_product, matrix(1, tiling.inputs), matrix(tiling.outputs, tiling.inputs),
                         matrix(1, tiling.outputs)});
  }();
  if (!ladder) return {};
  // Batches that are one rung each, but for the last.
  constexpr int64_t kRung = 64;
  const int64_t batch = std::min(tiling.count(), round_up(tiles_per_batch(tiling), kRung));
  const Points in = Points::by_point(tiling, batch, tiling.inputs),
               out = Points::by_point(tiling, batch, tiling.outputs);

  Primitive multiply = ladder->description();
  const MultiplyEachPoint kernel{
      tiling.points(),
      {in.point_pitch * sizeof(float), multiply.packing->bytes, out.point_pitch * sizeof(float),
       static_cast<size_t>(round_up(multiply.scratch_bytes, kCacheLine))},
      thread_count(),
      ladder};
  multiply.tactic = "rows, " + multiply.tactic;
  multiply.scratch_bytes = kernel.workers * kernel.pitches[kScratch];
  multiply.packing = for_each_point(tiling, *multiply.packing);
  return finish(problem, {tiling, batch, in, out, *fused}, multiply, [kernel]() -> Multiply { return kernel; });
}

}  // namespace burnish::cpu
