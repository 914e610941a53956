// Lowers attention: to one kernel in a 16-bit float, and otherwise to two products around a softmax.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cuda/lowering.h"
#include "cuda/tactics/tactics.h"

namespace burnish::cuda {
namespace {

Sizes scores_shape(const AttentionProblem& a) {
  Sizes shape = a.y.shape;
  shape.back() = a.k.shape[a.k.rank() - 2];
  return shape;
}

Axes scores_varying(const AttentionProblem& a) {
  const Axes keys = axis_bit(a.y.rank() - 1);
  return (a.y.varying & ~keys) | (a.k.varies(-2) ? keys : 0);
}

Route fused_route(const Target& target, AttentionProblem problem, DType dtype, const std::vector<std::string>& layers) {
  Route route;
  for (Operand* operand : {&problem.q, &problem.k, &problem.v})
    if (operand->dtype != dtype || operand->is_callers() || MatrixLayout(*operand, false).width != 8)
      route.push_back(repack(target, *operand, new_rows(dtype, *operand)));
  std::vector<Operand> inputs{problem.q, problem.k, problem.v};
  if (problem.mask) inputs.push_back(*problem.mask);
  const Work work{dtype, 2.0 * (problem.q.count() + problem.y.count()) * problem.k.shape[problem.k.rank() - 2]};
  route.push_back(make_step(
      problem.op.text(), inputs, problem.y, layers,
      {make_tactic("attention", attention, target, problem), make_tactic("keys", attention_split, target, problem)},
      work));
  return route;
}

Route separate_route(const Target& target, const AttentionProblem& a, DType dtype,
                     const std::vector<std::string>& layers) {
  const int last = a.y.rank() - 1;
  const Operand scores = new_operand(dtype, scores_shape(a), scores_varying(a));
  const Operand weights = new_operand(dtype, scores.shape, scores.varying);
  const ir::Expr sum = ir::Expr::input(0, dtype);
  Epilogue scaled{ir::Expr::call(ir::Fn::mul, {sum, ir::Expr::real(a.op.scale, dtype)}), {}, scores};
  if (a.mask) scaled = {ir::Expr::call(ir::Fn::add, {scaled.expr, ir::Expr::input(1, dtype)}), {*a.mask}, scores};
  Route route;
  if (scores.count() > 0) {
    const Tactic tactic =
        make_tactic("softmax", softmax, target, ir::Softmax(last), scores, weights, a.op.zeros_empty_rows);
    route = {matmul_step(target, {a.q, a.k, scaled}, layers),
             make_step("softmax of " + a.op.text(), {scores}, weights, layers, {tactic})};
  }
  route.push_back(matmul_step(target, {weights, a.v.moved_last(last - 1), {sum, {}, a.y}}, layers));
  return route;
}

/// Whether views are all that lie between `value` and its one reader.
bool leads_only_to(const Lowering& lowering, ir::ValueId value, const ir::Node& reader) {
  return !lowering.uses.is_output[value] && std::ranges::all_of(lowering.uses.consumers[value], [&](int index) {
    const ir::Node& node = lowering.graph.nodes[index];
    return &node == &reader || (node.op->as<ir::ViewOp>() && lowering.is_view_of(node.outputs[0], value) &&
                                leads_only_to(lowering, node.outputs[0], reader));
  });
}

/// Takes in the linear layer that makes the queries, keys and values, if one kernel can do both.
Stage with_linear(Lowering& lowering, const ir::Node& node, const AttentionProblem& attention, Route alone) {
  int maker = lowering.uses.producer[node.inputs[0]];
  while (maker >= 0 && lowering.graph.nodes[maker].op->as<ir::ViewOp>())
    maker = lowering.uses.producer[lowering.graph.nodes[maker].inputs[0]];
  const auto linear = lowering.linears.find(maker);
  if (alone.size() > 1 || linear == lowering.linears.end() || attention.q.varies(-2)) return {std::move(alone)};
  const AttendingProblem problem{linear->second.problem, attention};
  if (!fits_product_attention(lowering.target, problem) ||
      (attention.mask && attention.mask->memory == attention.q.memory) ||
      !leads_only_to(lowering, lowering.graph.nodes[maker].outputs[0], node))
    return {std::move(alone)};

  const Step product = std::exchange(lowering.stages[linear->second.stage], {})[0][0];
  Step fused{product.key + alone[0].key,
             product.layers,
             {make_tactic("attending", product_attention, lowering.target, problem)},
             {product.work.precision, product.work.operations + alone[0].work.operations, 1.0 * problem.bytes()}};
  fused.key += fmt::format(" {} {} {}", attention.q.offset, attention.k.offset, attention.v.offset);
  fused.layers.insert(fused.layers.end(), node.layers.begin(), node.layers.end());
  return {{std::move(fused)}, {product, std::move(alone[0])}};
}

}  // namespace

Stage lower_attention(Lowering& lowering, const ir::Node& node, const ir::Attention& op) {
  const auto input = [&](int index) { return lowering.operand(node.inputs[index]); };
  AttentionProblem problem{op, input(0), input(1), input(2), std::nullopt, lowering.place_for_reader(node.outputs[0])};

  if (node.inputs.size() > 3) problem.mask = input(3).broadcast_to(scores_shape(problem), scores_varying(problem));
  const DType dtype = lowering.graph.values[node.inputs[2]].storage;
  if (size_of(dtype) == 2 && lowering.target.gpu.multiplies(dtype) && problem.k.count() > 0 &&
      fits_one_kernel(lowering.target, problem))
    return with_linear(lowering, node, problem, fused_route(lowering.target, problem, dtype, node.layers));
  return {separate_route(lowering.target, problem, dtype == DType::f64 ? dtype : DType::f32, node.layers)};
}

}  // namespace burnish::cuda
