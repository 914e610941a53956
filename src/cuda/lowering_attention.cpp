// Lowers attention: to one kernel in a 16-bit float, and otherwise to two products around a softmax.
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
  route.push_back(make_step(problem.op.text(), inputs, problem.y, layers,
                            {make_tactic("attention", attention, target, problem)}, work));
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

}  // namespace

Route lower_attention(Lowering& lowering, const ir::Node& node, const ir::Attention& op) {
  const auto input = [&](int index) { return lowering.operand(node.inputs[index]); };
  AttentionProblem problem{op, input(0), input(1), input(2), std::nullopt, lowering.place_for_reader(node.outputs[0])};

  if (node.inputs.size() > 3) problem.mask = input(3).broadcast_to(scores_shape(problem), scores_varying(problem));
  const DType dtype = lowering.graph.values[node.inputs[2]].storage;
  if (size_of(dtype) == 2 && lowering.target.gpu.multiplies(dtype) && problem.k.count() > 0 &&
      fits_one_kernel(lowering.target, problem))
    return fused_route(lowering.target, problem, dtype, node.layers);
  return separate_route(lowering.target, problem, dtype == DType::f64 ? dtype : DType::f32, node.layers);
}

}  // namespace burnish::cuda
