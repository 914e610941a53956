#include "cuda/tactics/wgmma_parts.h"

#include <algorithm>

#include "cuda/expr_source.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

/// Whether the copy engine can move the operand's rows.
bool is_mappable(const Operand& operand, bool written = false) {
  return size_of(operand.dtype) <= 4 && !operand.is_callers() &&
         MatrixLayout(operand, written).is_vector_rows(operand.dtype);
}

/// The upper corner of the box of window origins, relative to the input's last pixel.
int64_t upper_corner(const WindowAxis& a) { return (a.out - 1) * a.stride - a.before - (a.in - 1); }

TensorMap input_map(const ConvInput& input, int64_t box_columns, int64_t box_rows) {
  if (input.window.is_pointwise()) return matrix_map(input.x, box_columns, box_rows);
  const WindowAxis &h = input.window.h, &w = input.window.w;
  TensorMap map = image_map(input.x, h.in, w.in, {box_columns, box_rows});
  map.lower = {-w.before, -h.before};
  map.upper = {upper_corner(w), upper_corner(h)};
  map.steps = {1, w.stride, h.stride, 1};
  return map;
}

}  // namespace

bool suits_im2col(const ConvInput& input) {
  const auto fits = [](const WindowAxis& a) {
    return a.stride <= 8 && a.before < 128 && std::abs(upper_corner(a)) < 128 && a.span(1) <= 256;
  };
  return has_filter_matrix(input.w, input.piece()) && input.x.count() > 0 &&
         (input.window.is_pointwise() || (input.window.is_planar() && fits(input.window.h) && fits(input.window.w)));
}

bool suits_wgmma(const Target& target, const ConvProblem& problem) {
  return target.gpu.has_wgmma() && problem.suits_tensor_cores(target.gpu) && Bands::suit(problem) &&
         problem.rows() <= (1 << 30);
}

TensorMap matrix_map(const Operand& operand, int64_t box_columns, int64_t box_rows) {
  const MatrixLayout layout(operand, false);
  const size_t element = size_of(operand.dtype);
  return {.element_bytes = element,
          .shape = {layout.columns, layout.rows},
          .strides = {static_cast<int64_t>(element) * layout.pitch()},
          .box = {box_columns, box_rows}};
}

TensorMap image_map(const Operand& operand, int64_t height, int64_t width, Sizes box) {
  TensorMap map = matrix_map(operand, 0, 0);
  const int64_t pitch = map.strides[0];
  map.shape = {map.shape[0], width, height, map.shape[1] / (height * width)};
  map.strides = {pitch, pitch * width, pitch * width * height};
  map.box = std::move(box);
  return map;
}

Slicing::Slicing(const ConvProblem& problem, int tile_filters)
    : bands(problem, tile_filters, true), filters(tile_filters) {
  const int64_t element = size_of(problem.main.w.dtype), main = bands.channels() * element;
  const int64_t joined = problem.joined ? problem.joined->channels() * element : 0, widest = std::max(main, joined);
  row_bytes = widest <= 32 ? 32 : widest <= 64 ? 64 : 128;
  steps = std::min<int64_t>(4, ceil_div(widest, 32));
  tap_stages = ceil_div(main, row_bytes);
  stages = problem.main.window.taps() * tap_stages +
           (joined ? problem.joined->window.taps() * ceil_div(joined, row_bytes) : 0);
}

void Slicing::describe(KernelBuilder& kernel, const ConvProblem& problem, int run, int sharers) const {
  const DType factor = problem.main.w.dtype;
  const auto add = [&](const ConvInput& input, const Operand& w, const std::string& suffix) {
    const Operand plain = filter_matrix(w, input.piece()), matrix = dealt_filters(plain, run);
    kernel.window("Main" + suffix, input.window).constant("kChannels" + suffix, w.shape.back());
    kernel.tensor_map("w" + suffix + "_map", matrix,
                      matrix_map(matrix, row_bytes / size_of(factor), filters / sharers));
  };
  add(problem.main, bands.weights(problem.main.w), "");
  if (problem.joined) add(*problem.joined, problem.joined->w, "2");
  kernel.alias("Factor", type_source(factor)).constant("kRowBytes", row_bytes).constant("kStageSteps", steps);
  kernel.constant("kFilters", problem.filters()).constant("kTileFilters", filters).constant("kSharers", sharers);
  kernel.declare(bands.source()).declare(wgmma_source("wgmma", filters, problem.main.x.dtype, factor));
}

void Slicing::describe_inputs(KernelBuilder& kernel, const ConvProblem& problem, int rows) const {
  const auto add = [&](const ConvInput& input, const std::string& suffix) {
    TensorMap map = input_map(input, row_bytes / size_of(input.x.dtype), rows);
    map.rounds_to_tf32 = problem.tf32;
    kernel.flag("kPointwise" + suffix, input.window.is_pointwise())
        .tensor_map("x" + suffix + "_map", input.x, std::move(map));
  };
  add(problem.main, "");
  if (problem.joined) add(*problem.joined, "2");
  kernel.flag("kJoined", problem.joined.has_value()).size("rows", problem.rows());
  kernel.constant("kTileRows", rows).constant("kTileStages", stages);
}

Results::Results(const ConvProblem& problem, int tile_filters) {
  const Epilogue& epilogue = problem.epilogue;
  const int element = size_of(epilogue.y.dtype);
  // Unless results are of 16 bits, the filters have to be dealt to suit.
  is_staged = !problem.pool && is_mappable(epilogue.y, true) && (element == 2 || problem.main.w.is_constant());
  run = is_staged || problem.pool ? 4 / element : 2;
  // A box's rows are of 128 bytes, or of 64 where that fits the tile better.
  box_columns = tile_filters % (32 * run) == 0 || run == 1 ? 32 * run : 16 * run;
  row_bytes = is_staged ? round_up(tile_filters, box_columns) * element : 0;
  for (int i = 0; is_staged && residual < 0 && i < epilogue.operands.size(); ++i) {
    const Operand& operand = epilogue.operands[i];
    if (size_of(operand.dtype) == element && is_mappable(operand) && (problem.rows() > 1 || !operand.is_constant()))
      residual = i;
  }
}

std::vector<int> Results::tile_filters(const ConvProblem& problem) {
  // Boxes must not overlap the next tile's, so a tile of an odd width is the only one across.
  const int multiple = size_of(problem.epilogue.y.dtype) == 1 ? 32 : 16;
  const int whole = std::min<int64_t>(256, round_up(problem.filters(), multiple));
  std::vector<int> widths;
  for (int filters = 2 * multiple; filters < whole; filters = round_up(filters + 1, 64)) widths.push_back(filters);
  widths.push_back(whole);
  return widths;
}

void Results::describe(KernelBuilder& kernel, const ConvProblem& problem,
                       const std::function<TensorMap(const Operand&)>& map) const {
  const Epilogue& epilogue = problem.epilogue;
  if (is_staged) kernel.tensor_map("y_map", epilogue.y, map(epilogue.y));
  if (residual >= 0) kernel.tensor_map("residual_map", epilogue.operands[residual], map(epilogue.operands[residual]));
  kernel.flag("kStagesOutput", is_staged)
      .flag("kStagesResidual", residual >= 0)
      .flag("kPools", problem.pool.has_value());
  kernel.constant("kRun", run).constant("kBoxColumns", box_columns).epilogue(epilogue, residual);
}

}  // namespace burnish::cuda
