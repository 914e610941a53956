// Chooses among the shapes of kernels/conv_wgmma.cuh and conv_wgmma_split.cuh.
#include <fmt/core.h>

#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_parts.h"

namespace burnish::cuda {
namespace {

/// More of the ring than this, for each row, hides no more latency.
constexpr int kUsefulRowBytes = 8 * 128;

/// What the two kernels have in common.
struct Pipeline {
  int rows, filters;
  /// How many blocks share each load of weights.
  int sharers = 1;
  int stages = 0;
  double estimate = 0;

  int stage_bytes(const Slicing& slicing) const { return (rows + filters) * slicing.row_bytes; }
  int64_t tiles(const ConvProblem& problem) const {
    return round_up(ceil_div(problem.rows(), rows), sharers) * ceil_div(problem.filters(), filters);
  }

  double stage_cycles(const Slicing& slicing) const {
    const double load = (rows + 1.0 * filters / sharers) * std::max(96, slicing.row_bytes) / 56;
    return std::max({rows / 64.0 * slicing.stage_cycles() + 0.15 * load, load, 700.0 / std::max(1, stages - 1)});
  }

  void describe(KernelBuilder& kernel, const ConvProblem& problem, const Slicing& slicing, int run) const {
    slicing.describe(kernel, problem, run, sharers);
    slicing.describe_inputs(kernel, problem, rows);
    kernel.flag("kConstantFilters", problem.main.w.is_constant()).constant("kStages", stages);
  }
};

struct Persistent : Pipeline {
  int teams;

  auto settings() { return std::tie(rows, filters, sharers, stages, teams); }
  int family() const { return teams * 2 + sharers; }
  std::string name() const {
    return fmt::format("{}x{} teams{}{}", rows, filters, teams, sharers > 1 ? " paired" : "");
  }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const Slicing slicing(problem, filters);
    const double loop = slicing.stages * stage_cycles(slicing), finish = Results::cycles(rows, filters, teams);
    const double waves = ceil_div(tiles(problem), gpu.sm_count);
    const double cycles = teams == 1 ? waves * (loop + finish) : waves * std::max(loop, (loop + finish) / 2) + finish;
    estimate = overlapped_time(gpu, cycles + (sharers > 1 ? 1000 : 0), problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const Slicing slicing(problem, filters);
    const Results results(problem, filters);
    KernelBuilder kernel(target, "conv_wgmma");
    describe(kernel, problem, slicing, results.run);
    results.describe(kernel, problem,
                     [&](const Operand& operand) { return matrix_map(operand, results.box_columns, 16); });
    return kernel.constant("kTeams", teams)
        .finish({.grid = {std::min<int64_t>(tiles(problem), target.gpu.sm_count / sharers * sharers), 1, 1},
                 .threads = 384,
                 .shared_bytes =
                     round_up(stages * stage_bytes(slicing), 1024) + teams * rows * results.row_bytes + kBarrierBytes,
                 .cluster = sharers});
  }
};

struct Split : Pipeline {
  int groups, cluster;
  /// With two, the next layer's block fits beside this one's.
  int resident_blocks;

  int other_bytes() const { return (cluster > 1 ? rows * filters * 4 : 0) + kBarrierBytes; }
  int64_t share(const Slicing& slicing) const { return ceil_div(slicing.stages, cluster); }

  auto settings() { return std::tie(rows, filters, stages, groups, cluster, resident_blocks); }
  int family() const { return (cluster * 4 + resident_blocks) * 2 + (rows > 64); }
  std::string name() const { return fmt::format("{}x{} g{} c{} s{}", rows, filters, groups, cluster, stages); }

  /// The blocks of a cluster share one group of multiprocessors, which leaves some idle.
  int usable(const GpuSpec& gpu) const { return cluster > 2 ? gpu.sm_count * 10 / 11 : gpu.sm_count; }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem) {
    const Slicing slicing(problem, filters);
    const int units = rows / groups / 64 * filters / 8, registers = 40 + 4 * units + 4 * units / cluster;
    const int64_t room = gpu.shared_per_sm / resident_blocks - 1024 - other_bytes(), blocks = tiles(problem) * cluster;
    stages = std::min<int64_t>({share(slicing), kMostStages, room / stage_bytes(slicing)});

    if (units % cluster != 0 || (cluster - 1) * share(slicing) >= slicing.stages ||
        blocks > resident_blocks * usable(gpu) || stages < std::min<int64_t>(3, share(slicing)) ||
        registers > std::min(240, 512 / (groups + 1) / resident_blocks))
      return false;
    const bool fits_twice = 2 * (stages * stage_bytes(slicing) + other_bytes() + 1024) <= gpu.shared_per_sm;
    if (resident_blocks == 1 && fits_twice && registers <= 512 / (groups + 1) / 2) return false;

    return predict(gpu, problem);
  }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const Slicing slicing(problem, filters);
    const int64_t blocks = tiles(problem) * cluster;
    const double sharing = blocks > gpu.sm_count ? ceil_div(blocks, usable(gpu)) : blocks > usable(gpu) ? 1.3 : 1;
    const double early = resident_blocks == 2 ? stages * filters * slicing.row_bytes / 56.0 : -400;
    const double loop = std::max(share(slicing) * stage_cycles(slicing) - early,
                                 share(slicing) * slicing.steps * rows * filters / 128.0);
    const double finish = (cluster > 1 ? 450 + rows * filters / 7.0 : 0) + rows * filters / (8.0 * cluster);
    estimate = overlapped_time(gpu, sharing * (1.25 * loop + finish), problem.bytes()) + 0.2;
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const Slicing slicing(problem, filters);
    KernelBuilder kernel(target, "conv_wgmma_split");
    describe(kernel, problem, slicing, 2);
    return kernel.constant("kCluster", cluster)
        .epilogue(problem.epilogue)
        .finish({{tiles(problem) * cluster, 1, 1},
                 128 * groups + 32,
                 resident_blocks,
                 stages * stage_bytes(slicing) + other_bytes(),
                 cluster});
  }
};

bool suits(const Target& target, const ConvProblem& problem) {
  return suits_wgmma(target, problem) && !problem.pool && suits_im2col(problem.main) &&
         (!problem.joined || suits_im2col(*problem.joined));
}

}  // namespace

Candidates conv_wgmma(const Target& target, const ConvProblem& problem) {
  if (!suits(target, problem)) return {};
  if (!target.settings.empty())
    return revived<Persistent>(target, problem,
                               [&](Persistent& config) { return config.predict(target.gpu, problem); });
  std::vector<Persistent> configs;
  for (const int filters : Results::tile_filters(problem))
    for (const int teams : {1, 2})
      for (const int group_rows : {64, 128, 256}) {
        Persistent config{{group_rows * 2 / teams, filters}, teams};
        if (config.rows > 256 || group_rows * filters > 128 * 128) continue;
        const Slicing slicing(problem, filters);
        const int64_t room = static_cast<int64_t>(target.gpu.shared_per_block) - 1024 -
                             teams * config.rows * Results(problem, filters).row_bytes;
        config.stages =
            std::min<int64_t>({kMostStages, kUsefulRowBytes / slicing.row_bytes, room / config.stage_bytes(slicing)});
        if (config.stages < 3) continue;
        for (config.sharers = 1; config.sharers <= 2; ++config.sharers) {
          config.predict(target.gpu, problem);
          configs.push_back(config);
        }
      }
  const bool is_small = problem.rows() * problem.filters() < target.gpu.sm_count * 64 * 128;
  return shortlist(target, problem, std::move(configs), is_small ? 3 : 10, 3);
}

Candidates conv_wgmma_split(const Target& target, const ConvProblem& problem) {
  if (!suits(target, problem)) return {};
  if (!target.settings.empty())
    return revived<Split>(target, problem, [&](Split& config) { return config.predict(target.gpu, problem); });
  std::vector<Split> configs;
  for (const int filters : {16, 24, 32, 48, 64, 96, 128, 192, 256})
    for (const auto& [rows, groups] : {std::pair{64, 1}, {128, 2}, {256, 2}})
      for (const int cluster : {1, 2, 3, 4, 6, 8})
        for (const int resident_blocks : {1, 2}) {
          Split config{{rows, filters}, groups, cluster, resident_blocks};
          if (filters < problem.filters() + 32 && config.derive(target.gpu, problem)) configs.push_back(config);
        }
  return shortlist(target, problem, std::move(configs), 10, 2);
}

}  // namespace burnish::cuda
