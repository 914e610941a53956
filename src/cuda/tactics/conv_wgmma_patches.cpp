// Chooses among the shapes of kernels/conv_wgmma_patches.cuh.
#include <fmt/core.h>

#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_parts.h"

namespace burnish::cuda {
namespace {

constexpr int kSide = 8;

struct Config {
  int patches, filters, teams;
  int stages = 0;
  int64_t blocks = 0, shared_bytes = 0;
  double estimate = 0;

  auto settings() { return std::tie(patches, filters, teams); }
  int family() const { return filters; }
  std::string name() const { return fmt::format("{}x{} teams{}", patches, filters, teams); }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem) {
    const Window& window = problem.main.window;
    const Slicing slicing(problem, filters);
    const int64_t halo = window.h.span(kSide) * window.w.span(kSide),
                  filter_tiles = ceil_div(problem.filters(), filters);
    const int64_t stage_bytes = patches * round_up(halo * slicing.row_bytes, 1024);
    const int64_t other_bytes = round_up(slicing.stages * filters * slicing.row_bytes, 1024) +
                                teams * patches * 64 * Results(problem, filters).row_bytes + kBarrierBytes;
    stages = std::min<int64_t>((static_cast<int64_t>(gpu.shared_per_block) - other_bytes) / stage_bytes,
                               3 + slicing.tap_stages);
    if (stages < 2 || stages > kMostStages || filter_tiles > gpu.sm_count) return false;
    shared_bytes = stages * stage_bytes + other_bytes;

    const int64_t all_patches = problem.images() * ceil_div(window.h.out, kSide) * ceil_div(window.w.out, kSide);
    const int64_t tiles = ceil_div(all_patches, patches) * filter_tiles;
    blocks = std::min(tiles, gpu.sm_count / filter_tiles * filter_tiles);
    const double multiply = slicing.stages * patches * slicing.stage_cycles();
    const double loop =
        std::max({multiply, slicing.tap_stages * patches * halo * 2.3, slicing.tap_stages * 1200.0 / (stages - 1)});
    const double finish = Results::cycles(patches * 64, filters, teams), waves = ceil_div(tiles, blocks);
    const double cycles = teams == 1 ? waves * (loop + finish) : waves * std::max(loop, (loop + finish) / 2) + finish;
    estimate = overlapped_time(gpu, cycles + slicing.stages * filters * slicing.row_bytes / 60.0, problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const WindowAxis &h = problem.main.window.h, &w = problem.main.window.w;
    const Slicing slicing(problem, filters);
    const Results results(problem, filters);
    const int64_t channels = slicing.row_bytes / size_of(problem.main.x.dtype);
    TensorMap map = image_map(problem.main.x, h.in, w.in, {channels, w.span(kSide), h.span(kSide), 1});
    map.rounds_to_tf32 = problem.tf32;
    KernelBuilder kernel(target, "conv_wgmma_patches");
    slicing.describe(kernel, problem, results.run, 1);
    kernel.tensor_map("x_map", problem.main.x, std::move(map)).size("images", problem.images());
    kernel.constant("kStages", stages).constant("kTileStages", slicing.tap_stages);
    kernel.constant("kTileRows", patches * 64)
        .constant("kTeams", teams)
        .window("Pool", problem.pool.value_or(Window{}));
    results.describe(kernel, problem, [&](const Operand& operand) {
      return image_map(operand, h.out, w.out, {results.box_columns, kSide, 2, 1});
    });
    return kernel.finish({.grid = {blocks, 1, 1}, .threads = 384, .shared_bytes = shared_bytes});
  }
};

bool suits(const Target& target, const ConvProblem& problem) {
  const Window& window = problem.main.window;
  const auto fits = [](const WindowAxis& a) { return a.stride == 1 && a.span(kSide) <= 3 * kSide; };
  const auto halves = [](const WindowAxis& a) {
    return a.size == 2 && a.stride == 2 && a.dilation == 1 && a.before == 0 && a.after <= 1;
  };
  const DType y = problem.epilogue.y.dtype;
  return suits_wgmma(target, problem) && !problem.joined && problem.main.w.is_constant() &&
         problem.main.x.count() > 0 && window.is_planar() && window.taps() > 1 && window.taps() <= 81 &&
         fits(window.h) && fits(window.w) &&
         (!problem.pool || (halves(problem.pool->h) && halves(problem.pool->w) &&
                            (size_of(y) == 2 || y == DType::u8 || y == DType::i8)));
}

}  // namespace

Candidates conv_wgmma_patches(const Target& target, const ConvProblem& problem) {
  if (!suits(target, problem)) return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  for (const int filters : Results::tile_filters(problem))
    for (const auto& [patches, teams] : {std::pair{1, 2}, {2, 2}, {4, 2}, {2, 1}}) {
      Config config{patches, filters, teams};
      if (patches * teams * filters <= 512 && config.derive(target.gpu, problem)) configs.push_back(config);
    }
  return shortlist(target, problem, std::move(configs), 4, 3);
}

bool fits_patches(const Target& target, const ConvProblem& problem) {
  return suits(target, problem) && Config{1, Results::tile_filters(problem).front(), 2}.derive(target.gpu, problem);
}

}  // namespace burnish::cuda
