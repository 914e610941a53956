// Chooses among the shapes of kernels/conv_wgmma_sparse.cuh.
#include <fmt/core.h>

#include "cuda/expr_source.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/sparse_filters.h"
#include "cuda/tactics/wgmma_parts.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

constexpr int kRowBytes = 128;

struct Config {
  int pixels, slabs, teams;
  SparseTile tile{};
  int64_t stages = 0, tiles = 0;
  double estimate = 0;

  auto settings() { return std::tie(pixels, slabs, teams); }
  int family() const { return slabs * 2 + teams; }
  std::string name() const { return fmt::format("{}x{} teams{}", pixels, tile.filters(), teams); }
  int stage_bytes() const { return (pixels + tile.rows()) * kRowBytes; }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem) {
    tile = {8 / teams, slabs, problem.main.w.dtype};
    stages = std::min<int64_t>(kMostStages, (gpu.shared_per_block - kBarrierBytes) / stage_bytes());
    tiles = ceil_div(problem.rows(), pixels) * ceil_div(problem.filters(), tile.filters());
    // Each multiplication reads all its pixels from shared memory, which then takes longer than the arithmetic.
    const double multiply = tile.filters() / 64.0 * (pixels + 36) + (teams == 2 ? 90 : 0);
    const double loop = Slicing(problem, tile.filters()).stages * std::max({multiply, stage_bytes() / 56.0, 150.0});
    const double finish = 300 + pixels * slabs * 12.0, waves = ceil_div(tiles, gpu.sm_count);
    const double cycles = teams == 1 ? waves * (loop + finish) : waves * std::max(loop, (loop + finish) / 2) + finish;
    estimate = overlapped_time(gpu, cycles, problem.bytes() - problem.main.w.bytes() * 3 / 8);
    return pixels * slabs <= 256;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const DType factor = problem.main.w.dtype;
    const int64_t stage_channels = kRowBytes / size_of(factor);
    KernelBuilder kernel(target, "conv_wgmma_sparse");
    const auto add = [&](const ConvInput& input, const std::string& suffix) {
      const Operand matrix = sparse_filters(input.w, tile);
      kernel.window("Main" + suffix, input.window)
          .constant("kChannels" + suffix, round_up(input.channels(), stage_channels))
          .tensor_map("w" + suffix + "_map", matrix, matrix_map(matrix, stage_channels, tile.rows()));
    };
    add(problem.main, "");
    if (problem.joined) add(*problem.joined, "2");
    Slicing slicing(problem, tile.filters());
    slicing.row_bytes = kRowBytes;
    slicing.describe_inputs(kernel, problem, pixels);
    kernel.alias("Factor", type_source(factor)).constant("kRowBytes", kRowBytes).declare(slicing.bands.source());
    kernel.constant("kFilters", ceil_div(problem.filters(), tile.filters()) * tile.rows());
    kernel.constant("kTileFilters", tile.rows()).constant("kSharers", 1).flag("kConstantFilters", true);
    kernel.constant("kStages", stages).constant("kSlabs", slabs).constant("kTeams", teams);
    kernel.declare(wgmma_source("wgmma", pixels, factor, problem.main.x.dtype, WgmmaForm::sparse_registers_by_shared));
    return kernel.epilogue(problem.epilogue)
        .finish({.grid = {std::min<int64_t>(tiles, target.gpu.sm_count), 1, 1},
                 .threads = 384,
                 .shared_bytes = stages * stage_bytes() + kBarrierBytes});
  }
};

}  // namespace

Candidates conv_wgmma_sparse(const Target& target, const ConvProblem& problem) {
  const auto suits = [](const ConvInput& input) { return input.is_sparse && suits_im2col(input); };
  if (!suits(problem.main) || (problem.joined && !suits(*problem.joined)) || !suits_wgmma(target, problem) ||
      problem.pool)
    return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  for (const int pixels : {8, 16, 32, 48, 64, 96, 128, 192, 256})
    for (const int slabs : {1, 2})
      for (const int teams : {1, 2})
        if (Config config{pixels, slabs, teams}; config.derive(target.gpu, problem)) configs.push_back(config);
  return shortlist(target, problem, std::move(configs), 7, 2);
}

}  // namespace burnish::cuda
