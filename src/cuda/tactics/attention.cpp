// Chooses among the shapes of kernels/attention.cuh.
#include <fmt/core.h>

#include "cuda/tactics/attention_parts.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

/// Of 64 columns each: enough to cover the latency of memory.
constexpr int kKeysInFlight = 208;

struct Config {
  int warps, query_tiles, keys;
  bool wgmma;
  int rounds = 1;
  int stages = 0;
  int64_t blocks = 0, shared_bytes = 0;
  int resident_blocks = 0;
  double estimate = 0;

  auto settings() { return std::tie(warps, query_tiles, keys, wgmma, rounds); }
  int family() const { return ((warps * 4 + query_tiles) * 2 + wgmma) * 2 + (rounds > 1); }
  std::string name() const {
    return fmt::format("w{} m{} k{} r{}{}", warps, query_tiles, keys, rounds, wgmma ? " wgmma" : "");
  }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const AttentionProblem& a) {
    const int64_t queries = rounds * warps * query_tiles * 16, depth = wgmma ? 64 : padded_columns(a.q),
                  width = wgmma ? 64 : padded_columns(a.v);
    const int64_t tiles = ceil_div(rows_of(a.k), keys), heads = a.y.count() / rows_of(a.y) / a.y.shape.back();
    const int64_t registers = 48 + query_tiles * (keys + width) / 2;
    blocks = heads * ceil_div(rows_of(a.q), queries);
    stages = std::max<int64_t>(2, ceil_div(kKeysInFlight * 128, keys * (depth + width)));
    if (!a.k.varies(-2)) stages = std::min<int64_t>(tiles, stages);
    if (rounds > 1 && (a.k.varies(-2) || stages < tiles || depth != width)) return false;
    const int padding = wgmma ? 0 : 8;
    shared_bytes = 2 * (queries * (std::max(depth, width) + padding) + stages * keys * (depth + width + 2 * padding));
    resident_blocks =
        std::min<int64_t>(512 / round_up(registers, 8) * 4 / warps, gpu.shared_per_sm / (shared_bytes + 1024));
    if (registers > 240 || resident_blocks == 0 || shared_bytes > gpu.shared_per_block) return false;

    // The cycles that a warp needs from its scheduler, which covers the waits only if it has a few warps.
    const double multiply = keys * (depth + width) * (wgmma ? 0.02 : query_tiles / 20.0 + 1 / 32.0);
    const double warp =
        tiles * (multiply + query_tiles * keys * 3.5 + 60) + 150 * query_tiles + tiles * keys * 6.0 / warps;
    const double busy =
        round_up(ceil_div(rows_of(a.q), query_tiles * 16), wgmma ? 4 : 1) * heads / (4.0 * gpu.sm_count);
    const double loads = tiles * keys * (depth + width) / 16.0, per_sm = ceil_div(blocks, gpu.sm_count);
    const double alone =
        900 + 200.0 * tiles + loads * std::max(1.0, 2.0 / warps) + rounds * warp * (1 + ceil_div(warps, 4));
    estimate =
        overlapped_time(gpu, std::max({busy * warp * 1.3, per_sm * loads, ceil_div(per_sm, resident_blocks) * alone}),
                        a.q.bytes() + a.k.bytes() + a.v.bytes() + a.y.bytes());
    return true;
  }

  Launch launch(const Target& target, const AttentionProblem& a) const {
    KernelBuilder kernel(target, "attention");
    describe_attention_inputs(kernel, a);
    describe_attention(kernel, a, {query_tiles, keys, rounds, stages, wgmma});
    return kernel.finish({{blocks, 1, 1}, warps * 32, std::min(resident_blocks, 16), shared_bytes});
  }
};

}  // namespace

void describe_attention_inputs(KernelBuilder& kernel, const AttentionProblem& a) {
  kernel.input("q", a.q).input("k", a.k).input("v", a.v);
  for (const auto& [name, matrix] : {std::pair{"kQueryStride", &a.q}, {"kKeyStride", &a.k}, {"kValueStride", &a.v}}) {
    const int64_t stride = matrix->strides[matrix->rank() - 2];
    kernel.size(name, stride, matrix->stride_varies(stride));
  }
}

void describe_attention(KernelBuilder& kernel, const AttentionProblem& problem, const AttentionTiles& tiles) {
  const auto& [op, q, k, v, mask, y] = problem;
  kernel.output("y", y).flag("kMasked", mask.has_value());
  if (mask) kernel.input("mask", *mask);
  kernel.declare(fmt::format("static constexpr float kScale = {:a};", op.scale))
      .flag("kZerosEmptyRows", op.zeros_empty_rows);
  kernel.size("kQueries", rows_of(q), q.varies(-2)).size("kKeys", rows_of(k), k.varies(-2));
  kernel.constant("kQueryTiles", tiles.query_tiles).constant("kTileKeys", tiles.keys).constant("kRounds", tiles.rounds);
  kernel.constant("kStages", tiles.stages).constant("kSharedOffset", tiles.shared_offset.value_or(0));
  kernel.flag("kWgmma", tiles.wgmma).flag("kIsEpilogue", tiles.shared_offset.has_value());
  if (tiles.wgmma)
    kernel.declare(wgmma_source("score", tiles.keys, q.dtype, q.dtype))
        .declare(wgmma_source("weigh", 64, q.dtype, q.dtype, WgmmaForm::registers_by_transposed));
}

bool fits_one_kernel(const Target& target, const AttentionProblem& problem) {
  // Less than one multiplication's worth gains nothing from tensor cores, and would lose digits to them.
  const bool is_tiny = problem.q.shape.back() < 16 && rows_of(problem.k) < 16 && !problem.k.varies(-2);
  return !is_tiny && !problem.q.varies(-1) && !problem.v.varies(-1) &&
         Config{1, 1, 16, false}.derive(target.gpu, problem);
}

Candidates attention(const Target& target, const AttentionProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  const auto add = [&](Config config) {
    if (config.derive(target.gpu, problem)) configs.push_back(config);
  };
  const bool has_wgmma = target.gpu.has_wgmma() && problem.q.shape.back() <= 64 && problem.v.shape.back() <= 64;
  for (const int key_tiles : even_tiles(ceil_div(rows_of(problem.k), 16), 16)) {
    for (const int query_tiles : {1, 2})
      for (const int warps : even_tiles(ceil_div(rows_of(problem.q), 16 * query_tiles), 8))
        add({warps, query_tiles, key_tiles * 16, false});
    for (const int groups : even_tiles(ceil_div(rows_of(problem.q), 64), has_wgmma ? 4 : 0))
      for (int rounds = 1; rounds <= 4 && 64 * groups * (rounds - 1) < rows_of(problem.q); rounds *= 2)
        add({4 * groups, 1, key_tiles * 16, true, rounds});
  }
  return shortlist(target, problem, std::move(configs), 20, 4);
}

}  // namespace burnish::cuda
