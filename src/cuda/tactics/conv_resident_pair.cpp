// Chooses among the shapes of kernels/conv_resident_pair.cuh.
#include <fmt/core.h>

#include "cuda/tactics/resident_config.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

using resident::Geometry;

/// A block leaves this many of the multiprocessor's registers to the layers before and after it.
constexpr int kMostRegisters = 52 << 10;

struct Config {
  resident::Config first, second;
  double estimate = 0;

  auto settings() {
    return std::tie(first.tile.images, first.filter_tiles, first.filter_warps, first.sum_warps, first.pixel_warps,
                    second.filter_tiles, second.filter_warps, second.sum_warps, second.pixel_warps, second.cluster);
  }
  int family() const { return first.tile.images * 16 + second.cluster; }
  std::string name() const { return first.name() + ", " + second.name(); }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ChainProblem& problem) {
    const Geometry from(problem.first, first.block_filters()), to(problem.second, second.block_filters());
    second.tile = first.tile, first.cluster = 1;
    if (!first.derive(gpu, from)) return false;
    second.shared_start = round_up(first.shared_bytes, 128);
    const int64_t blocks = element_count(second.grid(to));
    if (!second.derive(gpu, to) || blocks > 2 * gpu.sm_count ||
        first.registers + second.registers - 16 > std::min(240, kMostRegisters / (32 * first.warps())))
      return false;
    first.predict(gpu, from, blocks);
    second.predict(gpu, to, blocks);
    constexpr double kSavedCycles = 1700;  // a launch, and a trip through the cache
    estimate = first.estimate + second.estimate - kSavedCycles / kCyclesPerMicrosecond;
    return true;
  }

  Launch launch(const Target& target, const ChainProblem& problem) const {
    KernelBuilder kernel(target, "conv_resident_pair");
    const auto add = [&](std::string_view name, const resident::Config& config, const ConvProblem& part) {
      kernel.declare(fmt::format("struct {}_type {{", name));
      config.describe(kernel, part);
      kernel.constant("kThreads", 32 * config.warps()).constant("kSharedBytes", config.shared_bytes);
      kernel.declare(fmt::format("}} {};", name));
    };
    add("first", first, problem.first);
    add("second", second, problem.second);
    return kernel.flag("kKeepsFirst", problem.keeps_first)
        .finish({second.grid({problem.second, second.block_filters()}), 32 * first.warps(), 1, second.shared_bytes,
                 second.cluster});
  }
};

/// The ways for that many warps to share a block's pixels and `filters`.
std::vector<resident::Config> splits(int warps, int pixels, int64_t filters, int cluster) {
  std::vector<resident::Config> configs;
  for (const int filter_tiles : {1, 2, 4})
    for (const int pixel_warps : {1, 2}) {
      const int64_t filter_warps = ceil_div(filters, 16 * filter_tiles);
      if (warps % (filter_warps * pixel_warps) == 0 && pixels % (8 * pixel_warps) == 0)
        configs.push_back({{pixels},
                           filter_tiles,
                           static_cast<int>(filter_warps),
                           static_cast<int>(warps / filter_warps / pixel_warps),
                           pixel_warps,
                           cluster,
                           false});
    }
  return configs;
}

/// Calls `use` on each configuration that fits, until it gives true.
template <class Use>
bool any_config(const GpuSpec& gpu, const ChainProblem& problem, const Use& use) {
  const int64_t filters = problem.first.filters();
  for (int cluster = gpu.has_dependent_launch() ? 8 : 1; cluster > 0; cluster /= 2)
    for (const int pixels : {8, 16, 24, 32, 48, 64}) {
      if (filters % (16 * cluster) != 0 || pixels >= problem.first.rows() + 8 ||
          ceil_div(problem.first.rows(), pixels) * cluster > 2 * gpu.sm_count ||
          (problem.first.depth() + problem.second.filters()) * filters / cluster > kMostRegisters * 4)
        continue;
      for (const int warps : {8, 4, 6})
        for (const resident::Config& first : splits(warps, pixels, filters / cluster, 1))
          for (const resident::Config& second : splits(warps, pixels, problem.second.filters(), cluster))
            if (Config config{first, second};
                first.block_filters() * cluster == filters && config.derive(gpu, problem) && use(config))
              return true;
    }
  return false;
}

}  // namespace

bool fits_resident_pair(const Target& target, const ChainProblem& problem) {
  return problem.is_plain(target.gpu) && (!problem.first.joined || problem.first.joined->window.is_pointwise()) &&
         any_config(target.gpu, problem, [](const Config&) { return true; });
}

Candidates conv_resident_pair(const Target& target, const ChainProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  any_config(target.gpu, problem, [&](const Config& config) { return configs.push_back(config), false; });
  return shortlist(target, problem, std::move(configs), 12, 3);
}

}  // namespace burnish::cuda
