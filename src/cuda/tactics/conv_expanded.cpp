// Chooses among the shapes of kernels/conv_expanded.cuh.
#include <fmt/core.h>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// What does not depend on the configuration.
struct Geometry {
  Window window;
  int64_t images, filters, steps, bytes;
  /// Instructions for each result.
  double expand_cost, depthwise_cost;
};

struct Config {
  int filter_tiles, groups, warps;
  /// A thread's tile, and a block's.
  int vector, height, width, block_height = 0, block_width = 0;
  int pixel_tiles = 0, resident_blocks = 0;
  int64_t blocks = 0, shared_bytes = 0;
  double estimate = 0;

  int block_filters() const { return filter_tiles * groups * 16; }

  auto settings() { return std::tie(filter_tiles, groups, warps, vector, height, width, block_height, block_width); }
  int family() const { return (block_filters() * 16 + vector) * 16 + warps; }
  std::string name() const {
    return fmt::format("{}x{} m{} g{} w{} t{}x{}x{}", block_height, block_width, filter_tiles, groups, warps, height,
                       width, vector);
  }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const Geometry& g) {
    const WindowAxis &h = g.window.h, &w = g.window.w;
    const int64_t pixels = h.span(block_height) * w.span(block_width), taps = g.window.taps();
    pixel_tiles = std::min(ceil_div(pixels, 8 * warps), g.steps <= 2 || pixels <= 16 * warps ? int64_t{2} : 1);
    const int64_t passes = ceil_div(pixels, 8 * pixel_tiles * warps);
    const int64_t registers = 32 + taps * vector / 2 +
                              std::max(filter_tiles * (groups * (8 * g.steps + 2) + 8) +
                                           (passes > 1 ? 2 : 1) * pixel_tiles * (4 * g.steps + 1),
                                       vector * (taps / 2 + height * width + w.span(width)));
    shared_bytes = round_up(pixels, 8 * pixel_tiles) * (block_filters() * 2 + 16);
    resident_blocks =
        std::min<int64_t>(512 / round_up(registers + 8, 8) * 4 / warps, gpu.shared_per_sm / (shared_bytes + 2048));
    if (registers > 200 || resident_blocks < 2) return false;
    blocks =
        g.images * ceil_div(h.out, block_height) * ceil_div(w.out, block_width) * ceil_div(g.filters, block_filters());

    // A warp's instructions in each phase.
    const double expanding =
        passes * pixel_tiles * (22 + 3 * g.steps + groups * (4 + filter_tiles * (8 * g.steps + 4 * g.expand_cost + 2)));
    const double turns = ceil_div(block_height / height * (block_width / width) * block_filters() / vector, warps * 32);
    const double loads = h.span(height) * w.span(width);
    const double filtering =
        turns * (25 + loads * (vector * 1.5 + 1) + height * width * (vector * (taps + g.depthwise_cost) + 3));
    const double setup = 70 + taps * (vector + 2) + groups * filter_tiles * g.steps * 16;
    const double per_sm = ceil_div(blocks, gpu.sm_count), work = (expanding + filtering) * warps / 4;
    const double alone = 500 + 250.0 * passes + std::max(work * 1.2, 2.2 * (expanding + filtering));
    const double cycles =
        std::max(per_sm * (work + setup * warps / 4) * 1.25, ceil_div(per_sm, resident_blocks) * (alone + 800) - 800);
    estimate = overlapped_time(gpu, cycles, g.bytes);
    return true;
  }

  Launch launch(const Target& target, const ExpandedProblem& problem) const {
    const ConvProblem &expand = problem.expand, &depthwise = problem.depthwise;
    const int64_t pieces = expand.main.channels() / 8;
    Sizes offsets;
    for (int i = 0; i < ceil_div(pieces, 4) * 8; ++i) {
      const int piece = i / 8 * 4 + i % 4;
      offsets.push_back(piece < pieces ? piece * 16 + i / 4 % 2 * 8 : -1);
    }
    KernelBuilder kernel(target, "conv_expanded");
    kernel.window("Main", depthwise.main.window)
        .input("x", expand.main.x)
        .input("w", depthwise_filters(depthwise.main.w));
    kernel.input("expand_w", filter_fragments(expand.main.w, 8, round_up(expand.filters(), block_filters()),
                                              filter_tiles, offsets));
    kernel.constant("kFilters", expand.filters())
        .constant("kFilterTiles", filter_tiles)
        .constant("kFilterGroups", groups);
    kernel.constant("kPixelTiles", pixel_tiles)
        .constant("kBlockHeight", block_height)
        .constant("kBlockWidth", block_width);
    kernel.constant("kVector", vector).constant("kTileHeight", height).constant("kTileWidth", width);
    return kernel.inner_epilogue("expand", expand.epilogue)
        .epilogue(depthwise.epilogue)
        .finish({{blocks, 1, 1}, warps * 32, std::min(resident_blocks, 8), shared_bytes});
  }
};

void add_blocks(const GpuSpec& gpu, const Geometry& geometry, Config config, std::vector<Config>& configs) {
  const Window& window = geometry.window;
  std::optional<Config> best;
  for (const int down : even_tiles(ceil_div(window.h.out, config.height), 28 / config.height))
    for (const int across : even_tiles(ceil_div(window.w.out, config.width), 32 / config.width)) {
      config.block_height = down * config.height, config.block_width = across * config.width;
      if (config.derive(gpu, geometry) && (!best || config.estimate < best->estimate)) best = config;
    }
  if (best) configs.push_back(*best);
}

}  // namespace

Candidates conv_expanded(const Target& target, const ExpandedProblem& problem) {
  const ConvProblem &expand = problem.expand, &depthwise = problem.depthwise;
  const Geometry geometry{depthwise.main.window,
                          depthwise.images(),
                          expand.filters(),
                          ceil_div(expand.main.channels(), 32),
                          expand.main.x.bytes() + depthwise.epilogue.y.bytes(),
                          instruction_count(expand.epilogue.expr),
                          instruction_count(depthwise.epilogue.expr)};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, geometry); });
  std::vector<Config> configs;
  for (const auto& [filter_tiles, groups] : {std::pair{1, 1}, {2, 1}, {1, 3}, {2, 2}, {2, 3}})
    for (const int warps : {4, 6, 8})
      for (const int vector : {2, 4})
        for (const auto& [height, width] :
             {std::pair{1, 1}, {1, 2}, {2, 2}, {1, 4}, {2, 4}, {4, 4}, {1, 7}, {2, 7}, {4, 7}}) {
          const Config config{filter_tiles, groups, warps, vector, height, width};
          if (warps * 32 % (config.block_filters() / vector) == 0) add_blocks(target.gpu, geometry, config, configs);
        }
  return shortlist(target, problem, std::move(configs), 12, 1);
}

}  // namespace burnish::cuda
