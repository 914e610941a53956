#include "cuda/product_routes.h"

#include <algorithm>

#include "cuda/tactics/filters.h"
#include "cuda/tactics/tactics.h"
#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

Tactic library(Tactic tactic) {
  tactic.is_library = true;
  return tactic;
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

}  // namespace

Epilogue as_rows(const ir::Node& product, Epilogue epilogue) {
  if (!product.op->as<ir::Conv>()) return epilogue;
  for (Operand& operand : epilogue.operands) operand = operand.moved_last(1);
  epilogue.y = epilogue.y.moved_last(1);
  return epilogue;
}

Epilogue epilogue_of(const Lowering& lowering, const ir::Node& product, const Operand& y) {
  Epilogue epilogue{product.op->as<ir::Product>()->epilogue, {}, y};
  if (epilogue.expr.empty()) epilogue.expr = ir::Expr::input(0, lowering.graph.type(product.outputs[0]).dtype);
  for (const ir::ValueId id : std::span(product.inputs).subspan(2))
    epilogue.operands.push_back(lowering.operand(id).broadcast_like(y));
  return as_rows(product, std::move(epilogue));
}

ConvProblem problem_of(const Lowering& lowering, const ir::Node& product, const Operand& y) {
  const Operand &x = lowering.operand(product.inputs[0]), &w = lowering.operand(product.inputs[1]);
  const auto* conv = product.op->as<ir::Conv>();
  ConvProblem problem{.epilogue = epilogue_of(lowering, product, y),
                      .factor = lowering.graph.values[product.inputs[1]].storage};
  if (conv) {
    problem.main = {x.moved_last(1), w.moved_last(1),
                    make_window(x, y, {w.shape.begin() + 2, w.shape.end()}, conv->sliding)};
    problem.groups = conv->groups;
  } else if (const auto found = lowering.flattened.find(product.inputs[0]); found != lowering.flattened.end()) {
    Sizes shape = found->second;
    shape[0] = w.shape[0];
    problem.main = {x, filter_matrix(w.viewed(ir::Reshape(ir::to_shape(shape)).view(w).value()).moved_last(1))};
  } else {
    problem.main = {x, w.viewed({{w.shape.end() - 2, w.shape.end()}, {w.strides.end() - 2, w.strides.end()}, w.offset},
                                w.varying >> (w.rank() - 2))};
  }
  problem.main.is_sparse = lowering.has_sparse_weights(product);
  problem.tf32 = problem.main.w.dtype == DType::f32 && problem.main.w.is_constant() && !problem.is_depthwise() &&
                 allows_tf32(lowering.target, product.layers);
  if (problem.tf32) problem.main.w = rounded_to_tf32(problem.main.w);
  return problem;
}

ConvProblem problem_of(Lowering& lowering, const ir::Node& product) {
  return problem_of(lowering, product, lowering.place(product.outputs[0], product.op->as<ir::Conv>(), true));
}

bool allows_tf32(const Target& target, const Layers& layers) {
  return target.tf32_except &&
         std::ranges::none_of(layers, [&](const std::string& layer) { return target.tf32_except->contains(layer); });
}

bool has_16bit_factors(const Target& target, const ConvProblem& problem) {
  return size_of(problem.main.w.dtype) == 2 && target.gpu.multiplies(problem.main.w.dtype);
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

std::optional<Route> pooled_route(const Target& target, ConvProblem problem, const Layers& layers) {
  if (is_stem(target, problem)) return stem_route(target, problem, layers);
  Route route;
  prepare(target, problem, route);
  if (!fits_patches(target, problem)) return std::nullopt;
  return route + Route{conv_step(problem, layers, {make_tactic("patches", conv_wgmma_patches, target, problem)})};
}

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

std::optional<Route> chained_route(const Target& target, ChainProblem problem, const Layers& layers) {
  Route route;
  prepare(target, problem.first, route);
  // With fewer rows, a chain's tiles would leave most of the GPU idle.
  const bool is_large = problem.first.rows() >= 64 * target.gpu.sm_count;
  if (!(is_large ? fits_chain : fits_resident_pair)(target, problem)) return std::nullopt;
  route.push_back(pair_step(problem.first, problem.second, problem.bytes(), layers,
                            is_large ? make_tactic("chain", conv_wgmma_chain, target, problem)
                                     : make_tactic("pair", conv_resident_pair, target, problem)));
  route.back().key += problem.keeps_first ? " kept" : "";
  return route;
}

std::optional<Route> prologue_route(const Target& target, PrologueProblem problem, const Layers& layers) {
  Operand& x = problem.product.main.x;
  x = new_rows(input_type(x, problem.product.factor), x);
  if (!suits_resident_prologue(target, problem)) return std::nullopt;
  if (!problem.keeps_input) problem.prologue.y = x;
  Step step = conv_step(problem.product, layers, {make_tactic("prologue", conv_resident_prologue, target, problem)});
  step.key += " of " + problem.prologue.text() + (problem.keeps_input ? " kept" : "");
  step.work.bytes = static_cast<double>(problem.bytes());
  return Route{std::move(step)};
}

Step matmul_step(const Target& target, const MatMulProblem& problem, std::vector<std::string> layers) {
  const Operand& y = problem.epilogue.y;
  return make_step("matmul " + problem.epilogue.text(), {problem.a, problem.b}, y, std::move(layers),
                   {make_tactic("simt", matmul_simt, target, problem),
                    library(make_tactic("cublaslt", matmul_cublaslt, target, problem))},
                   Work{problem.b.dtype, 2.0 * y.count() * problem.a.shape.back()});
}

}  // namespace burnish::cuda
