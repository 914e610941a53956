// Lowers normalisation: to one kernel, or for an image's channels or groups, to statistics and an elementwise step.
#include <algorithm>
#include <utility>

#include "base/indexing.h"
#include "cuda/lowering.h"
#include "cuda/tactics/tactics.h"

namespace burnish::cuda {
namespace {

/// The axes of x as [kept..., normalised..., columns...]. The columns are its innermost axes in memory, and for a group
/// norm the groups too.
struct Arrangement {
  Sizes order;
  int column_axes = 1;
  int64_t group = 1;
};

std::optional<Arrangement> arrange(const Operand& x, int64_t first_normalised) {
  const auto is_kept = [&](int64_t axis) { return axis < first_normalised; };
  Arrangement result{memory_order(x.strides)};
  Sizes& order = result.order;
  std::ranges::stable_partition(order, [&](int64_t axis) { return x.is_unit(axis); });
  const int64_t inner = order.back();
  if (x.rank() < 2 || x.strides[inner] != 1 || x.varies(inner)) return std::nullopt;
  if (!is_kept(inner)) {
    result.group = x.shape[inner];
    for (auto next = order.rbegin() + 1; next != order.rend() && !x.varies(*next) && x.strides[*next] == result.group;
         ++next) {
      if (!is_kept(*next) && result.group * x.shape[*next] > 64) break;
      ++result.column_axes;
      if (is_kept(*next)) break;
      result.group *= x.shape[*next];
    }
  }
  std::stable_partition(order.begin(), order.end() - result.column_axes, is_kept);
  return result;
}

std::optional<Route> two_step_route(const Target& target, const ir::Normalize& op, const std::vector<Operand>& inputs,
                                    const Arrangement& arrangement, const Operand& y,
                                    const std::vector<std::string>& layers) {
  constexpr int64_t kLeastLength = 16;
  const int rank = y.rank(), rows = rank - arrangement.column_axes;
  const Operand ordered = inputs[0].transposed(arrangement.order);
  StatisticsProblem problem{.x = ordered, .group = arrangement.group, .epsilon = op.epsilon, .centred = op.centred};
  Sizes shape = ordered.shape;
  for (int axis = 0; axis < rows; ++axis) {
    if (arrangement.order[axis] < rank - op.axes) continue;
    problem.length *= std::exchange(shape[axis], 1);
    problem.length_varies |= ordered.varies(axis);
  }
  if (problem.length < kLeastLength && !problem.length_varies) return std::nullopt;
  const int64_t columns = element_count(std::span(shape).subspan(rows));
  problem.x.shape.resize(rows), problem.x.strides.resize(rows);
  problem.x.shape.push_back(columns), problem.x.strides.push_back(1);
  problem.x.padded_axis = -1;

  std::vector<Operand> operands = inputs;
  for (Operand* statistic : {&problem.mean, &problem.scale}) {
    *statistic = new_operand(DType::f32, {element_count(shape) / columns, columns}, ordered.varying ? axis_bit(0) : 0);
    operands.push_back(
        dense_operand(statistic->memory, DType::f32, shape).transposed(inverse_order(arrangement.order)));
  }
  std::vector<ir::Expr> terms = shifted_inputs(op.epilogue, inputs.size(), 0);
  const auto input = [](size_t index) { return ir::Expr::input(index, DType::f32); };
  const ir::Expr normalised = ir::Expr::call(
      ir::Fn::mul, {ir::Expr::call(ir::Fn::sub, {input(0), input(inputs.size())}), input(inputs.size() + 1)});
  terms[0] = normalised.cast(terms[0].dtype());
  return Route{
      make_step("statistics " + op.text(), {inputs[0]}, problem.mean, layers,
                {make_tactic("statistics", statistics, target, problem)}),
      elementwise_step(target, op.epilogue.empty() ? normalised : op.epilogue.substitute(terms), operands, y, layers)};
}

}  // namespace

Stage lower_normalize(Lowering& lowering, const ir::Node& node, const ir::Normalize& op) {
  const std::vector<Operand> inputs = lowering.inputs_of(node);
  const Operand& x = inputs[0];
  // One block takes each run, which suits neither long ones nor those that lie across memory.
  const bool is_awkward =
      x.strides.back() > 1 ||
      (op.axes > 1 && (x.varies_from(x.rank() - op.axes) || element_count(std::span(x.shape).last(op.axes)) > 16384));
  const std::optional<Arrangement> arrangement =
      is_awkward && x.dtype != DType::f64 ? arrange(x, x.rank() - op.axes) : std::nullopt;
  const Operand& y = arrangement ? lowering.place_in_order(node.outputs[0], memory_order(x.strides))
                                 : lowering.place(node.outputs[0], false);
  Stage stage{{make_step(op.text(), inputs, y, node.layers,
                         {make_tactic("normalize", normalize, lowering.target, op, inputs, y)})}};
  if (arrangement)
    if (auto route = two_step_route(lowering.target, op, inputs, *arrangement, y, node.layers))
      stage.push_back(*std::move(route));
  return stage;
}

}  // namespace burnish::cuda
