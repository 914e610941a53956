// Chooses among the shapes of kernels/conv_stem.cuh.
#include <fmt/core.h>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

struct Config {
  int height, width, filter_tiles, filter_warps, warps;
  int64_t sums = 0, inputs = 0, blocks = 0, shared_bytes = 0;
  int resident_blocks = 0;
  double estimate = 0;

  int block_filters() const { return filter_warps * filter_tiles * 16; }
  int pixel_tiles() const { return filter_tiles == 1 ? 4 : 2; }

  auto settings() { return std::tie(height, width, filter_tiles, filter_warps, warps); }
  int family() const { return (filter_tiles * 8 + filter_warps) * 16 + warps; }
  std::string name() const {
    return fmt::format("{}x{} m{} f{} w{}", height, width, filter_tiles, filter_warps, warps);
  }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem, int64_t bytes) {
    const Window &conv = problem.main.window, pool = problem.pool_or_none();
    const int64_t high = pool.h.span(height), wide = pool.w.span(width), steps = ceil_div(conv.taps(), 4);
    sums = high * wide;
    inputs = conv.h.span(high) * conv.w.span(wide);
    blocks = problem.images() * ceil_div(pool.h.out, height) * ceil_div(pool.w.out, width) *
             ceil_div(problem.filters(), block_filters());
    shared_bytes = ceil_div(inputs, 2) * 16 +
                   (problem.pool ? sums * (block_filters() * size_of(problem.epilogue.y.dtype) + 16) : 0);
    const int64_t registers = 44 + steps * (4 * filter_tiles + 1) + 4 * filter_tiles * pixel_tiles();
    resident_blocks = std::min<int64_t>({65536 / (warps * 32 * round_up(registers, 8)),
                                         static_cast<int64_t>(gpu.shared_per_sm) / (shared_bytes + 1024), 32 / warps});
    if (registers > 250 || resident_blocks == 0 || shared_bytes > gpu.shared_per_block) return false;

    const double pixel_tiles_done = round_up(sums, warps / filter_warps * pixel_tiles() * 8) / 8.0 * filter_warps;
    const double work = pixel_tiles_done * (steps * std::max(2.4, 1.7 * filter_tiles) + 8 + 5 * filter_tiles) +
                        inputs / 4.0 + warps * steps * filter_tiles * 8 +
                        (problem.pool ? height * width * pool.taps() * block_filters() / 50.0 : 0);
    const double alone = 900.0 * ceil_div(inputs, warps * 32 * 8) + 800 + work * 8 / warps;
    const double per_sm = ceil_div(blocks, gpu.sm_count);
    estimate = overlapped_time(gpu, std::max(per_sm * work + 1500, ceil_div(per_sm, resident_blocks) * alone), bytes);
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const int64_t taps = problem.main.window.taps();
    Sizes offsets(round_up(taps, 4), -1);
    for (int64_t tap = 0; tap < taps; ++tap) offsets[tap] = tap * 8;
    KernelBuilder kernel(target, "conv_stem");
    kernel.window("Main", problem.main.window).window("Pool", problem.pool_or_none()).input("x", problem.main.x);
    kernel.input(
        "w", filter_fragments(problem.main.w, 4, round_up(problem.filters(), block_filters()), filter_tiles, offsets));
    kernel.flag("kPools", problem.pool.has_value())
        .constant("kChannels", problem.main.channels())
        .constant("kFilters", problem.filters());
    kernel.constant("kTileHeight", height).constant("kTileWidth", width).constant("kFilterTiles", filter_tiles);
    kernel.constant("kFilterWarps", filter_warps).constant("kPixelTiles", pixel_tiles());
    return kernel.epilogue(problem.epilogue).finish({{blocks, 1, 1}, warps * 32, resident_blocks, shared_bytes});
  }
};

}  // namespace

bool is_stem(const Target& target, const ConvProblem& problem) {
  const ConvInput& input = problem.main;
  const DType factor = input.w.dtype, result = problem.epilogue.y.dtype;
  return input.channels() <= 4 && input.window.taps() > 1 && size_of(factor) == 2 && target.gpu.multiplies(factor) &&
         input.w.is_constant() && input.window.is_planar() && problem.groups == 1 && !problem.joined &&
         problem.has_fixed_filters() &&
         (!problem.pool || result == factor || result == DType::u8 || result == DType::i8) &&
         Config{1, 1, 1, 1, 4}.derive(target.gpu, problem, 0);
}

Candidates conv_stem(const Target& target, const ConvProblem& problem) {
  const Window pool = problem.pool_or_none();
  const int64_t bytes = problem.bytes();
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem, bytes); });
  std::vector<Config> configs;
  for (const int height : even_tiles(pool.h.out, 16))
    for (const int width : even_tiles(pool.w.out, 112))
      for (const int filter_tiles : {1, 2, 4})
        for (const int filter_warps : {1, 2, 4})
          for (const int warps : {4, 8}) {
            Config config{height, width, filter_tiles, filter_warps, warps};
            if (config.block_filters() < 2 * round_up(problem.filters(), 16) &&
                config.derive(target.gpu, problem, bytes))
              configs.push_back(config);
          }
  return shortlist(target, problem, std::move(configs), 12, 2);
}

}  // namespace burnish::cuda
