// A channel's importance is the part of the outputs' variance that passes through it: its part of what each layer that
// reads it gives, times that layer's part of the outputs. The block that loses least for its arithmetic goes first.
#include "compress/prune_choose.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/message.h"
#include "ir/cost.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"

namespace burnish::compress {
namespace {

using namespace ir;
using passes::Channels;
using passes::Filtering;
using Numbers = std::vector<double>;

double sum_of(std::span<const double> numbers) { return std::reduce(numbers.begin(), numbers.end()); }

/// Whether the node is `fn` of its two inputs.
bool is_call(const Node& node, Fn fn) {
  const auto* elementwise = node.op->as<Elementwise>();
  return elementwise && node.inputs.size() == 2 && elementwise->expr.terms().size() == 3 &&
         elementwise->expr.terms()[2].fn == fn;
}

bool joins_branches(const Graph& graph, const Node& node) {
  const auto is_activation = [&](ValueId id) { return !graph.values[id].constant && is_float(graph.type(id).dtype); };
  return (node.op->as<Concat>() || is_call(node, Fn::add)) && std::ranges::all_of(node.inputs, is_activation);
}

bool reads_channels(const Graph& graph, const Channels& channels, const Node& node) {
  return passes::filtering_of(graph, node) == Filtering::dense &&
         channels.layouts[node.inputs[0]].axis == passes::channel_axis(graph, node);
}

/// Of each channel of a value, or of the whole of one whose channels are not followed.
class Spread {
 public:
  void add(const Tensor& tensor, int axis) {
    const Tensor floats = tensor.to(DType::f32);
    const int64_t channels = axis < 0 ? 1 : floats.shape()[axis];
    const int64_t inner = element_count(std::span(floats.shape()).subspan(axis + 1));
    sums_.resize(channels);
    squares_.resize(channels);
    count_ += static_cast<double>(floats.count()) / static_cast<double>(channels);
    for (int64_t run = 0; run * inner < floats.count(); ++run) {
      double sum = 0, square = 0;
      for (const double x : std::span(floats.data<float>() + run * inner, inner)) {
        sum += x;
        square += x * x;
      }
      sums_[run % channels] += sum;
      squares_[run % channels] += square;
    }
  }

  /// The sum of the squares about the mean. It is 0 for a channel that holds an infinity, as a mask does.
  double of(size_t channel) const {
    const double spread = squares_[channel] - sums_[channel] * sums_[channel] / count_;
    return std::isfinite(spread) ? std::max(spread, 0.0) : 0;
  }

  double total() const {
    double sum = 0;
    for (size_t channel = 0; channel < sums_.size(); ++channel) sum += of(channel);
    return sum;
  }

 private:
  Numbers sums_, squares_;
  double count_ = 0;
};

using Spreads = std::map<ValueId, Spread>;

Spreads measure_spreads(const Graph& graph, const Channels& channels, const SampleSet& samples, const Load& load,
                        const ProgressCallback& progress) {
  std::set<ValueId> wanted;
  for (const Node& node : graph.nodes) {
    if (reads_channels(graph, channels, node)) wanted.insert(node.inputs[0]);
    if (joins_branches(graph, node)) wanted.insert(node.inputs.begin(), node.inputs.end());
  }
  Spreads spreads;
  const auto add = [&](ValueId id, const Tensor& tensor) { spreads[id].add(tensor, channels.layouts[id].axis); };
  observe(graph, std::vector(wanted.begin(), wanted.end()), load, samples, add, progress);
  return spreads;
}

/// By value, its part of the outputs. Branches that are added or concatenated share their result's by their spreads.
Numbers parts_of_outputs(const Graph& graph, const Spreads& spreads) {
  Numbers parts(graph.values.size());
  for (const Port& port : graph.outputs) parts[port.value] = 1;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    double part = 0, total = 0;
    for (const ValueId output : node->outputs) part = std::max(part, parts[output]);
    if (joins_branches(graph, *node))
      for (const ValueId input : node->inputs) total += spreads.at(input).total();
    for (const ValueId input : node->inputs)
      parts[input] = std::min(1.0, parts[input] + part * (total > 0 ? spreads.at(input).total() / total : 1));
  }
  return parts;
}

/// What the scales and shifts after a product, such as a batch norm, multiply each of its filters by.
Numbers gains_of(const Graph& graph, const Uses& uses, const Node& product) {
  Numbers gains(graph.sizes(product.inputs[1])[0], 1);
  for (int next = uses.sole_consumer(product.outputs[0]); next >= 0;) {
    const Node& node = graph.nodes[next];
    if (!is_call(node, Fn::add) && !is_call(node, Fn::mul)) break;
    const auto& constant = graph.values[node.inputs[graph.values[node.inputs[0]].constant ? 0 : 1]].constant;
    if (!constant || constant->count() != std::ssize(gains)) break;
    const Tensor scales = constant->to(DType::f64);
    for (size_t i = 0; is_call(node, Fn::mul) && i < gains.size(); ++i) gains[i] *= scales.data<double>()[i];
    next = uses.sole_consumer(node.outputs[0]);
  }
  return gains;
}

/// By group and channel.
std::vector<Numbers> importances(const Graph& graph, const Channels& channels, const Spreads& spreads) {
  std::vector<Numbers> result;
  result.reserve(channels.groups.size());
  for (const Channels::Group& group : channels.groups) result.emplace_back(group.width);
  const Numbers parts = parts_of_outputs(graph, spreads);
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (!reads_channels(graph, channels, node)) continue;
    const Tensor weights = graph.values[node.inputs[1]].constant->to(DType::f32);
    const int64_t count = weights.shape()[1], cells = weights.count() / weights.shape()[0] / count;
    Numbers passed(count);
    const float* weight = weights.data<float>();
    for (const double gain : gains_of(graph, uses, node))
      for (double& each : passed)
        for (const float* end = weight + cells; weight != end; ++weight) each += gain * gain * *weight * *weight;
    for (int64_t i = 0; i < count; ++i) passed[i] *= spreads.at(node.inputs[0]).of(i);
    const double total = sum_of(passed);
    for (int64_t i = 0; total > 0 && i < count; ++i) {
      const auto [group, index] = channels.layouts[node.inputs[0]].positions[i];
      result[group][index] += parts[node.outputs[0]] * passed[i] / total;
    }
  }
  return result;
}

/// The graph's arithmetic, for any widths of its groups.
class Arithmetic {
 public:
  Arithmetic(const Graph& graph, const Channels& channels, const Bindings& sizes) {
    for (const Node& node : graph.nodes) {
      if (!node.op->as<Product>()) continue;
      const bool reads = reads_channels(graph, channels, node);
      layers_.push_back({ir::operations(graph, node, sizes), reads ? mix_of(channels, node.inputs[0]) : Mix(),
                         mix_of(channels, node.outputs[0])});
    }
  }

  double at(const Sizes& widths) const {
    const auto left = [&](const Mix& mix) {
      double part = mix.empty() ? 1 : 0;
      for (const auto& [group, each] : mix) part += each * static_cast<double>(widths[group]);
      return part;
    };
    double total = 0;
    for (const Layer& layer : layers_) total += layer.operations * left(layer.input) * left(layer.result);
    return total;
  }

 private:
  /// By group, the part of a value that each of its channels is.
  using Mix = std::map<int, double>;
  struct Layer {
    double operations;
    Mix input, result;
  };

  static Mix mix_of(const Channels& channels, ValueId value) {
    const auto& positions = channels.layouts[value].positions;
    Mix mix;
    for (const auto& [group, index] : positions)
      mix[group] += 1 / static_cast<double>(std::ssize(positions) * channels.groups[group].width);
    return mix;
  }

  std::vector<Layer> layers_;
};

/// The next narrower width that suits tensor cores, or `width` itself if the group must not lose more.
int64_t narrower(const Channels::Group& group, int64_t width) {
  const int64_t multiple = passes::channel_multiple(group.width), next = (width - 1) / multiple * multiple;
  return group.is_fixed || next == 0 || 8 * next < group.width ? width : next;
}

/// `ranked` has each group's importances, the greatest first.
Sizes choose_widths(const Channels& channels, const std::vector<Numbers>& ranked, const Arithmetic& arithmetic,
                    double share) {
  Sizes widths;
  for (const Channels::Group& group : channels.groups) widths.push_back(group.width);
  const double whole = arithmetic.at(widths);
  for (double left = whole; left > whole * (1 - share); left = arithmetic.at(widths)) {
    std::optional<std::pair<double, size_t>> best;
    for (size_t group = 0; group < widths.size(); ++group) {
      const int64_t width = widths[group], next = narrower(channels.groups[group], width);
      if (next == width) continue;
      widths[group] = next;
      const double saved = left - arithmetic.at(widths);
      widths[group] = width;
      // A loss weighs more as less of the group is left to make up for it.
      const std::span<const double> all = ranked[group];
      const double lost = sum_of(all.subspan(next, width - next));
      const double cost = (lost > 0 ? lost * sum_of(all) / sum_of(all.first(next)) : 0) / saved;
      if (!best || cost < best->first) best = {cost, group};
    }
    if (!best) {
      fail(
          "only {:.0f}% of this model's arithmetic can be removed, where {:.0f}% is asked for: a layer keeps an eighth "
          "of its channels, and all those that an output or a norm, softmax, slice or the like reads",
          std::floor(100 * (1 - left / whole)), 100 * share);
    }
    widths[best->second] = narrower(channels.groups[best->second], widths[best->second]);
  }
  return widths;
}

}  // namespace

double total_operations(const Graph& graph, const Bindings& sizes) {
  double total = 0;
  for (const Node& node : graph.nodes)
    if (node.op->as<Product>()) total += ir::operations(graph, node, sizes);
  return total;
}

Channels::Choice choose_channels(const Graph& graph, const Channels& channels, double share, const SampleSet& samples,
                                 const Load& load, const ProgressCallback& progress) {
  const std::vector<Numbers> importance =
      importances(graph, channels, measure_spreads(graph, channels, samples, load, progress));
  std::vector<Numbers> ranked = importance;
  for (Numbers& group : ranked) std::ranges::sort(group, std::greater());
  const Sizes widths = choose_widths(channels, ranked, Arithmetic(graph, channels, samples.sizes()), share);

  Channels::Choice choice = channels.all();
  for (size_t group = 0; group < widths.size(); ++group) {
    Sizes order(importance[group].size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t index) { return importance[group][index]; });
    for (const int64_t index : std::span(order).subspan(widths[group])) choice[group][index] = false;
  }
  return choice;
}

}  // namespace burnish::compress
