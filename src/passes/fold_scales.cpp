// A run of nodes that is affine in each channel is known by its values at two points, so this evaluates the run at
// zero and at a probe, however it is spelled.
#include <algorithm>
#include <cmath>
#include <map>

#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "passes/float_range.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// So large that a shift cannot disturb the slope, and a power of two, so that dividing by it is exact.
constexpr double kProbe = 0x1p200;

/// What follows a product's sums, up to the value `end`.
struct Run {
  ValueId start, end;
  int channel_axis;
  /// [2, channels] of f64: the results for sums of 0 and of `kProbe`.
  Tensor samples;
  std::vector<ValueId> scale_sources, shift_sources;
  Names layers;
  /// A model's bias is kept even when it is zero, so that an untrained network gets the kernels of a trained one.
  bool has_bias = false;

  int64_t channels() const { return samples.shape()[1]; }
  std::span<double> row(int index) const { return {samples.data<double>() + index * channels(), size_t(channels())}; }
};

/// The degree of `expr` as a polynomial in `variable`, one of its `inputs`. Anything not affine counts as 2.
int degree(const Expr& expr, const std::vector<ValueId>& inputs, ValueId variable) {
  std::vector<int> degrees;
  for (const Term& term : expr.terms()) {
    const auto of = [&](int arg) { return arg < arity(term.fn) ? degrees[term.args[arg]] : 0; };
    int result = std::max({of(0), of(1), of(2)});
    if (term.fn == Fn::input)
      result = inputs[term.integer] == variable;
    else if (term.fn == Fn::mul)
      result = of(0) + of(1);
    else if (term.fn == Fn::div)
      result = of(0) + 2 * of(1);
    else if (term.fn != Fn::add && term.fn != Fn::sub && term.fn != Fn::neg)
      result *= 2;
    degrees.push_back(std::min(result, 2));
  }
  return degrees.back();
}

/// The shape of one value for each channel, among `rank` axes.
Sizes along(int axis, int rank, int64_t channels) {
  Sizes shape(rank, 1);
  shape[axis] = channels;
  return shape;
}

bool has_only(const Expr& expr, Fn a, Fn b) {
  return std::ranges::all_of(expr.terms(), [&](const Term& t) { return arity(t.fn) == 0 || t.fn == a || t.fn == b; });
}

/// Adds `expr` to the run, if it is affine in the run's end and reads nothing else but constants for each channel.
bool extend(const Graph& graph, Run& run, const Expr& expr, const std::vector<ValueId>& inputs) {
  const Shape per_channel = to_shape(along(run.channel_axis, graph.type(run.end).rank(), run.channels()));
  std::vector<Tensor> tensors;
  std::vector<ValueId> constants;
  for (const ValueId input : inputs) {
    const Value& value = graph.values[input];
    if (input == run.end) {
      tensors.push_back(run.samples);
    } else if (value.constant && broadcasts_to(value.type.shape, per_channel)) {
      tensors.push_back(value.constant->reshaped({value.constant->count()}));
      constants.push_back(input);
    } else {
      return false;
    }
  }
  if (degree(expr, inputs, run.end) != 1) return false;
  const Tensor samples(DType::f64, run.samples.shape());
  expr.evaluate(tensors, samples, /*wide=*/true);
  if (!std::ranges::all_of(std::span(samples.data<double>(), samples.count()),
                           [](double x) { return std::isfinite(x); }))
    return false;
  run.samples = samples;
  const auto record = [&](auto& sources) { sources.insert(sources.end(), constants.begin(), constants.end()); };
  if (!has_only(expr, Fn::add, Fn::sub)) record(run.scale_sources);
  record(run.shift_sources);
  run.has_bias |= !constants.empty() && !has_only(expr, Fn::mul, Fn::div);
  return true;
}

/// The longest run after a product with constant weights, if it has a node.
std::optional<Run> find_run(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* product = node.op->as<Product>();
  const ValueId start = node.outputs[0];
  const TensorType& type = graph.type(start);
  if (!product || !graph.values[node.inputs[1]].constant || !is_float(type.dtype)) return std::nullopt;
  const int axis = product->as<Conv>() ? 1 : type.rank() - 1;
  Run run{start, start, axis, Tensor(DType::f64, {2, type.shape[axis].value()})};
  std::ranges::fill(run.row(0), 0);
  std::ranges::fill(run.row(1), kProbe);
  if (!product->epilogue.empty()) {
    std::vector<ValueId> inputs(node.inputs.begin() + 1, node.inputs.end());
    inputs[0] = start;
    if (!extend(graph, run, product->epilogue, inputs)) return std::nullopt;
  }
  for (int index; (index = uses.sole_consumer(run.end)) >= 0;) {
    const Node& next = graph.nodes[index];
    const auto* elementwise = next.op->as<Elementwise>();
    if (!elementwise || !extend(graph, run, elementwise->expr, next.inputs)) break;
    run.end = next.outputs[0];
    run.layers.insert(run.layers.end(), next.layers.begin(), next.layers.end());
  }
  return run.end == start ? std::nullopt : std::optional(run);
}

/// `weights` times `scales` along `axis`, or nothing if their type cannot hold that.
std::optional<Tensor> scaled(const Tensor& weights, const Tensor& scales, int axis) {
  const DType dtype = weights.dtype(), wide = dtype == DType::f64 ? dtype : DType::f32;
  Tensor result(wide, weights.shape());
  const std::array inputs = {weights, scales.reshaped(along(axis, weights.rank(), scales.count())).to(wide)};
  Expr::call(Fn::mul, {Expr::input(0, wide), Expr::input(1, wide)}).evaluate(inputs, result);
  if (dtype == wide) return result;
  const double peak = peak_magnitude(result);
  if (const auto range = FloatRange::of(dtype); range.overflows(peak) || range.underflows(peak)) return std::nullopt;
  return result.to(dtype);
}

Replacement fold(Sweep& sweep, const Run& run) {
  const Node& node = *sweep.producer(run.start);
  const TensorType type = sweep.type(run.start);
  const bool is_conv = node.op->as<Conv>();
  const Tensor scales(DType::f64, {run.channels()}), shifts(DType::f64, {run.channels()});
  bool has_scale = false, has_shift = run.has_bias;
  for (int64_t channel = 0; channel < run.channels(); ++channel) {
    const double shift = shifts.data<double>()[channel] = run.row(0)[channel];
    const double scale = scales.data<double>()[channel] = (run.row(1)[channel] - shift) / kProbe;
    has_scale |= scale != 1;
    has_shift |= shift != 0;
  }
  if (size_of(type.dtype) < 4 && FloatRange::of(type.dtype).overflows(peak_magnitude(shifts.to(DType::f32))))
    return std::nullopt;

  std::vector<ValueId> inputs = {node.inputs[0], node.inputs[1]};
  const auto by_channel = [&](const Tensor& values) {
    return (is_conv ? values.reshaped(along(1, type.rank(), run.channels())) : values).to(type.dtype);
  };
  Expr epilogue;
  if (has_scale && is_8bit(sweep.type(inputs[1]).dtype)) {
    inputs.push_back(sweep.add_constant(by_channel(scales), run.scale_sources));
    epilogue = Expr::call(Fn::mul, {Expr::input(0, type.dtype), Expr::input(1, type.dtype)});
  } else if (has_scale) {
    const Tensor& original = *sweep.constant(inputs[1]);
    const std::optional<Tensor> weights = scaled(original, scales, is_conv ? 0 : original.rank() - 2);
    if (!weights) return std::nullopt;
    std::vector<ValueId> sources = run.scale_sources;
    sources.insert(sources.begin(), inputs[1]);
    inputs[1] = sweep.add_constant(*weights, sources);
  }
  if (has_shift) {
    const Expr bias = Expr::input(static_cast<int>(inputs.size()) - 1, type.dtype);
    inputs.push_back(sweep.add_constant(by_channel(shifts), run.shift_sources));
    epilogue = Expr::call(Fn::add, {epilogue.empty() ? Expr::input(0, type.dtype) : epilogue, bias});
  }
  return sweep.add_node(with_epilogue(*node.op, epilogue), inputs, joined(node.layers, run.layers));
}

}  // namespace

void fold_scales(Graph& graph) {
  const Uses uses(graph);
  std::map<ValueId, Run> runs;  // by `end`
  for (const Node& node : graph.nodes)
    if (const std::optional<Run> run = find_run(graph, uses, node)) runs.emplace(run->end, *run);
  Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
    const auto run = runs.find(node.outputs[0]);
    return run == runs.end() ? std::nullopt : fold(sweep, run->second);
  });
}

}  // namespace burnish::passes
