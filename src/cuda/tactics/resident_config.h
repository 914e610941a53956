// A shape of kernels/conv_resident.cuh.
#pragma once

#include <fmt/core.h>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/bands.h"

namespace burnish::cuda::resident {

struct Tile {
  int images = 1, height = 1, width = 1;

  int pixels() const { return images * height * width; }
};

/// What depends on nothing in the configuration but a block's filters. Pointwise problems are seen as images of one
/// pixel.
struct Geometry {
  Bands bands;
  std::vector<Window> windows;
  /// Of 16 bytes, for each input.
  Sizes pieces;
  int64_t images, filters, extra_bytes = 0;
  bool can_load_directly = true;

  Geometry(const ConvProblem& problem, int block_filters);

  void add(const ConvInput& input);
  std::array<int64_t, 2> tile_grid(const Tile& tile) const {
    return {ceil_div(windows[0].h.out, tile.height) * ceil_div(windows[0].w.out, tile.width),
            ceil_div(images, tile.images)};
  }
};

/// One input's part of a block's work.
struct Share {
  int pieces = 0, steps = 0, pitch = 0, staged_pixels = 0, shared_offset = 0;
};

struct Config {
  Tile tile;
  int filter_tiles, filter_warps, sum_warps, pixel_warps, cluster;
  bool direct;
  int rounds = 1;
  /// Where its part of shared memory starts.
  int shared_start = 0;
  std::array<Share, 2> shares{};
  int parts_offset = 0, shared_bytes = 0, registers = 0;
  double estimate = 0;

  int warps() const { return filter_warps * sum_warps * pixel_warps; }
  int block_filters() const { return filter_warps * filter_tiles * 16; }
  int pixel_tiles() const { return ceil_div(tile.pixels(), 8 * pixel_warps); }
  int parts() const { return sum_warps * cluster; }
  int steps() const { return shares[0].steps + shares[1].steps; }
  std::array<int64_t, 3> grid(const Geometry& geometry) const {
    const auto [tiles, image_tiles] = geometry.tile_grid(tile);
    return {ceil_div(geometry.filters, block_filters()) * cluster, tiles, image_tiles};
  }
  /// Registers are capped so that the next layer's block fits beside this one's.
  int register_limit() const { return warps() > 4 ? 128 : 255; }

  auto settings() {
    return std::tie(tile.images, tile.height, tile.width, filter_tiles, filter_warps, sum_warps, pixel_warps, cluster,
                    direct, rounds);
  }
  int family() const { return ((std::min(cluster, 4) * 2 + direct) * 8 + filter_tiles) * 2 + (warps() > 4); }
  std::string name() const {
    return fmt::format("{}x{}x{} m{} f{} s{} p{} c{}{}", tile.images, tile.height, tile.width, filter_tiles,
                       filter_warps, sum_warps, pixel_warps, cluster, direct ? fmt::format(" direct{}", rounds) : "");
  }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const Geometry& geometry);
  void predict(const GpuSpec& gpu, const Geometry& geometry, int64_t blocks);
  /// Does both, for a problem of any size.
  bool complete(const GpuSpec& gpu, const ConvProblem& problem);
  /// Adds all but the shape of the launch.
  void describe(KernelBuilder& kernel, const ConvProblem& problem) const;
  Launch launch(const Target& target, const ConvProblem& problem) const;
};

bool suits(const GpuSpec& gpu, const ConvProblem& problem);
/// Those that fit, and have few enough blocks to be worth timing.
std::vector<Config> all_configs(const GpuSpec& gpu, const ConvProblem& problem);

}  // namespace burnish::cuda::resident
