#include "passes/channels.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/view.h"

namespace burnish::passes {
namespace {

using namespace ir;
using Layout = Channels::Layout;

class Follower {
 public:
  Follower(const Graph& graph, Channels& channels) : graph_(graph), channels_(channels) {}

  void visit(const Node& node, bool may_change) {
    Layout result = may_change ? follow(node) : Layout();
    if (result.positions.empty())
      for (const ValueId input : node.inputs) fix(layout(input));
    else
      channels_.layouts[node.outputs[0]] = std::move(result);
  }

  /// Gives merged groups one number, and leaves the others with no width.
  void finish() {
    for (const Port& port : graph_.outputs) fix(layout(port.value));
    for (int group = 0; group < std::ssize(parents_); ++group) {
      if (root(group) == group) continue;
      channels_.groups[root(group)].is_fixed |= channels_.groups[group].is_fixed;
      channels_.groups[group] = {.is_fixed = true};
    }
    for (Layout& each : channels_.layouts)
      for (Channels::Channel& channel : each.positions) channel.group = root(channel.group);
  }

 private:
  const Layout& layout(ValueId value) const { return channels_.layouts[value]; }

  int root(int group) {
    while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
    return group;
  }

  Layout new_group(int axis, int64_t width) {
    const int group = parents_.emplace_back(static_cast<int>(parents_.size()));
    channels_.groups.push_back({width});
    Layout result{axis};
    for (int64_t index = 0; index < width; ++index) result.positions.push_back({group, index});
    return result;
  }

  void fix(const Layout& fixed) {
    for (const Channels::Channel& channel : fixed.positions) channels_.groups[channel.group].is_fixed = true;
  }

  /// The layout of the node's result. None fixes all that the node reads.
  Layout follow(const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1) return {};
    const DType dtype = graph_.type(node.outputs[0]).dtype;
    if (is_8bit(dtype) || (!is_float(dtype) && dtype != DType::boolean)) return {};
    if (node.op->as<Product>()) return through_product(node);
    if (node.op->as<Elementwise>()) return coupled({}, node.inputs, node.outputs[0]);
    if (const auto* concat = node.op->as<Concat>()) return concatenated(node, static_cast<int>(concat->axis));

    const Layout& input = layout(node.inputs[0]);
    if (input.positions.empty()) return {};
    if (node.op->as<Reshape>()) return reshaped(node, input);
    if (const auto* transpose = node.op->as<Transpose>())
      return {static_cast<int>(std::ranges::find(transpose->order, input.axis) - transpose->order.begin()),
              input.positions};
    return keeps_apart(*node.op, input.axis) ? input : Layout();
  }

  static bool keeps_apart(const Op& op, int axis) {
    if (const auto* reduce = op.as<Reduce>()) return std::ranges::count(reduce->axes, axis) == 0;
    if (const auto* pad = op.as<Pad>()) return pad->before[axis] == 0 && pad->after[axis] == 0;
    return axis == 1 && (op.as<Pool>() || op.as<AdaptivePool>() || op.as<Resize>());
  }

  Layout through_product(const Node& node) {
    const Filtering filtering = filtering_of(graph_, node);
    const int axis = channel_axis(graph_, node);
    const Layout& input = layout(node.inputs[0]);
    if (filtering == Filtering::other || (filtering == Filtering::depthwise && input.axis != axis)) return {};
    if (input.axis != axis) fix(input);
    Layout sums = filtering == Filtering::dense ? new_group(axis, graph_.sizes(node.inputs[1])[0]) : input;
    Layout result = coupled(sums, std::span(node.inputs).subspan(2), node.outputs[0]);
    if (!result.positions.empty() || filtering == Filtering::depthwise) return result;
    // Its own channels have to stay, but not those that it reads.
    for (const ValueId operand : std::span(node.inputs).subspan(2)) fix(layout(operand));
    fix(sums);
    return sums;
  }

  /// Merges the groups of `operands` with each other and with those of `result`, if that has any yet.
  Layout coupled(Layout result, std::span<const ValueId> operands, ValueId output) {
    const TensorType& type = graph_.type(output);
    for (const ValueId operand : operands) {
      const Layout& own = layout(operand);
      if (own.positions.size() < 2) continue;
      const int axis = own.axis + type.rank() - graph_.type(operand).rank();
      if (result.positions.empty()) result = {axis, own.positions};
      if (axis != result.axis || !merge(result, own)) return {};
    }
    if (result.positions.empty()) return {};
    for (const ValueId operand : operands) {
      const Value& value = graph_.values[operand];
      const int axis = operand_axis(result.axis, type.rank(), value.type.rank());
      const bool repeats = axis < 0 || value.type.shape[axis] == 1;
      if (repeats) fix(layout(operand));
      if (!repeats && !value.constant && layout(operand).positions.size() < 2) return {};
    }
    return result;
  }

  bool merge(const Layout& a, const Layout& b) {
    const auto are_alike = [&](const Channels::Channel& x, const Channels::Channel& y) {
      return x.index == y.index && channels_.groups[x.group].width == channels_.groups[y.group].width;
    };
    if (!std::ranges::equal(a.positions, b.positions, are_alike)) return false;
    for (size_t i = 0; i < a.positions.size(); ++i) parents_[root(b.positions[i].group)] = root(a.positions[i].group);
    return true;
  }

  Layout concatenated(const Node& node, int axis) {
    const auto is_followed = [&](ValueId input) { return layout(input).axis == axis; };
    if (std::ranges::none_of(node.inputs, is_followed) || !graph_.type(node.outputs[0]).shape[axis].is_constant())
      return {};
    Layout result{axis};
    for (const ValueId input : node.inputs) {
      const Layout part = is_followed(input) ? layout(input) : new_group(axis, graph_.type(input).shape[axis].value());
      if (!is_followed(input)) {
        fix(layout(input));
        fix(part);
      }
      result.positions.insert(result.positions.end(), part.positions.begin(), part.positions.end());
    }
    return result;
  }

  /// The channels must become the outermost part of one axis.
  Layout reshaped(const Node& node, const Layout& input) const {
    const Shape &from = graph_.type(node.inputs[0]).shape, &to = graph_.type(node.outputs[0]).shape;
    const Dim outer = product({from.begin(), from.begin() + input.axis});
    const int64_t count = std::ssize(input.positions);
    for (int axis = 0; axis < std::ssize(to); ++axis) {
      if (!to[axis].is_constant() || to[axis].value() % count != 0 || product({to.begin(), to.begin() + axis}) != outer)
        continue;
      Layout result{axis};
      for (const Channels::Channel& channel : input.positions)
        result.positions.insert(result.positions.end(), to[axis].value() / count, channel);
      return result;
    }
    return {};
  }

  const Graph& graph_;
  Channels& channels_;
  std::vector<int> parents_;
};

}  // namespace

Filtering filtering_of(const Graph& graph, const Node& node) {
  if (!node.op->as<Product>()) return Filtering::other;
  const std::optional<Tensor>& weights = graph.values[node.inputs[1]].constant;
  if (!weights || !is_float(weights->dtype()) || is_8bit(weights->dtype()) || weights->count() == 0)
    return Filtering::other;
  const auto* conv = node.op->as<Conv>();
  if (conv ? conv->groups == 1 : weights->rank() == 2) return Filtering::dense;
  return conv && conv->groups == weights->shape()[0] && weights->shape()[1] == 1 ? Filtering::depthwise
                                                                                 : Filtering::other;
}

int channel_axis(const Graph& graph, const Node& product) {
  return product.op->as<Conv>() ? 1 : graph.type(product.outputs[0]).rank() - 1;
}

Channels::Channels(const Graph& graph, const std::function<bool(const Node&)>& may_change)
    : layouts(graph.values.size()) {
  Follower follower(graph, *this);
  for (const Node& node : graph.nodes) follower.visit(node, !may_change || !node.op->as<Product>() || may_change(node));
  follower.finish();
}

Channels::Choice Channels::all() const {
  Choice choice;
  for (const Group& group : groups) choice.emplace_back(group.width, true);
  return choice;
}

Sizes Channels::kept(ValueId value, const Choice& choice) const {
  const std::vector<Channel>& positions = layouts[value].positions;
  Sizes result;
  for (int64_t i = 0; i < std::ssize(positions); ++i)
    if (choice[positions[i].group][positions[i].index]) result.push_back(i);
  return result;
}

bool Channels::shrinks(ValueId value, const Choice& choice) const {
  return kept(value, choice).size() < layouts[value].positions.size();
}

Tensor take(const Tensor& tensor, int axis, std::span<const int64_t> positions) {
  Sizes shape = tensor.shape();
  const int64_t size = std::exchange(shape[axis], std::ssize(positions));
  const int64_t outer = element_count(std::span(shape).first(axis));
  const size_t run = element_count(std::span(shape).subspan(axis + 1)) * size_of(tensor.dtype());
  Tensor result(tensor.dtype(), shape);
  char* next = result.data<char>();
  for (int64_t i = 0; i < outer; ++i) {
    for (const int64_t position : positions) {
      std::memcpy(next, tensor.data<char>() + (i * size + position) * run, run);
      next += run;
    }
  }
  return result;
}

Tensor take_operand(const Tensor& operand, int axis, int result_rank, std::span<const int64_t> positions) {
  const int own = operand_axis(axis, result_rank, operand.rank());
  return own < 0 || operand.shape()[own] == 1 ? operand : take(operand, own, positions);
}

}  // namespace burnish::passes
