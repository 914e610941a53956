// A channel can go if each dense product that reads it either gives it no weight, or finds it uniform. What a uniform
// channel added to the sums joins the bias; padding holds zeros instead, so that much is taken back at the borders.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/message.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"
#include "ir/zeros.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/uniform_channels.h"

namespace burnish::passes {
namespace {

using namespace ir;

bool has_zeros(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return filtering_of(graph, node) != Filtering::other && Zeros(*graph.values[node.inputs[1]].constant).any();
  });
}

/// Brings back dead channels until the count suits tensor cores.
void round_up(std::vector<bool>& stays) {
  const int64_t multiple = channel_multiple(std::ssize(stays));
  int64_t count = std::ranges::count(stays, true);
  for (size_t i = 0; i < stays.size() && (count == 0 || count % multiple != 0); ++i) {
    count += !stays[i];
    stays[i] = true;
  }
}

Channels::Choice choose(const Graph& graph, const Channels& channels, const std::vector<Levels>& levels) {
  Channels::Choice stays;
  for (const Channels::Group& group : channels.groups) stays.emplace_back(group.width, group.is_fixed);
  for (const Node& node : graph.nodes) {
    if (filtering_of(graph, node) != Filtering::dense) continue;
    const Channels::Layout& input = channels.layouts[node.inputs[0]];
    if (input.axis != channel_axis(graph, node)) continue;
    const Zeros zeros(*graph.values[node.inputs[1]].constant);
    for (size_t i = 0; i < input.positions.size(); ++i)
      if (!zeros.channels[i] && !levels[node.inputs[0]][i])
        stays[input.positions[i].group][input.positions[i].index] = true;
  }
  std::ranges::for_each(stays, round_up);
  return stays;
}

/// [filters, 1, window...] of f64: what the channels that are not `kept` add to a sum at each cell of the window.
Tensor lost_sums(const Tensor& weights, Levels levels, const Sizes& kept) {
  for (const int64_t channel : kept) levels[channel].reset();
  Sizes shape = weights.shape();
  const int64_t channels = std::exchange(shape[1], 1), cells = element_count(shape) / shape[0];
  Tensor sums(DType::f64, shape);
  std::fill_n(sums.data<double>(), sums.count(), 0);
  const Tensor wide = weights.to(DType::f64);
  for (int64_t filter = 0; filter < shape[0]; ++filter)
    for (int64_t channel = 0; channel < channels; ++channel)
      for (int64_t cell = 0; levels[channel] && cell < cells; ++cell)
        sums.data<double>()[filter * cells + cell] +=
            *levels[channel] * wide.data<double>()[(filter * channels + channel) * cells + cell];
  return sums;
}

class Shrinker {
 public:
  Shrinker(Graph& graph, const Channels& channels, const std::vector<Levels>& levels, const Channels::Choice& choice)
      : graph_(graph), channels_(channels), levels_(levels), choice_(choice) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const ValueId output = node.outputs[0];
      const bool reads_fewer = node.op->as<Product>() && shrinks(node.inputs[0]);
      const bool is_dense = filtering_of(graph_, node) == Filtering::dense;
      if (shrinks(output)) drop_results(node, is_dense);
      if (reads_fewer && is_dense) drop_inputs(node);
      if (shrinks(output)) graph_.values[output].type = graph_.infer(node)[0];
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  bool shrinks(ValueId value) const { return channels_.shrinks(value, choice_); }
  Tensor constant(ValueId value) const { return *graph_.values[value].constant; }

  ValueId derived(const Tensor& tensor, ValueId source) {
    const ValueId value = graph_.add_constant(tensor);
    graph_.values[value].origins = graph_.values[source].origins;
    return value;
  }

  void drop_results(Node& node, bool is_dense) {
    const ValueId output = node.outputs[0];
    const int axis = channels_.layouts[output].axis, rank = graph_.type(output).rank();
    const Sizes kept = channels_.kept(output, choice_);
    if (const auto* reshape = node.op->as<Reshape>()) {
      Shape shape = reshape->shape;
      shape[axis] = std::ssize(kept);
      node.op = std::make_shared<Reshape>(shape);
    }
    const bool is_product = node.op->as<Product>();
    if (!is_product && !node.op->as<Elementwise>()) return;
    for (ValueId& operand : std::span(node.inputs).subspan(is_product ? 2 : 0))
      if (graph_.values[operand].constant)
        operand = derived(take_operand(constant(operand), axis, rank, kept), operand);
    if (is_product) node.inputs[1] = derived(take(constant(node.inputs[1]), 0, kept), node.inputs[1]);
    if (is_product && !is_dense) {
      auto depthwise = std::make_shared<Conv>(*node.op->as<Conv>());
      depthwise->groups = std::ssize(kept);
      node.op = depthwise;
    }
  }

  void drop_inputs(Node& node) {
    const Sizes kept = channels_.kept(node.inputs[0], choice_);
    const Tensor weights = constant(node.inputs[1]), lost = lost_sums(weights, levels_[node.inputs[0]], kept);
    node.inputs[1] = derived(take(weights, 1, kept), node.inputs[1]);
    if (std::all_of(lost.data<double>(), lost.data<double>() + lost.count(), [](double x) { return x == 0; })) return;

    const int64_t filters = lost.shape()[0], cells = lost.count() / filters;
    Sizes shape(weights.rank() - 1, 1);
    shape[0] = filters;
    const Tensor shift(DType::f64, shape);
    for (int64_t i = 0; i < filters; ++i)
      shift.data<double>()[i] = std::reduce(lost.data<double>() + i * cells, lost.data<double>() + (i + 1) * cells);
    const bool has_bias = join_bias(node, shift);
    if (is_padded(*node.op)) add_to_sums(node, border_correction(node, lost, shift), has_bias);
    if (!has_bias) add_to_sums(node, derived(shift.to(weights.dtype()), node.inputs[1]), false);
  }

  /// Adds `shift` to the bias, if that is all that the epilogue has.
  bool join_bias(Node& node, const Tensor& shift) {
    const DType dtype = graph_.type(node.inputs[1]).dtype;
    const Expr add = Expr::call(Fn::add, {Expr::input(0, dtype), Expr::input(1, dtype)});
    if (node.inputs.size() != 3 || node.op->as<Product>()->epilogue.text() != add.text()) return false;
    const std::optional<Tensor> bias = graph_.values[node.inputs[2]].constant;
    if (!bias || bias->rank() < shift.rank() || bias->count() != shift.count() ||
        !broadcasts_to(to_shape(shift.shape()), to_shape(bias->shape())))
      return false;
    const Tensor sum(dtype, bias->shape());
    add.evaluate(std::array{*bias, shift}, sum, /*wide=*/true);
    node.inputs[2] = derived(sum, node.inputs[2]);
    return true;
  }

  /// Makes the epilogue add `addend` before anything else or, if it only adds a bias, after that.
  void add_to_sums(Node& node, ValueId addend, bool after_bias) {
    const DType dtype = graph_.type(addend).dtype;
    std::vector<Expr> inputs{Expr::input(0, dtype)};
    for (const ValueId operand : std::span(node.inputs).subspan(2))
      inputs.push_back(Expr::input(static_cast<int>(inputs.size()), graph_.type(operand).dtype));
    const Expr& old = node.op->as<Product>()->epilogue;
    inputs[0] =
        Expr::call(Fn::add, {after_bias ? old : inputs[0], Expr::input(static_cast<int>(inputs.size()), dtype)});
    node.op = with_epilogue(*node.op, after_bias || old.empty() ? inputs[0] : old.substitute(inputs));
    node.inputs.push_back(addend);
  }

  /// [1, filters, spatial...]: `lost` slid over one image of ones, less the `shift` that a whole window gives. That
  /// holds at any size, and folds into a constant once the size is known.
  ValueId border_correction(const Node& node, const Tensor& lost, const Tensor& shift) {
    const DType dtype = graph_.type(node.inputs[1]).dtype;
    Shape shape = graph_.type(node.inputs[0]).shape;
    shape[0] = shape[1] = 1;
    const Tensor ones(DType::f64, is_constant(shape) ? to_sizes(shape) : Sizes(shape.size(), 1));
    std::fill_n(ones.data<double>(), ones.count(), 1);
    // With the layer's own names too, so that a glob which keeps it in FP32 keeps this.
    const Names layers = joined({(node.layers.empty() ? "" : node.layers.front()) + " (border)"}, node.layers);
    ValueId image = graph_.add_constant(ones.to(dtype));
    if (!is_constant(shape)) image = graph_.add(Expand(shape), {image}, layers);
    Conv conv(node.op->as<Conv>()->sliding);
    conv.epilogue = Expr::call(Fn::sub, {Expr::input(0, dtype), Expr::input(1, dtype)});
    return graph_.add(conv, {image, derived(lost.to(dtype), node.inputs[1]), derived(shift.to(dtype), node.inputs[1])},
                      layers);
  }

  Graph& graph_;
  const Channels& channels_;
  const std::vector<Levels>& levels_;
  const Channels::Choice& choice_;
};

}  // namespace

void remove_zero_filters(Graph& graph) {
  if (!has_zeros(graph)) return;
  const Channels channels(graph);
  const std::vector<Levels> levels = find_uniform_channels(graph, channels);
  const Channels::Choice choice = choose(graph, channels, levels);
  int64_t removed = 0;
  for (const std::vector<bool>& stays : choice) removed += std::ranges::count(stays, false);
  if (removed == 0) return;
  Shrinker(graph, channels, levels, choice).run();
  log_message(LogLevel::debug, "{} channels are constant or unread, and are removed", removed);
}

}  // namespace burnish::passes
