// Chooses among the shapes of kernels/conv_resident.cuh.
#include <fmt/core.h>

#include <cmath>

#include "cuda/tactics/filters.h"
#include "cuda/tactics/resident_config.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace resident {
namespace {

/// Neighbouring output pixels must lie in different halves of the banks.
int staged_pitch(int pieces, const WindowAxis& across) {
  const int64_t step = across.size == 1 ? 1 : across.stride;
  for (int pitch = pieces * 16; pitch < pieces * 16 + 128; pitch += 16)
    if (pitch * step % 128 == 64) return pitch;
  return pieces * 16;
}

/// Which bytes of the filter matrix each multiplication takes, in the order that the kernel's warps load them.
Sizes fragment_offsets(const Config& config, const Share& share, int64_t taps) {
  Sizes offsets;
  for (int rank = 0; rank < config.cluster; ++rank)
    for (int warp = 0; warp < config.sum_warps; ++warp)
      for (int step = 0; step < config.rounds * share.steps; ++step)
        for (int i = 0; i < 8; ++i) {
          const int piece = (step * config.sum_warps + warp) * 4 + i % 4, tap = piece / share.pieces;
          const int64_t offset = ((tap * config.cluster + rank) * share.pieces + piece % share.pieces) * 16 + i / 4 * 8;
          offsets.push_back(tap < taps ? offset : -1);
        }
  return offsets;
}

}  // namespace

Geometry::Geometry(const ConvProblem& problem, int block_filters)
    : bands(problem, block_filters), images(problem.images()), filters(problem.filters()) {
  add(problem.main);
  pieces[0] = ceil_div(bands.channels(), problem.main.piece());
  if (problem.joined) add(*problem.joined);
  if (std::ranges::all_of(windows, &Window::is_pointwise)) {
    std::ranges::fill(windows, Window{});
    images = problem.rows();
  }
  for (const Operand& operand : problem.epilogue.operands)
    extra_bytes += operand.is_constant() ? 0 : size_of(operand.dtype);
}

void Geometry::add(const ConvInput& input) {
  const Window& window = windows.emplace_back(input.window);
  pieces.push_back(ceil_div(input.channels(), input.piece()));
  const auto is_unpadded = [](const WindowAxis& a) { return a.before == 0 && a.span(a.out) <= a.in; };
  can_load_directly &=
      window.taps() == 1 && is_unpadded(window.h) && is_unpadded(window.w) && input.channels() % input.piece() == 0;
}

bool Config::derive(const GpuSpec& gpu, const Geometry& geometry) {
  const auto staged = [](const WindowAxis& axis, int64_t outputs) {
    return axis.size == 1 ? outputs : axis.span(outputs);
  };
  int64_t offset = shared_start, passes = 0;
  for (size_t i = 0; i < geometry.windows.size(); ++i) {
    const Window& window = geometry.windows[i];
    Share& share = shares[i];
    if (geometry.pieces[i] % cluster != 0) return false;
    share.pieces = geometry.pieces[i] / cluster;
    const int64_t chunks = ceil_div(window.taps() * share.pieces, 4);
    share.steps = ceil_div(chunks, sum_warps * rounds);
    if (3 * share.steps * sum_warps * rounds > 4 * chunks) return false;
    if (direct) continue;
    const int64_t pixels = tile.images * staged(window.h, tile.height) * staged(window.w, tile.width);
    share.pitch = staged_pitch(share.pieces, window.w);
    share.shared_offset = offset;
    offset += round_up(pixels * share.pitch, 128);
    if (offset > gpu.shared_per_block) return false;
    share.staged_pixels = pixels;
    passes += ceil_div(pixels * std::min(8, share.pieces), warps() * 32);
  }
  const int own_pixels = pixel_warps * pixel_tiles() * 8 / cluster;
  parts_offset = offset;
  shared_bytes = offset + (parts() > 1 ? parts() * own_pixels * (block_filters() + 4) * 4 + 16 : 0);
  const int outputs = ceil_div(own_pixels * block_filters(), warps() * 32);
  registers = 22 + 8 * steps() * filter_tiles + 4 * pixel_tiles() * filter_tiles + pixel_tiles() + passes +
              (direct ? 4 * steps() * pixel_tiles() : 2 * pixel_tiles()) + outputs * (2 + geometry.extra_bytes) / 4;
  return registers <= register_limit() && 2 * (shared_bytes + 2048) <= gpu.shared_per_sm &&
         shared_bytes <= gpu.shared_per_block - 1024;
}

void Config::predict(const GpuSpec& gpu, const Geometry& geometry, int64_t blocks) {
  const double sharing = ceil_div(blocks, gpu.sm_count), loads = 1.0 * rounds * steps() * pixel_tiles() * warps();
  double input_bytes = direct ? loads * 512 : 0;
  for (const Share& share : shares) input_bytes += 16.0 * share.staged_pixels * share.pieces;
  const double outputs = 1.0 * tile.pixels() * block_filters() / cluster;
  const double weight_bytes = 1024.0 * rounds * steps() * filter_tiles * warps();

  const double load = 600 * rounds + (direct ? 0 : 120) + sharing * (input_bytes + outputs * geometry.extra_bytes) / 45;
  const double issue = 2 * loads * filter_tiles * 1.7 * round_up(warps(), 4) / warps();
  const double multiply = std::max({sharing * issue, direct ? 0 : sharing * loads * 4.5, 50.0 * rounds * steps()});
  const double combine =
      parts() == 1 ? 0 : 120 + 8 * parts() + sharing * outputs * parts() * (cluster > 1 ? 0.16 : 0.08);
  const double store = 200 + sharing * outputs / 12;
  // Weights arrive while the layer before runs, unless this layer's own blocks are in the way or they come in rounds.
  const double hidden = sharing > 1 ? 0.2 : 0.55 / rounds;
  const double weights =
      std::max(sharing * weight_bytes / 40,
               geometry.filters * weight_bytes * cluster / block_filters() / gpu.memory_rate * kCyclesPerMicrosecond);
  const double waves = std::ceil(sharing / 2) - 1;
  estimate = (750 + load + multiply + combine + store + (1 - hidden) * weights +
              (cluster > 1 ? 250 + 90 * cluster : 0) + (sharing > 1 ? 900 : 0) + 1800 * waves) /
             kCyclesPerMicrosecond;
}

void Config::describe(KernelBuilder& kernel, const ConvProblem& problem) const {
  const Geometry geometry(problem, block_filters());
  const int64_t filter_blocks = ceil_div(geometry.filters, block_filters());
  for (size_t i = 0; i < geometry.windows.size(); ++i) {
    const ConvInput& input = i ? *problem.joined : problem.main;
    const Share& share = shares[i];
    kernel.alias(i ? "Joined" : "Main",
                 fmt::format("Share<{}, {}, {}, {}, {}>", kernel.window_source(geometry.windows[i]), share.pieces,
                             share.steps, share.pitch, share.shared_offset));
    kernel.input(i ? "x2" : "x", input.x);
    kernel.input(i ? "w2" : "w", filter_fragments(i ? input.w : geometry.bands.weights(input.w), input.piece(),
                                                  filter_blocks * block_filters(), filter_tiles,
                                                  fragment_offsets(*this, share, input.window.taps())));
  }
  kernel.declare(geometry.bands.source())
      .flag("kJoined", problem.joined.has_value())
      .flag("kDirect", direct)
      .constant("kRounds", rounds);
  kernel.constant("kTileImages", tile.images).constant("kTileHeight", tile.height).constant("kTileWidth", tile.width);
  kernel.constant("kFilterTiles", filter_tiles).constant("kPixelTiles", pixel_tiles()).constant("kCluster", cluster);
  kernel.constant("kFilterWarps", filter_warps).constant("kSumWarps", sum_warps).constant("kPixelWarps", pixel_warps);
  kernel.constant("kFilters", geometry.filters).constant("kPartsOffset", parts_offset).size("images", geometry.images);
  kernel.epilogue(problem.epilogue);
}

Launch Config::launch(const Target& target, const ConvProblem& problem) const {
  KernelBuilder kernel(target, "conv_resident");
  describe(kernel, problem);
  return kernel.finish({grid({problem, block_filters()}), warps() * 32, 2, shared_bytes, cluster});
}

namespace {

std::vector<Tile> tiles_for(const Geometry& geometry) {
  constexpr int kMostPixels = 256;
  const Window& window = geometry.windows[0];
  std::vector<Tile> tiles;
  if (window.out_pixels() == 1) {
    for (int pixels = 8; pixels <= std::min<int64_t>(kMostPixels, geometry.images + 7); pixels += pixels < 128 ? 8 : 32)
      tiles.push_back({.images = static_cast<int>(std::min<int64_t>(pixels, geometry.images))});
    return tiles;
  }
  for (const int height : even_tiles(window.h.out, 16))
    for (const int width : even_tiles(window.w.out, kMostPixels / height)) {
      const bool whole = height == window.h.out && width == window.w.out;
      for (const int images : even_tiles(whole ? geometry.images : 1, kMostPixels / (height * width))) {
        const Tile tile{images, height, width};
        if (whole ||
            (width >= std::min<int64_t>(4, window.w.out) && 4 * tile.pixels() >= 3 * round_up(tile.pixels(), 8)))
          tiles.push_back(tile);
      }
    }
  return tiles;
}

/// Adds the ways to share out one block's work among its warps.
void add_splits(const GpuSpec& gpu, const Geometry& geometry, Config config, int64_t blocks,
                std::vector<Config>& configs) {
  for (const int sum_warps : {1, 2, 3, 4, 6, 8})
    for (const int pixel_warps : {1, 2, 4, 8})
      for (const bool direct : {false, true}) {
        config.sum_warps = sum_warps, config.pixel_warps = pixel_warps, config.direct = direct;
        if (config.warps() < 3 || config.warps() > 8 || (direct && !geometry.can_load_directly)) continue;
        if ((pixel_warps - 1) * config.pixel_tiles() * 8 >= config.tile.pixels()) continue;
        // Rounds stream weights that outnumber the registers, which only pays where each weight is used just once.
        const int most_rounds = direct && config.tile.images == geometry.images && pixel_warps == 1 ? 64 : 1;
        for (config.rounds = 1; config.rounds <= most_rounds; ++config.rounds) {
          if (!config.derive(gpu, geometry)) continue;
          config.predict(gpu, geometry, blocks);
          configs.push_back(config);
          break;
        }
      }
}

}  // namespace

bool suits(const GpuSpec& gpu, const ConvProblem& problem) {
  const auto is_plain = [](const ConvInput& input) { return input.w.is_constant() && input.window.is_planar(); };
  return problem.suits_tensor_cores(gpu) && Bands::suit(problem) && !problem.pool && is_plain(problem.main) &&
         (!problem.joined || is_plain(*problem.joined));
}

bool Config::complete(const GpuSpec& gpu, const ConvProblem& problem) {
  const Geometry geometry(problem, block_filters());
  const int64_t blocks = element_count(grid(geometry));
  if (blocks > UINT16_MAX || (direct && !geometry.can_load_directly) || !derive(gpu, geometry)) return false;
  predict(gpu, geometry, blocks);
  return true;
}

std::vector<Config> all_configs(const GpuSpec& gpu, const ConvProblem& problem) {
  std::vector<Config> configs;
  for (const int filter_tiles : {1, 2, 4})
    for (const int filter_warps : {1, 2, 3, 4, 6, 8}) {
      const Geometry geometry(problem, filter_tiles * filter_warps * 16);
      for (const Tile& tile : tiles_for(geometry))
        for (int cluster = 1; cluster <= (gpu.has_dependent_launch() ? 8 : 1); cluster *= 2) {
          const Config config{tile, filter_tiles, filter_warps, 1, 1, cluster, false};
          const auto [across, tiles, image_tiles] = config.grid(geometry);
          const int64_t blocks = across * tiles * image_tiles;
          if (blocks <= 4 * gpu.sm_count && config.block_filters() < geometry.filters + 16 * filter_tiles)
            add_splits(gpu, geometry, config, blocks, configs);
        }
    }
  return configs;
}

}  // namespace resident

Candidates conv_resident(const Target& target, const ConvProblem& problem) {
  if (!resident::suits(target.gpu, problem)) return {};
  if (!target.settings.empty())
    return revived<resident::Config>(target, problem,
                                     [&](resident::Config& config) { return config.complete(target.gpu, problem); });
  return shortlist(target, problem, resident::all_configs(target.gpu, problem), 18, 3);
}

}  // namespace burnish::cuda
