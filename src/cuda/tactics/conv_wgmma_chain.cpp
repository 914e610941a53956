// Shares out shared memory for kernels/conv_wgmma_chain.cuh.
#include <fmt/core.h>

#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_parts.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

constexpr int kRows = 128, kChunkBytes = 128, kBoxBytes = 16 * kChunkBytes, kMostBoxes = 6, kChainBarrierBytes = 1024;

int chunk_filters(const ChainProblem& problem) { return kChunkBytes / size_of(problem.first.main.w.dtype); }
int second_tile(const ChainProblem& problem) { return Results::tile_filters(problem.second).back(); }

struct Config {
  /// The buffers for each of the inputs and the weights, and a warp's boxes.
  int input_turns, weight_turns;
  int boxes = 0;
  int64_t shared_bytes = 0;
  double estimate = 0;

  auto settings() { return std::tie(input_turns, weight_turns); }
  int family() const { return input_turns; }
  std::string name() const { return fmt::format("x{} w{} b{}", input_turns, weight_turns, boxes); }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ChainProblem& problem) {
    const Slicing slicing(problem.first, chunk_filters(problem));
    const int64_t depth = slicing.stages * slicing.row_bytes, width = second_tile(problem);
    const int64_t others = input_turns * kRows * depth +
                           weight_turns * (slicing.filters * depth + width * kChunkBytes) + kChainBarrierBytes;
    boxes = std::min<int64_t>(kMostBoxes, (static_cast<int64_t>(gpu.shared_per_block) - others) / (8 * kBoxBytes));
    shared_bytes = others + 8 * boxes * kBoxBytes;

    const double multiply = slicing.stages * slicing.stage_cycles() + 2.0 * width,
                 chunks = ceil_div(problem.first.filters(), slicing.filters);
    const double tile = chunks * std::max(2 * multiply, multiply + 700) + 6.0 * width + (input_turns == 1 ? 800 : 0);
    estimate = overlapped_time(gpu, ceil_div(problem.first.rows(), kRows * gpu.sm_count) * tile, problem.bytes()) *
               (1 + 0.1 / std::max(1, boxes) + 0.02 / weight_turns);
    return boxes >= 2;
  }

  Launch launch(const Target& target, const ChainProblem& problem) const {
    const ConvProblem &first = problem.first, &second = problem.second;
    const Slicing slicing(first, chunk_filters(problem));
    const Results chunks(first, slicing.filters), results(second, second_tile(problem));
    const Operand& wide = first.epilogue.y;
    KernelBuilder kernel(target, "conv_wgmma_chain");
    slicing.describe(kernel, first, chunks.run, 1);
    slicing.describe_inputs(kernel, first, kRows);
    kernel.constant("kInputTurns", input_turns).constant("kWeightTurns", weight_turns).constant("kBoxes", boxes);

    kernel.flag("kStoresFirst", problem.keeps_first).flag("kFirstResidual", chunks.residual >= 0);
    if (problem.keeps_first) kernel.tensor_map("first_y_map", wide, matrix_map(wide, slicing.filters, 16));
    if (chunks.residual >= 0) {
      const Operand& residual = first.epilogue.operands[chunks.residual];
      kernel.tensor_map("first_residual_map", residual, matrix_map(residual, slicing.filters, 16))
          .may_overwrite(residual, wide);
    }
    kernel.inner_epilogue("first", first.epilogue, chunks.residual);

    const Operand weights = dealt_filters(filter_matrix(second.main.w, second.main.piece()), results.run);
    kernel.tensor_map("second_w_map", weights, matrix_map(weights, slicing.filters, second_tile(problem)));
    kernel.constant("kSecondFilters", second.filters()).constant("kSecondTile", second_tile(problem));
    kernel.declare(
        wgmma_source("second_wgmma", second_tile(problem), wide.dtype, weights.dtype, WgmmaForm::registers_by_shared));
    results.describe(kernel, second,
                     [&](const Operand& operand) { return matrix_map(operand, results.box_columns, 16); });
    const int64_t blocks = std::min<int64_t>(ceil_div(first.rows(), kRows), target.gpu.sm_count);
    return kernel.finish({.grid = {blocks, 1, 1}, .threads = 384, .shared_bytes = shared_bytes});
  }
};

}  // namespace

bool fits_chain(const Target& target, const ChainProblem& problem) {
  const ConvProblem &first = problem.first, &second = problem.second;
  const size_t element = size_of(first.main.w.dtype);
  const auto suits = [&](const ConvProblem& p) {
    return suits_wgmma(target, p) && size_of(p.epilogue.y.dtype) == element && Results(p, 64).is_staged;
  };
  // The sums of both products have to fit in registers.
  return problem.is_plain(target.gpu) && suits(first) && suits(second) &&
         (!first.joined || (first.joined->window.taps() == 1 && suits_im2col(*first.joined))) &&
         second.filters() <= (element == 1 ? 128 : 256) && first.filters() % second.main.piece() == 0 &&
         Config{1, 2}.derive(target.gpu, problem);
}

Candidates conv_wgmma_chain(const Target& target, const ChainProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  std::vector<Config> configs;
  for (Config config : {Config{1, 2}, {2, 2}, {1, 3}, {2, 3}})
    if (config.derive(target.gpu, problem)) configs.push_back(config);
  return shortlist(target, problem, std::move(configs), 4, 2);
}

}  // namespace burnish::cuda
