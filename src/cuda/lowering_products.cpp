// Lowers convolutions and products, alone and in the groups that some kernel can fuse.
#include <algorithm>
#include <utility>

#include "cuda/product_routes.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

ir::Expr zero(DType dtype) { return is_float(dtype) ? ir::Expr::real(0, dtype) : ir::Expr::integer(0, dtype); }

Route batched_route(Lowering& lowering, const ir::Node& node) {
  const Operand& y = lowering.place_for_reader(node.outputs[0]);
  const auto batched = [&](ir::ValueId id) {
    const Operand& matrix = lowering.operand(id);
    Sizes shape = y.shape;
    std::copy(matrix.shape.end() - 2, matrix.shape.end(), shape.end() - 2);
    const int batch_axes = y.rank() - 2;
    return matrix.broadcast_to(shape, (y.varying & (axis_bit(batch_axes) - 1)) | matrix.varying >> (matrix.rank() - 2)
                                                                                                       << batch_axes);
  };
  const MatMulProblem problem{batched(node.inputs[0]), batched(node.inputs[1]), epilogue_of(lowering, node, y)};
  return {matmul_step(lowering.target, problem, node.layers)};
}

/// A product with nothing to sum is its epilogue of zero.
Route empty_sum_route(Lowering& lowering, const ir::Node& node) {
  const Epilogue epilogue = epilogue_of(lowering, node, lowering.place(node.outputs[0], false));
  std::vector<ir::Expr> inputs = epilogue.inputs(-1);
  inputs[0] = zero(epilogue.inputs(0)[0].dtype());
  return {
      elementwise_step(lowering.target, epilogue.expr.substitute(inputs), epilogue.operands, epilogue.y, node.layers)};
}

/// The term that input `index` becomes once it has been through all the additions that are its only use, or -1.
int sum_containing(const ir::Expr& expr, int index) {
  const std::vector<ir::Term>& terms = expr.terms();
  const auto found =
      std::ranges::find_if(terms, [&](const ir::Term& t) { return t.fn == ir::Fn::input && t.integer == index; });
  if (found == terms.end()) return -1;
  for (int at = found - terms.begin();;) {
    std::vector<int> users;
    for (int i = at + 1; i < terms.size(); ++i)
      for (const int argument : std::span(terms[i].args).first(arity(terms[i].fn)))
        if (argument == at) users.push_back(i);
    if (users.size() != 1 || terms[users[0]].fn != ir::Fn::add) return at;
    at = users[0];
  }
}

/// `main` with `shortcut` as part of its sum, if its epilogue only adds the shortcut's result to the sum.
std::optional<ConvProblem> join(const Target& target, const ConvProblem& shortcut, ConvProblem main) {
  const auto is_plain = [&](const ConvProblem& p) {
    return p.groups == 1 && p.main.w.is_constant() && p.has_fixed_filters() && p.main.w.dtype == main.main.w.dtype &&
           (p.tf32 || has_16bit_factors(target, p));
  };
  const auto is_result = [&](const Operand& operand) { return operand.memory == shortcut.epilogue.y.memory; };
  std::vector<Operand>& operands = main.epilogue.operands;
  if (!is_plain(shortcut) || !is_plain(main) || shortcut.epilogue.y.shape != main.epilogue.y.shape ||
      is_result(main.main.x) || std::ranges::count_if(operands, is_result) != 1)
    return std::nullopt;
  const int index = std::ranges::find_if(operands, is_result) - operands.begin() + 1,
            sum = sum_containing(main.epilogue.expr, 0);
  const ir::Expr& rest = shortcut.epilogue.expr;
  if (sum < 0 || sum != sum_containing(main.epilogue.expr, index) || sum_containing(rest, 0) != rest.terms().size() - 1)
    return std::nullopt;

  // The shortcut's result gives way to what its own epilogue adds, whose operands go last.
  std::vector<ir::Expr> inputs = main.epilogue.inputs(0), added = shortcut.epilogue.inputs(operands.size() - 1);
  const std::vector<ir::Expr> moved_down = main.epilogue.inputs(-1);
  std::copy(moved_down.begin() + index, moved_down.end(), inputs.begin() + index);
  added[0] = ir::Expr::real(-0.0, rest.dtype());  // adding this changes nothing, so it compiles to nothing
  inputs[index] = rest.substitute(added);
  main.epilogue.expr = main.epilogue.expr.substitute(inputs);
  operands.erase(operands.begin() + index - 1);
  operands.insert(operands.end(), shortcut.epilogue.operands.begin(), shortcut.epilogue.operands.end());
  main.joined = shortcut.main;
  return main;
}

bool has_work(const ir::Graph& graph, const ir::Node& node) {
  return element_count(graph.sizes(node.inputs[node.op->as<ir::Product>() ? 1 : 0])) > 0 &&
         element_count(graph.sizes(node.outputs[0])) > 0;
}

bool is_batched(const ir::Graph& graph, const ir::Node& node) {
  const Sizes w = graph.sizes(node.inputs[1]);
  return node.op->as<ir::MatMul>() && element_count(std::span(w).first(w.size() - 2)) != 1;
}

/// The nodes up to some index, as the one problem that they may be, and as the ways to compute them, most fused first.
/// Each `take_` function adds the next node if it can, and then moves that index on.
struct Group {
  ConvProblem problem;
  Layers layers;
  Stage routes;

  void add(const ir::Node& node, const Route& fused, const Route& alone) {
    for (Route& route : routes) route = route + alone;
    routes.insert(routes.begin(), fused);
    layers = layers + node.layers;
  }
};

/// The next node, if it is a T that has work to do and alone reads this one's result.
template <class T>
const ir::Node* sole_reader(const Lowering& lowering, size_t index) {
  const ir::Graph& graph = lowering.graph;
  if (!graph.nodes[index].op->as<ir::Conv>() || lowering.uses.sole_consumer(graph.nodes[index].outputs[0]) != index + 1)
    return nullptr;
  const ir::Node& next = graph.nodes[index + 1];
  return next.op->as<T>() && has_work(graph, next) ? &next : nullptr;
}

bool take_pool(Lowering& lowering, size_t& index, Group& group) {
  const ir::Node* next = sole_reader<ir::Pool>(lowering, index);
  if (!next || next->op->as<ir::Pool>()->kind != ir::PoolKind::max) return false;
  const PoolProblem pooling =
      pool_problem(*next->op, lowering.operand(next->inputs[0]), lowering.place(next->outputs[0], true));
  ConvProblem fused = group.problem;
  fused.pool = pooling.window;
  fused.epilogue.y = pooling.y;
  const std::optional<Route> route = pooled_route(lowering.target, fused, group.layers + next->layers);
  if (!route) return false;
  group.add(*next, *route, {pool_step(lowering.target, pooling, next->layers)});
  ++index;
  return true;
}

bool take_depthwise(Lowering& lowering, size_t& index, Group& group) {
  const ir::Node* next = sole_reader<ir::Conv>(lowering, index);
  if (!next || next->op->as<ir::Conv>()->groups == 1) return false;
  const ConvProblem depthwise = problem_of(lowering, *next);
  const std::optional<Route> route =
      expanded_route(lowering.target, {group.problem, depthwise}, group.layers + next->layers);
  if (!route) return false;
  group.add(*next, *route, conv_route(lowering.target, depthwise, next->layers));
  ++index;
  return true;
}

/// For a group that is a projection shortcut.
void take_main_branch(Lowering& lowering, size_t& index, Group& group) {
  const ir::Node* next = sole_reader<ir::Conv>(lowering, index);
  if (!next) return;
  const ConvProblem main = problem_of(lowering, *next);
  const std::optional<ConvProblem> joined = join(lowering.target, group.problem, main);
  if (!joined) return;
  group.add(*next, conv_route(lowering.target, *joined, group.layers + next->layers),
            conv_route(lowering.target, main, next->layers));
  group.problem = *joined;
  ++index;
}

void take_pointwise(Lowering& lowering, size_t& index, Group& group) {
  const ir::Graph& graph = lowering.graph;
  const Target& target = lowering.target;
  if (index + 1 == graph.nodes.size()) return;
  const ir::ValueId wide = graph.nodes[index].outputs[0];
  const ir::Node& next = graph.nodes[index + 1];
  if (!next.op->as<ir::Product>() || next.inputs[0] != wide || !has_work(graph, next) || is_batched(graph, next) ||
      !group.problem.main.window.is_pointwise())
    return;
  const ChainProblem problem{group.problem, problem_of(lowering, next), lowering.uses.sole_consumer(wide) < 0};
  // A layer that widens is more likely to gain from what follows it.
  if (problem.second.filters() > problem.first.filters()) return;
  const std::optional<Route> route = chained_route(target, problem, group.layers + next.layers);
  if (!route) return;
  group.add(next, *route, conv_route(target, problem.second, next.layers));
  ++index;
}

/// Adds a route that computes the product's input on the way in. That is the result of the elementwise node before it,
/// whose stage then becomes part of this one, or else a tensor that has to be repacked. `alone` is the product's own
/// route, with which the last one starts.
void take_prologue(Lowering& lowering, size_t index, const ConvProblem& problem, const Route& alone, Stage& routes) {
  const ir::Node& node = lowering.graph.nodes[index];
  const ir::ValueId id = node.inputs[0];
  const Operand& x = lowering.operand(id);
  const Route rest(routes.back().begin() + std::ssize(alone), routes.back().end());
  const auto map = lowering.map_stages.find(id);
  if (map != lowering.map_stages.end() && lowering.uses.consumers[id][0] == index &&
      std::ranges::count(node.inputs, id) == 1) {
    const ir::Node& maker = lowering.graph.nodes[lowering.uses.producer[id]];
    const Epilogue prologue =
        Epilogue::without_sum(maker.op->as<ir::Elementwise>()->expr, lowering.inputs_of(maker), x);
    const PrologueProblem fused{problem, as_rows(node, prologue), lowering.uses.sole_consumer(id) < 0};
    if (const std::optional<Route> route = prologue_route(lowering.target, fused, maker.layers + node.layers)) {
      const Route before = std::exchange(lowering.stages[map->second], {})[0];
      for (Route& other : routes) other = before + other;
      routes.insert(routes.begin(), *route + rest);
      return;
    }
  }
  if (alone.size() == 1) return;
  const Epilogue copy = Epilogue::without_sum(ir::Expr::input(0, x.dtype), {&x, 1}, x);
  if (const std::optional<Route> route = prologue_route(lowering.target, {problem, as_rows(node, copy)}, node.layers))
    routes.insert(routes.begin(), *route + rest);
}

}  // namespace

Stage lower_product(Lowering& lowering, size_t& index) {
  const ir::Node& node = lowering.graph.nodes[index];
  const size_t first = index;
  if (!has_work(lowering.graph, node)) return {empty_sum_route(lowering, node)};
  if (is_batched(lowering.graph, node)) return {batched_route(lowering, node)};
  if (std::optional<Stage> stage = lower_siblings(lowering, index)) return *std::move(stage);
  ConvProblem problem = problem_of(lowering, node);
  const Route alone = conv_route(lowering.target, problem, node.layers);
  Group group{problem, node.layers, {alone}};
  if (!take_pool(lowering, index, group) && !take_depthwise(lowering, index, group)) {
    take_main_branch(lowering, index, group);
    take_pointwise(lowering, index, group);
  }
  take_prologue(lowering, first, problem, alone, group.routes);
  if (node.op->as<ir::MatMul>() && group.routes.size() == 1 && alone.size() == 1)
    lowering.linears.emplace(first, Lowering::Linear{lowering.stages.size(), std::move(problem)});
  return std::move(group.routes);
}

}  // namespace burnish::cuda
