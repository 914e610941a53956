// Chooses among the shapes of kernels/attention_split.cuh.
#include <fmt/core.h>

#include "cuda/tactics/attention_parts.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

struct Config {
  int query_tiles, keys;
  int64_t warps = 0, blocks = 0, shared_bytes = 0;
  double estimate = 0;

  auto settings() { return std::tie(query_tiles, keys); }
  int family() const { return query_tiles; }
  std::string name() const { return fmt::format("m{} k{}", query_tiles, keys); }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const AttentionProblem& a) {
    const int64_t queries = 16 * query_tiles, depth = padded_columns(a.q), width = padded_columns(a.v);
    const int64_t stage_bytes = 2 * keys * (depth + width + 16);
    warps = ceil_div(rows_of(a.k), keys);
    blocks = a.y.count() / rows_of(a.y) / a.y.shape.back() * ceil_div(rows_of(a.q), queries);
    shared_bytes = 2 * queries * (std::max(depth, width) + 8) + warps * stage_bytes;
    const int64_t registers = 48 + query_tiles * (2 * keys + width) / 2;
    const double loads = warps * stage_bytes / 40.0, warp = 250 + query_tiles * keys * (depth + width) / 8.0;
    estimate = overlapped_time(gpu, 900 + ceil_div(blocks, gpu.sm_count) * (loads + warp * ceil_div(warps, 4)), 0);
    return warps >= 2 && warps <= 16 && registers <= std::min<int64_t>(240, 2048 / round_up(warps, 4)) &&
           blocks <= 4 * gpu.sm_count && 4 * queries * (width + 8) <= stage_bytes &&
           shared_bytes <= gpu.shared_per_block;
  }

  Launch launch(const Target& target, const AttentionProblem& a) const {
    KernelBuilder kernel(target, "attention_split");
    describe_attention_inputs(kernel, a);
    describe_attention(kernel, a, {.query_tiles = query_tiles, .keys = keys, .stages = warps});
    return kernel.finish({{blocks, 1, 1}, static_cast<int>(32 * warps), 1, shared_bytes});
  }
};

}  // namespace

Candidates attention_split(const Target& target, const AttentionProblem& problem) {
  if (problem.q.varies(-2) || problem.k.varies(-2)) return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  for (const int query_tiles : {1, 2})
    for (const int keys : {16, 32, 48, 64})
      if (Config config{query_tiles, keys}; config.derive(target.gpu, problem)) configs.push_back(config);
  return shortlist(target, problem, std::move(configs), 7, 4);
}

}  // namespace burnish::cuda
