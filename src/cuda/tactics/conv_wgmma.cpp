// Chooses among the shapes of kernels/conv_wgmma.cuh and conv_wgmma_split.cuh.
#include <fmt/core.h>

#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

constexpr int kBarrierBytes = 512, kMostStages = 16;
/// More of the ring than this hides no more latency.
constexpr int kUsefulRowBytes = 8 * 128;

/// Whether the copy engine can move the operand's rows.
bool is_mappable(const Operand& operand) {
  return size_of(operand.dtype) <= 4 && !operand.is_callers() &&
         MatrixLayout(operand, false).is_vector_rows(operand.dtype);
}

/// Whether results go out through shared memory. Unless they are of 16 bits, the filters have to be dealt to suit.
bool stages_output(const ConvProblem& problem) {
  const Operand& y = problem.epilogue.y;
  return is_mappable(y) && (size_of(y.dtype) == 2 || problem.main.w.is_constant());
}

/// The first operand of the epilogue that can come through the output's staging buffer, or -1.
int staged_operand(const ConvProblem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const auto found = std::ranges::find_if(epilogue.operands, [&](const Operand& operand) {
    const bool is_one_row = problem.rows() == 1 && operand.is_constant();
    return size_of(operand.dtype) == size_of(epilogue.y.dtype) && is_mappable(operand) && !is_one_row;
  });
  return found == epilogue.operands.end() || !stages_output(problem) ? -1 : found - epilogue.operands.begin();
}

TensorMap matrix_map(const Operand& operand, int64_t box_columns, int64_t box_rows) {
  const MatrixLayout layout(operand, false);
  const size_t element = size_of(operand.dtype);
  return {.element_bytes = element,
          .shape = {layout.columns, layout.rows},
          .strides = {static_cast<int64_t>(element) * layout.pitch()},
          .box = {box_columns, box_rows}};
}

/// The upper corner of the box of window origins, relative to the input's last pixel.
int64_t upper_corner(const WindowAxis& a) { return (a.out - 1) * a.stride - a.before - (a.in - 1); }

TensorMap window_map(const ConvInput& input, int64_t images, int64_t box_columns, int64_t box_rows) {
  const WindowAxis &h = input.window.h, &w = input.window.w;
  const int64_t pitch = size_of(input.x.dtype) * MatrixLayout(input.x, false).pitch();
  return {.element_bytes = size_of(input.x.dtype),
          .shape = {input.channels(), w.in, h.in, images},
          .strides = {pitch, pitch * w.in, pitch * w.in * h.in},
          .box = {box_columns, box_rows},
          .lower = {-w.before, -h.before},
          .upper = {upper_corner(w), upper_corner(h)},
          .steps = {1, w.stride, h.stride, 1}};
}

bool suits(const ConvInput& input) {
  const auto fits = [](const WindowAxis& a) {
    return a.stride <= 8 && a.before < 128 && std::abs(upper_corner(a)) < 128 && a.span(1) <= 256;
  };
  return has_filter_matrix(input.w, input.piece()) && input.x.count() > 0 &&
         (input.window.is_pointwise() || (input.window.is_planar() && fits(input.window.h) && fits(input.window.w)));
}

int64_t channel_bytes(const ConvInput& input) { return input.channels() * size_of(input.w.dtype); }

/// What a stage holds of each pixel and filter.
int row_bytes(const ConvProblem& problem) {
  const int64_t widest = std::max(channel_bytes(problem.main), problem.joined ? channel_bytes(*problem.joined) : 0);
  return widest <= 32 ? 32 : widest <= 64 ? 64 : 128;
}

int64_t tile_stages(const ConvProblem& problem) {
  const auto stages = [&](const ConvInput& input) {
    return input.window.taps() * ceil_div(channel_bytes(input), row_bytes(problem));
  };
  return stages(problem.main) + (problem.joined ? stages(*problem.joined) : 0);
}

/// The multiplications of 32 bytes in a stage.
int64_t stage_steps(const ConvProblem& problem) {
  return problem.joined ? row_bytes(problem) / 32 : std::min<int64_t>(4, ceil_div(channel_bytes(problem.main), 32));
}

/// What the two kernels have in common.
struct Pipeline {
  int rows, filters;
  /// How many blocks share each load of weights.
  int sharers = 1;
  int stages = 0;
  double estimate = 0;

  int stage_bytes(const ConvProblem& problem) const { return (rows + filters) * row_bytes(problem); }
  int64_t tiles(const ConvProblem& problem) const {
    return round_up(ceil_div(problem.rows(), rows), sharers) * ceil_div(problem.filters(), filters);
  }

  /// The cycles that a stage takes. A narrow multiplication is limited by reading its rows from shared memory.
  double stage_cycles(const ConvProblem& problem) const {
    const double multiply = stage_steps(problem) * rows / 64.0 * std::max(filters / 2.0, 20 + filters / 4.0);
    const double load = (rows + 1.0 * filters / sharers) * std::max(96, row_bytes(problem)) / 56;
    return std::max({multiply + 0.15 * load, load, 700.0 / std::max(1, stages - 1)});
  }

  void add_input(KernelBuilder& kernel, const ConvProblem& problem, const ConvInput& input, int run,
                 const std::string& suffix) const {
    const bool pointwise = input.window.is_pointwise();
    const int64_t columns = row_bytes(problem) / size_of(input.w.dtype);
    const Operand plain = filter_matrix(input.w, input.piece()), matrix = run == 2 ? plain : dealt_filters(plain, run);
    TensorMap map = pointwise ? matrix_map(input.x, columns, rows) : window_map(input, problem.images(), columns, rows);
    map.rounds_to_tf32 = problem.tf32;
    kernel.window("Main" + suffix, input.window).constant("kChannels" + suffix, input.channels());
    kernel.flag("kPointwise" + suffix, pointwise).tensor_map("x" + suffix + "_map", input.x, std::move(map));
    kernel.tensor_map("w" + suffix + "_map", matrix, matrix_map(matrix, columns, filters / sharers));
  }

  /// A lane's sums are to come in runs of that many neighbouring filters.
  void describe(KernelBuilder& kernel, const ConvProblem& problem, int run = 2) const {
    const DType factor = problem.main.w.dtype;
    add_input(kernel, problem, problem.main, run, "");
    if (problem.joined) add_input(kernel, problem, *problem.joined, run, "2");
    kernel.alias("Factor", type_source(factor)).constant("kRowBytes", row_bytes(problem));
    kernel.flag("kJoined", problem.joined.has_value()).flag("kConstantFilters", problem.main.w.is_constant());
    kernel.constant("kFilters", problem.filters())
        .size("rows", problem.rows())
        .constant("kStages", stages)
        .constant("kSharers", sharers);
    kernel.constant("kTileRows", rows)
        .constant("kTileFilters", filters)
        .declare(wgmma_source("wgmma", filters, problem.main.x.dtype, factor));
    kernel.constant("kTileStages", tile_stages(problem)).constant("kStageSteps", stage_steps(problem));
  }
};

struct Persistent : Pipeline {
  int teams;

  /// Its rows are of 128 bytes, or of 64 where that fits the tile better.
  int box_columns(const ConvProblem& problem) const {
    const size_t element = stages_output(problem) ? size_of(problem.epilogue.y.dtype) : 2;
    return element == 1 && filters % 128 != 0 ? 64 : 128 / element;
  }
  int output_bytes(const ConvProblem& problem) const {
    return stages_output(problem)
               ? teams * rows * round_up(filters, box_columns(problem)) * size_of(problem.epilogue.y.dtype)
               : 0;
  }

  auto settings() { return std::tie(rows, filters, sharers, stages, teams); }
  int family() const { return teams * 2 + sharers; }
  std::string name() const {
    return fmt::format("{}x{} teams{}{}", rows, filters, teams, sharers > 1 ? " paired" : "");
  }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const double loop = tile_stages(problem) * stage_cycles(problem);
    const double finish = 300 + 1.0 * rows * filters * teams / 14;
    const double waves = ceil_div(tiles(problem), gpu.sm_count);
    const double cycles = teams == 1 ? waves * (loop + finish) : waves * std::max(loop, (loop + finish) / 2) + finish;
    estimate = overlapped_time(gpu, cycles + (sharers > 1 ? 1000 : 0), problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const Epilogue& epilogue = problem.epilogue;
    const int staged = staged_operand(problem), columns = box_columns(problem);
    const bool stages_y = stages_output(problem);
    KernelBuilder kernel(target, "conv_wgmma");
    describe(kernel, problem, stages_y ? 4 / size_of(epilogue.y.dtype) : 2);
    if (stages_y) kernel.tensor_map("y_map", epilogue.y, matrix_map(epilogue.y, columns, 16));
    if (staged >= 0)
      kernel.tensor_map("residual_map", epilogue.operands[staged], matrix_map(epilogue.operands[staged], columns, 16));
    kernel.flag("kStagesOutput", stages_y)
        .constant("kBoxColumns", columns)
        .flag("kStagesResidual", staged >= 0)
        .constant("kTeams", teams);
    return kernel.epilogue(epilogue, staged)
        .finish({.grid = {std::min<int64_t>(tiles(problem), target.gpu.sm_count / sharers * sharers), 1, 1},
                 .threads = 384,
                 .shared_bytes = round_up(stages * stage_bytes(problem), 1024) + output_bytes(problem) + kBarrierBytes,
                 .cluster = sharers});
  }
};

struct Split : Pipeline {
  int groups, cluster;
  /// With two, the next layer's block fits beside this one's.
  int resident_blocks;

  int other_bytes() const { return (cluster > 1 ? rows * filters * 4 : 0) + kBarrierBytes; }
  int64_t share(const ConvProblem& problem) const { return ceil_div(tile_stages(problem), cluster); }

  auto settings() { return std::tie(rows, filters, stages, groups, cluster, resident_blocks); }
  int family() const { return (cluster * 4 + resident_blocks) * 2 + (rows > 64); }
  std::string name() const { return fmt::format("{}x{} g{} c{} s{}", rows, filters, groups, cluster, stages); }

  /// The blocks of a cluster share one group of multiprocessors, which leaves some idle.
  int usable(const GpuSpec& gpu) const { return cluster > 2 ? gpu.sm_count * 10 / 11 : gpu.sm_count; }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem) {
    const int units = rows / groups / 64 * filters / 8, registers = 40 + 4 * units + 4 * units / cluster;
    const int64_t room = gpu.shared_per_sm / resident_blocks - 1024 - other_bytes(), blocks = tiles(problem) * cluster;
    stages = std::min<int64_t>({share(problem), kMostStages, room / stage_bytes(problem)});

    if (units % cluster != 0 || (cluster - 1) * share(problem) >= tile_stages(problem) ||
        blocks > resident_blocks * usable(gpu) || stages < std::min<int64_t>(3, share(problem)) ||
        registers > std::min(240, 512 / (groups + 1) / resident_blocks))
      return false;
    const bool fits_twice = 2 * (stages * stage_bytes(problem) + other_bytes() + 1024) <= gpu.shared_per_sm;
    if (resident_blocks == 1 && fits_twice && registers <= 512 / (groups + 1) / 2) return false;

    return predict(gpu, problem);
  }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const int64_t blocks = tiles(problem) * cluster;
    const double sharing = blocks > gpu.sm_count ? ceil_div(blocks, usable(gpu)) : blocks > usable(gpu) ? 1.3 : 1;
    const double early = resident_blocks == 2 ? stages * filters * row_bytes(problem) / 56.0 : -400;
    const double loop = std::max(share(problem) * stage_cycles(problem) - early,
                                 share(problem) * stage_steps(problem) * rows * filters / 128.0);
    const double finish = (cluster > 1 ? 450 + rows * filters / 7.0 : 0) + rows * filters / (8.0 * cluster);
    estimate = overlapped_time(gpu, sharing * (1.25 * loop + finish), problem.bytes()) + 0.2;
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    KernelBuilder kernel(target, "conv_wgmma_split");
    describe(kernel, problem);
    return kernel.constant("kCluster", cluster)
        .epilogue(problem.epilogue)
        .finish({{tiles(problem) * cluster, 1, 1},
                 128 * groups + 32,
                 resident_blocks,
                 stages * stage_bytes(problem) + other_bytes(),
                 cluster});
  }
};

bool suits(const Target& target, const ConvProblem& problem) {
  return target.gpu.has_wgmma() && problem.suits_tensor_cores(target.gpu) && problem.groups == 1 && !problem.pool &&
         suits(problem.main) && (!problem.joined || suits(*problem.joined)) && problem.epilogue.y.count() <= (1 << 30);
}

}  // namespace

Candidates conv_wgmma(const Target& target, const ConvProblem& problem) {
  if (!suits(target, problem)) return {};
  if (!target.settings.empty())
    return revived<Persistent>(target, problem,
                               [&](Persistent& config) { return config.predict(target.gpu, problem); });
  // Output boxes are 64 wide, so a tile of another width must be the only one across.
  const int multiple = size_of(problem.epilogue.y.dtype) == 1 ? 32 : 16;
  const int whole = std::min<int64_t>(256, round_up(problem.filters(), multiple));
  std::vector<Persistent> configs;
  for (int filters = multiple; filters <= whole; filters += multiple)
    for (const int teams : {1, 2})
      for (const int group_rows : {64, 128, 256}) {
        Persistent config{{group_rows * 2 / teams, filters}, teams};
        if ((filters % 64 != 0 && filters != whole) || config.rows > 256 || group_rows * filters > 128 * 128) continue;
        const int64_t room = static_cast<int64_t>(target.gpu.shared_per_block) - 1024 - config.output_bytes(problem);
        config.stages =
            std::min<int64_t>({kMostStages, kUsefulRowBytes / row_bytes(problem), room / config.stage_bytes(problem)});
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
