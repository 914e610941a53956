// Chooses among the shapes of kernels/conv_tiled.cuh.
#include <fmt/core.h>

#include <cmath>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/bands.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

struct Config {
  int rows, filters, row_warps, filter_warps;
  /// Of 16 bytes, in a stage.
  int pieces = 0;
  int stages = 0;
  double estimate = 0;

  int threads() const { return row_warps * filter_warps * 32; }
  int shared_bytes() const { return stages * (rows + filters) * pieces * 16; }
  int resident_blocks(const GpuSpec& gpu) const {
    const int registers = 64 + rows * filters / threads();
    return std::clamp<int>(std::min<int>(65536 / threads() / registers, gpu.shared_per_sm / (shared_bytes() + 1024)), 1,
                           4);
  }
  int64_t blocks(const ConvProblem& problem) const {
    return ceil_div(problem.rows(), rows) * ceil_div(problem.filters(), filters);
  }
  int64_t tile_stages(const ConvProblem& problem) const {
    const auto count = [&](const ConvInput& in, int64_t channels) {
      return ceil_div(in.window.taps() * ceil_div(channels, in.piece()), pieces);
    };
    return count(problem.main, Bands(problem, filters).channels()) +
           (problem.joined ? count(*problem.joined, problem.joined->channels()) : 0);
  }

  auto settings() { return std::tie(rows, filters, row_warps, filter_warps, pieces, stages); }
  int family() const { return rows * 1024 + filters; }
  std::string name() const {
    return fmt::format("{}x{}x{} w{}x{} s{}", rows, filters, pieces, row_warps, filter_warps, stages);
  }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const double per_sm = ceil_div(blocks(problem), gpu.sm_count),
                 together = std::min<double>(per_sm, resident_blocks(gpu));
    const double multiply = rows * filters * pieces * 8.0 / (gpu.arch >= 80 ? 1100 : 450);
    const double reads = (rows * filter_warps + filters * row_warps + rows + filters) * pieces / 7.0;
    const double turn = std::max({multiply, reads, (rows + filters) * pieces / 2.5});
    const double block =
        tile_stages(problem) * std::max(together * turn, 100 + 700.0 / (stages - 1)) + 1200 + rows * filters / 10.0;
    estimate = overlapped_time(gpu, per_sm / together * block, problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const Bands bands(problem, filters);
    KernelBuilder kernel(target, "conv_tiled");
    kernel.window("Main", problem.main.window)
        .input("x", problem.main.x)
        .input("w", filter_matrix(bands.weights(problem.main.w), problem.main.piece()));
    if (const auto& joined = problem.joined)
      kernel.window("Main2", joined->window)
          .input("x2", joined->x)
          .input("w2", filter_matrix(joined->w, joined->piece()));
    kernel.flag("kJoined", problem.joined.has_value()).size("rows", problem.rows());
    kernel.constant("kFilters", problem.filters()).declare(bands.source());
    kernel.constant("kTileRows", rows).constant("kTileFilters", filters).constant("kRowWarps", row_warps);
    kernel.constant("kFilterWarps", filter_warps).constant("kStagePieces", pieces).constant("kStages", stages);
    return kernel.constant("kTileStages", tile_stages(problem))
        .epilogue(problem.epilogue)
        .finish({{blocks(problem), 1, 1}, threads(), resident_blocks(target.gpu), shared_bytes()});
  }
};

constexpr Config kShapes[] = {{128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2}, {128, 128, 4, 2}, {256, 64, 4, 1},
                              {128, 96, 4, 1},  {128, 64, 4, 1},  {64, 128, 2, 2},  {64, 96, 4, 1},   {64, 64, 2, 2},
                              {256, 32, 4, 1},  {128, 32, 4, 1},  {64, 32, 4, 1},   {32, 64, 2, 2}};

}  // namespace

Candidates conv_tiled(const Target& target, const ConvProblem& problem) {
  if (!problem.suits_tensor_cores(target.gpu) || problem.pool ||
      !has_filter_matrix(problem.main.w, problem.main.piece()) || !Bands::suit(problem))
    return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.predict(target.gpu, problem); });
  std::vector<Config> configs;
  for (Config config : kShapes)
    for (const int pieces : {4, 8}) {
      config.pieces = pieces;
      // Without asynchronous copies, more stages hide nothing.
      config.stages = std::min<int64_t>(config.tile_stages(problem) + 1, target.gpu.features < 80 ? 2
                                                                         : pieces == 4            ? 4
                                                                                                  : 3);
      if (config.shared_bytes() > target.gpu.shared_per_block) continue;
      config.predict(target.gpu, problem);
      configs.push_back(config);
    }
  return shortlist(target, problem, std::move(configs), target.gpu.has_wgmma() ? 4 : 8, 1);
}

}  // namespace burnish::cuda
