// Describes kernels/product_attention.cuh.
#include <fmt/core.h>

#include <numeric>

#include "cuda/expr_source.h"
#include "cuda/tactics/attention_parts.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_parts.h"

namespace burnish::cuda {
namespace {

constexpr int64_t kHead = 64, kFilters = 3 * kHead, kLongest = 128;

int64_t heads_of(const AttendingProblem& problem) { return problem.attention.q.shape[1]; }
int64_t length_of(const AttendingProblem& problem) { return problem.attention.q.shape[2]; }

/// The product's columns at which the first head's queries, keys and values start.
Sizes first_columns(const AttendingProblem& problem) {
  const AttentionProblem& a = problem.attention;
  return {a.q.offset, a.k.offset, a.v.offset};
}

/// The weights, with each head's rows together.
Operand head_filters(const AttendingProblem& problem) {
  const Operand& w = problem.product.main.w;
  const int64_t heads = heads_of(problem), channels = w.shape[1], stride = problem.attention.q.strides[1];
  const Sizes first = first_columns(problem);
  const auto pack = [=] {
    const Tensor to(w.dtype, {heads * kFilters, channels}), from = w.memory->pack();
    for (int64_t i = 0; i < 3 * heads; ++i)
      restride(to, {kHead, channels}, {channels, 1}, i * kHead * channels)
          .copy_from(
              restride(from, {kHead, channels}, w.strides, w.offset + (first[i % 3] + i / 3 * stride) * w.strides[0]));
    return to;
  };
  return packed_operand(w.memory->source,
                        fmt::format("{} heads {} {} {} {}", w.view_name(), stride, first[0], first[1], first[2]),
                        w.dtype, {heads * kFilters, channels}, pack);
}

struct Config {
  /// How many blocks share each load of weights.
  int sharers;
  int64_t stages = 0, ring_bytes = 0, room_bytes = 0, tiles = 0;
  double estimate = 0;

  auto settings() { return std::tie(sharers); }
  int family() const { return 0; }
  std::string name() const { return sharers > 1 ? "paired" : "single"; }

  bool derive(const GpuSpec& gpu, const AttendingProblem& problem) {
    const Slicing slicing(problem.product, kFilters);
    const int64_t length = length_of(problem), stage_bytes = (length + kFilters) * slicing.row_bytes;
    room_bytes = (round_up(length, 64) + 2 * length) * 128;
    stages = std::min<int64_t>(8, (gpu.shared_per_block - room_bytes - kBarrierBytes) / stage_bytes);
    ring_bytes = round_up(stages * stage_bytes, 1024);
    tiles = round_up(problem.product.rows() / length, sharers) * heads_of(problem);
    const double slabs = ceil_div(length, 64), load = (length + 1.0 * kFilters / sharers) * slicing.row_bytes / 56;
    const double loop =
        slicing.stages * std::max(slabs * slicing.stage_cycles() + 0.15 * load, load) + 4 * slabs * length;
    const double finish = slabs * (1200 + 12.0 * length);
    estimate = overlapped_time(gpu, ceil_div(tiles, gpu.sm_count) * std::max(loop, finish) + std::min(loop, finish),
                               problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const AttendingProblem& problem) const {
    ConvProblem product = problem.product;
    product.main.w = head_filters(problem);
    const Slicing slicing(product, kFilters);
    const int64_t length = length_of(problem), shared_bytes = ring_bytes + room_bytes + kBarrierBytes;
    const Sizes first = first_columns(problem);
    KernelBuilder kernel(target, "product_attention");
    slicing.describe(kernel, product, 2, sharers);
    slicing.describe_inputs(kernel, product, length);
    kernel.flag("kConstantFilters", true).constant("kStages", stages).constant("kTeams", 2);
    kernel.constant("kHeadStride", problem.attention.q.strides[1]).inner_epilogue("product", product.epilogue);
    kernel.declare(
        fmt::format("static INLINE int first_column(int part) {{ return part == 0 ? {} : part == 1 ? {} : {}; }}",
                    first[0], first[1], first[2]));

    kernel.declare("struct Attending {");
    kernel.declare(
        fmt::format("static Matrix<{}, {}, 1, 8, Rows<0>> q, k, v;", type_source(product.main.w.dtype), kHead));
    describe_attention(kernel, problem.attention,
                       {.keys = length, .rounds = ceil_div(length, 64), .wgmma = true, .shared_offset = ring_bytes});
    kernel.constant("kThreads", 128).constant("kSharedBytes", shared_bytes).declare("} attention;");
    return kernel.finish({.grid = {std::min<int64_t>(tiles, target.gpu.sm_count / sharers * sharers), 1, 1},
                          .threads = 384,
                          .shared_bytes = shared_bytes,
                          .cluster = sharers});
  }
};

}  // namespace

bool fits_product_attention(const Target& target, const AttendingProblem& problem) {
  const ConvProblem& product = problem.product;
  const Operand &made = product.epilogue.y, &q = problem.attention.q;
  if (q.rank() != 4 || q.varies_from(1) || made.offset != 0) return false;
  const int64_t length = length_of(problem), pitch = MatrixLayout(made, false).pitch();
  const auto is_part = [&](const Operand& x) {
    return x.memory == made.memory && x.shape == Sizes{product.rows() / length, q.shape[1], length, kHead} &&
           x.strides == Sizes{length * pitch, q.strides[1], pitch, 1} && x.strides[1] > 0 &&
           std::gcd(x.offset, x.strides[1]) % 8 == 0 &&
           x.offset + (x.shape[1] - 1) * x.strides[1] + kHead <= product.filters();
  };
  // With fewer tiles, two kernels that each fill the GPU are faster.
  return length % 16 == 0 && length >= 48 && length <= kLongest && product.rows() % length == 0 &&
         2 * q.shape[0] * q.shape[1] >= target.gpu.sm_count && suits_wgmma(target, product) &&
         product.main.w.is_constant() && size_of(made.dtype) == 2 && made.dtype == product.main.w.dtype &&
         product.main.channels() >= 64 && is_part(q) && is_part(problem.attention.k) && is_part(problem.attention.v);
}

Candidates product_attention(const Target& target, const AttendingProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs{{1}, {2}};
  for (Config& config : configs) config.derive(target.gpu, problem);
  return shortlist(target, problem, std::move(configs), 2, 2);
}

}  // namespace burnish::cuda
