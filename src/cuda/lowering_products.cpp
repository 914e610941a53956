// Lowers convolutions and products, alone and in the groups that some kernel can fuse.
#include <algorithm>

#include "cuda/lowering.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/tactics.h"
#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

using Layers = std::vector<std::string>;

Layers operator+(Layers a, const Layers& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Route operator+(Route a, const Route& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Tactic library(Tactic tactic) {
  tactic.is_library = true;
  return tactic;
}

Epilogue epilogue_of(const Lowering& lowering, const ir::Node& node, const Operand& y) {
  const bool is_conv = node.op->as<ir::Conv>();
  const auto arranged = [&](const Operand& operand) { return is_conv ? operand.moved_last(1) : operand; };
  Epilogue epilogue{node.op->as<ir::Product>()->epilogue, {}, arranged(y)};
  if (epilogue.expr.empty()) epilogue.expr = ir::Expr::input(0, lowering.graph.type(node.outputs[0]).dtype);
  for (const ir::ValueId id : std::span(node.inputs).subspan(2))
    epilogue.operands.push_back(arranged(lowering.operand(id).broadcast_like(y)));
  return epilogue;
}

/// Each input of an epilogue, as an expression, moved `shift` places on.
std::vector<ir::Expr> inputs_of(const Epilogue& epilogue, int shift) {
  std::vector<ir::Expr> inputs(epilogue.operands.size() + 1, ir::Expr::real(0, DType::f32));
  for (const ir::Term& term : epilogue.expr.terms())
    if (term.fn == ir::Fn::input && term.integer + shift >= 0)
      inputs[term.integer] = ir::Expr::input(term.integer + shift, term.dtype);
  return inputs;
}

ir::Expr zero(DType dtype) { return is_float(dtype) ? ir::Expr::real(0, dtype) : ir::Expr::integer(0, dtype); }

void allow_tf32(const Target& target, ConvProblem& problem, const Layers& layers) {
  const auto is_kept = [&](const std::string& layer) { return target.tf32_except->contains(layer); };
  problem.tf32 = target.tf32_except && problem.main.w.dtype == DType::f32 && problem.main.w.is_constant() &&
                 !problem.is_depthwise() && std::ranges::none_of(layers, is_kept);
  if (problem.tf32) problem.main.w = rounded_to_tf32(problem.main.w);
}

/// Whether tensor cores multiply it as floats of 16 bits.
bool has_16bit_factors(const Target& target, const ConvProblem& problem) {
  return size_of(problem.main.w.dtype) == 2 && target.gpu.multiplies(problem.main.w.dtype);
}

/// Places the node's result, and describes it as a convolution.
ConvProblem problem_of(Lowering& lowering, const ir::Node& node) {
  const Operand x = lowering.operand(node.inputs[0]), w = lowering.operand(node.inputs[1]);
  const auto* conv = node.op->as<ir::Conv>();
  const Operand& y = lowering.place(node.outputs[0], conv, true);
  ConvProblem problem{.epilogue = epilogue_of(lowering, node, y),
                      .factor = lowering.graph.values[node.inputs[1]].storage};
  if (conv) {
    problem.main = {x.moved_last(1), w.moved_last(1),
                    make_window(x, y, {w.shape.begin() + 2, w.shape.end()}, conv->sliding)};
    problem.groups = conv->groups;
  } else if (const auto found = lowering.flattened.find(node.inputs[0]); found != lowering.flattened.end()) {
    Sizes shape = found->second;
    shape[0] = w.shape[0];
    problem.main = {x, filter_matrix(w.viewed(ir::Reshape(ir::to_shape(shape)).view(w).value()).moved_last(1))};
  } else {
    problem.main = {x, w.viewed({{w.shape.end() - 2, w.shape.end()}, {w.strides.end() - 2, w.strides.end()}, w.offset},
                                w.varying >> (w.rank() - 2))};
  }
  problem.main.is_sparse = lowering.has_sparse_weights(node);
  allow_tf32(lowering.target, problem, node.layers);
  return problem;
}

/// The type that `x` is multiplied in, by weights of `dtype`.
DType input_type(const Operand& x, DType dtype) { return ir::is_8bit(dtype) ? x.dtype : dtype; }

/// Copies an input and its weights, where they need it, into the types and layouts that fast kernels want.
void prepare(const Target& target, ConvInput& input, DType dtype, Route& route) {
  const Operand &x = input.x, &w = input.w;
  const DType x_type = input_type(x, dtype);
  if (x.count() > 0 && (x.dtype != x_type || x.is_callers() || !MatrixLayout(x, false).is_vector_rows(x_type)))
    route.push_back(repack(target, input.x, new_rows(x_type, x)));
  if (!w.is_constant() &&
      (w.dtype != dtype || w.is_callers() || w.offset != 0 || w.strides != contiguous_strides(w.shape)))
    route.push_back(repack(target, input.w, new_operand(dtype, w.shape, w.varying)));
}

void prepare(const Target& target, ConvProblem& problem, Route& route) {
  prepare(target, problem.main, problem.factor, route);
  if (problem.joined) prepare(target, *problem.joined, problem.factor, route);
}

/// Windows that tile a thin input, as a vision transformer's do, are best copied out as the rows of a plain product.
void cut_patches(const Target& target, ConvProblem& problem, Route& route) {
  ConvInput& input = problem.main;
  const WindowAxis &h = input.window.h, &w = input.window.w;
  const auto tiles = [](const WindowAxis& a) {
    return a.size == a.stride && a.dilation == 1 && a.before == 0 && a.span(a.out) <= a.in;
  };
  if (input.x.rank() != 4 || input.channels() >= 8 || input.window.taps() == 1 || !tiles(h) || !tiles(w) ||
      problem.groups != 1 || !input.w.is_constant() || !problem.has_fixed_filters())
    return;
  const Sizes& from = input.x.strides;
  const Sizes shape{problem.images(), h.out, w.out, input.channels(), h.size, w.size};
  const Operand rows =
      new_operand(input_type(input.x, problem.factor), {shape[0], h.out, w.out, input.channels() * input.window.taps()},
                  input.x.varying, 3, true);
  route.push_back(copy_step(
      target,
      input.x.viewed({shape, {from[0], from[1] * h.size, from[2] * w.size, from[3], from[1], from[2]}, input.x.offset},
                     input.x.varying),
      rows.viewed(ir::Reshape(ir::to_shape(shape)).view(rows).value(), rows.varying)));
  const Sizes filters{problem.filters(), 1, 1, rows.shape.back()};
  input = {rows,
           dense_operand(filter_matrix(input.w.transposed({0, 3, 1, 2})).memory, input.w.dtype, filters),
           {{}, h.over_output(), w.over_output()}};
}

Step conv_step(const ConvProblem& problem, const Layers& layers, std::vector<Tactic> tactics) {
  const Work work{problem.main.w.dtype, 2.0 * problem.rows() * problem.filters() * problem.depth(),
                  1.0 * problem.bytes()};
  return {problem.text(), layers, std::move(tactics), work};
}

Step pair_step(const ConvProblem& first, const ConvProblem& second, int64_t bytes, const Layers& layers,
               Tactic tactic) {
  Step step = conv_step(first, layers, {std::move(tactic)});
  const Step rest = conv_step(second, {}, {});
  step.key += rest.key;
  step.work.operations += rest.work.operations;
  step.work.bytes = static_cast<double>(bytes);
  return step;
}

Route stem_route(const Target& target, const ConvProblem& problem, const Layers& layers) {
  return {conv_step(
      problem, layers,
      {make_tactic("stem", conv_stem, target, problem), make_tactic("lines", conv_wgmma_stem, target, problem)})};
}

Route conv_route(const Target& target, ConvProblem problem, const Layers& layers) {
  if (is_stem(target, problem)) return stem_route(target, problem, layers);
  Route route;
  cut_patches(target, problem, route);
  prepare(target, problem, route);
  const auto shared = std::make_shared<const ConvProblem>(std::move(problem));
  std::vector<Tactic> tactics;
  for (const auto& [name, function] : {std::pair("resident", &conv_resident),
                                       {"wgmma", conv_wgmma},
                                       {"split", conv_wgmma_split},
                                       {"patches", conv_wgmma_patches},
                                       {"tiled", conv_tiled},
                                       {"depthwise", conv_depthwise},
                                       {"simt", conv_simt}})
    tactics.push_back(make_tactic(name, function, target, shared));
  if (shared->main.is_sparse) tactics.push_back(make_tactic("sparse", conv_wgmma_sparse, target, shared));
  if (!shared->tf32) {  // they would compute in f32, and lose
    tactics.push_back(library(make_tactic("cudnn", conv_cudnn, target, shared)));
    tactics.push_back(library(make_tactic("cublaslt", conv_cublaslt, target, shared)));
  }
  route.push_back(conv_step(*shared, layers, std::move(tactics)));
  return route;
}

/// A convolution and its max pool as one step, if some kernel can do that.
std::optional<Route> pooled_route(const Target& target, ConvProblem problem, const Layers& layers) {
  if (is_stem(target, problem)) return stem_route(target, problem, layers);
  Route route;
  prepare(target, problem, route);
  if (!fits_patches(target, problem)) return std::nullopt;
  return route + Route{conv_step(problem, layers, {make_tactic("patches", conv_wgmma_patches, target, problem)})};
}

/// The two as one step, if they are an expansion and its depthwise convolution.
std::optional<Route> expanded_route(const Target& target, ExpandedProblem problem, const Layers& layers) {
  ConvProblem& expand = problem.expand;
  const Operand& wide = expand.epilogue.y;
  const auto is_wide = [&](const Operand& operand) { return operand.memory == wide.memory; };
  if (!expand.main.window.is_pointwise() || expand.groups != 1 || !expand.has_fixed_filters() ||
      !expand.main.w.is_constant() || !has_16bit_factors(target, expand) || expand.main.channels() % 8 != 0 ||
      !expand.epilogue.is_by_filter() || wide.dtype != expand.main.w.dtype || !problem.depthwise.is_depthwise() ||
      !is_wide(problem.depthwise.main.x) || std::ranges::any_of(problem.depthwise.epilogue.operands, is_wide))
    return std::nullopt;
  Route route;
  prepare(target, expand, route);
  return route +
         Route{pair_step(expand, problem.depthwise, expand.bytes() + problem.depthwise.bytes() - 2 * wide.bytes(),
                         layers, make_tactic("expanded", conv_expanded, target, problem))};
}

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
  std::vector<ir::Expr> inputs = inputs_of(epilogue, -1);
  inputs[0] = zero(inputs_of(epilogue, 0)[0].dtype());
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
  std::vector<ir::Expr> inputs = inputs_of(main.epilogue, 0), added = inputs_of(shortcut.epilogue, operands.size() - 1);
  const std::vector<ir::Expr> moved_down = inputs_of(main.epilogue, -1);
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
  ChainProblem problem{group.problem, problem_of(lowering, next), lowering.uses.sole_consumer(wide) < 0};
  // A layer that widens is more likely to gain from what follows it.
  if (problem.second.filters() > problem.first.filters()) return;
  Route route;
  prepare(target, problem.first, route);
  // With fewer rows, a chain's tiles would leave most of the GPU idle.
  const bool is_large = problem.first.rows() >= 64 * target.gpu.sm_count;
  if (!(is_large ? fits_chain : fits_resident_pair)(target, problem)) return;
  route.push_back(pair_step(problem.first, problem.second, problem.bytes(), group.layers + next.layers,
                            is_large ? make_tactic("chain", conv_wgmma_chain, target, problem)
                                     : make_tactic("pair", conv_resident_pair, target, problem)));
  route.back().key += problem.keeps_first ? " kept" : "";
  group.add(next, route, conv_route(target, problem.second, next.layers));
  ++index;
}

}  // namespace

Step matmul_step(const Target& target, const MatMulProblem& problem, std::vector<std::string> layers) {
  const Operand& y = problem.epilogue.y;
  return make_step("matmul " + problem.epilogue.text(), {problem.a, problem.b}, y, std::move(layers),
                   {make_tactic("simt", matmul_simt, target, problem),
                    library(make_tactic("cublaslt", matmul_cublaslt, target, problem))},
                   Work{problem.b.dtype, 2.0 * y.count() * problem.a.shape.back()});
}

Stage lower_product(Lowering& lowering, size_t& index) {
  const ir::Node& node = lowering.graph.nodes[index];
  const size_t first = index;
  if (!has_work(lowering.graph, node)) return {empty_sum_route(lowering, node)};
  if (is_batched(lowering.graph, node)) return {batched_route(lowering, node)};
  Group group{problem_of(lowering, node), node.layers};
  group.routes = {conv_route(lowering.target, group.problem, node.layers)};
  if (!take_pool(lowering, index, group) && !take_depthwise(lowering, index, group)) {
    take_main_branch(lowering, index, group);
    take_pointwise(lowering, index, group);
  }
  if (index == first && node.op->as<ir::MatMul>() && group.routes[0].size() == 1)
    lowering.linears.emplace(first, Lowering::Linear{lowering.stages.size(), std::move(group.problem)});
  return std::move(group.routes);
}

}  // namespace burnish::cuda
