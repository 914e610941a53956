// Follows the batch through the graph. In each value it is the outermost factor of one axis.
#include "compress/batch_axis.h"

#include <algorithm>

#include "ir/index_ranges.h"
#include "ir/ops/attention.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/sample.h"
#include "ir/ops/view.h"

namespace burnish::compress {
namespace {

using namespace ir;

/// The value does not depend on the inputs.
constexpr int kNone = -1;
constexpr int kMixed = -2;

int after_reshape(const Shape& from, const Shape& to, int axis) {
  const Dim before = product(Shape(from.begin(), from.begin() + axis));
  for (int i = 0; i < to.size(); ++i)
    if (to[i] != 1 && product(Shape(to.begin(), to.begin() + i)) == before) return i;
  return kMixed;
}

/// Whether `op` treats the positions along `axis` of its input `index` apart, and keeps them there. The axis counts
/// among the `rank` of its output.
bool keeps_apart(const Op& op, size_t index, int64_t axis, int rank) {
  if (op.as<Conv>()) return axis == 0 && index != 1;
  if (op.as<MatMul>()) return axis < rank - (index == 1 ? 2 : 1);
  if (op.as<Attention>()) return axis < rank - 2;
  if (const auto* norm = op.as<Normalize>()) return axis < rank - norm->axes;
  if (const auto* reduce = op.as<Reduce>()) return std::ranges::count(reduce->axes, axis) == 0;
  if (const auto* pad = op.as<Pad>()) return index == 0 && pad->before[axis] == 0 && pad->after[axis] == 0;
  if (const auto* softmax = op.as<Softmax>()) return axis != softmax->axis;
  if (const auto* concat = op.as<Concat>()) return axis != concat->axis;
  if (const auto* sum = op.as<CumSum>()) return axis != sum->axis;
  if (const auto* best = op.as<TopK>()) return axis != best->axis;
  if (op.as<Pool>() || op.as<AdaptivePool>() || op.as<Resize>()) return axis == 0;
  return op.as<Elementwise>() || op.as<Expand>();
}

/// Where the node's output has the batch that its input `index` has along `axis`.
int follow(const Graph& graph, const Node& node, size_t index, int axis) {
  const Shape &from = graph.type(node.inputs[index]).shape, &to = graph.type(node.outputs[0]).shape;
  const auto rank = static_cast<int>(to.size()), added = rank - static_cast<int>(from.size());
  if (node.op->as<Reshape>()) return after_reshape(from, to, axis);
  if (const auto* transpose = node.op->as<Transpose>())
    return static_cast<int>(std::ranges::find(transpose->order, axis) - transpose->order.begin());
  if (const auto* slice = node.op->as<Slice>())
    return from[axis] == to[axis] && slice->steps[axis] == 1 ? axis : kMixed;
  if (const auto* gather = node.op->as<Gather>(); gather && (index == 1 || axis < gather->axis))
    return index == 1 ? static_cast<int>(gather->axis) + axis : axis;
  // Positions may come from any row. Where there is a result for each, as in a transformer's mask, they are its own.
  if (node.op->as<Gather>() || node.op->as<GatherElements>() || node.op->as<Scatter>() || node.op->as<GridSample>())
    return rank > 0 && to[0] == graph.type(graph.inputs[0].value).shape[0] ? 0 : kMixed;
  return added >= 0 && keeps_apart(*node.op, index, axis + added, rank) ? axis + added : kMixed;
}

/// Where the node's outputs have the batch, given where each earlier value has it.
int follow(const Graph& graph, const Node& node, const std::vector<int>& axes) {
  int result = kNone;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (axes[node.inputs[i]] == kNone) continue;
    const int axis = follow(graph, node, i, axes[node.inputs[i]]);
    if (axis == kMixed || (result != kNone && axis != result)) return kMixed;
    result = axis;
  }
  return result;
}

bool inputs_share_first_axis(const Graph& graph) {
  return std::ranges::all_of(graph.inputs, [&](const Port& port) {
    const Shape& shape = graph.type(port.value).shape;
    return !shape.empty() && shape[0] == graph.type(graph.inputs[0].value).shape[0];
  });
}

std::vector<int> axes_of_inputs(const Graph& graph) {
  std::vector<int> axes(graph.values.size(), kNone);
  for (const Port& port : graph.inputs) axes[port.value] = 0;
  return axes;
}

/// Whether `shape` is a multiple of the batch along `axis`, and otherwise does not depend on it.
bool has_batch_only_at(const Shape& shape, int axis, const std::string& batch) {
  for (int i = 0; i < shape.size(); ++i) {
    const Dim for_one = shape[i].bind({{batch, 1}});
    if (shape[i] != (i == axis ? for_one * Dim::symbol(batch) : for_one)) return false;
  }
  return true;
}

/// Whether an attribute uses the batch's size for anything but the output's shape, as `x / x.shape[0]` does.
bool reads_batch_size(const Op& op, const std::string& batch) {
  const auto copy = op.clone();
  return std::ranges::any_of(copy->attributes(), [&](const Attribute& attribute) {
    const auto* sizes = std::get_if<Shape*>(&attribute.field);
    const bool is_output_shape = attribute.name == "shape" || attribute.name == "sizes" || attribute.name == "output";
    return sizes && !is_output_shape && !has_batch_only_at(**sizes, kNone, batch);
  });
}

/// Whether the node looks up or writes positions along the batch, which `follow` takes on trust to be each row's own.
bool indexes_rows(const Node& node, const std::vector<int>& axes) {
  const std::optional<int64_t> axis = indexed_axis(node);
  return axis && axes[node.inputs[0]] == *axis;
}

/// For such a node, whether a row's indices may name another row. Those that are computed from sizes alone are how a
/// transformer's mask has each row name itself.
bool may_cross_rows(const Graph& graph, const Node& node, const std::vector<int>& axes) {
  const ValueId indices = node.inputs[1];
  if (axes[indices] != kNone) return true;
  const std::optional<Tensor>& constant = graph.values[indices].constant;
  if (!constant) return false;
  const Dim &size = graph.type(node.inputs[0]).shape[0], &rows = graph.type(graph.inputs[0].value).shape[0];
  if (axes[node.inputs[0]] != 0 || !size.is_constant() || constant->rank() == 0 || rows != constant->shape()[0])
    return true;
  const Tensor positions = constant->to(DType::i64);
  for (int64_t i = 0; i < positions.count(); ++i) {
    const int64_t span = size.value() / rows.value(), first = i / (positions.count() / rows.value()) * span;
    if (const int64_t at = positions.data<int64_t>()[i]; at < first || at >= first + span) return true;
  }
  return false;
}

}  // namespace

bool has_batch_axis(const Graph& graph) {
  if (!inputs_share_first_axis(graph)) return false;
  if (std::ranges::all_of(graph.inputs, [&](const Port& port) { return graph.type(port.value).shape[0] == 1; }))
    return !graph.inputs.empty();
  std::vector<int> axes = axes_of_inputs(graph);
  for (const Node& node : graph.nodes) {
    const int axis = follow(graph, node, axes);
    if (axis == kMixed || (indexes_rows(node, axes) && may_cross_rows(graph, node, axes))) return false;
    for (const ValueId output : node.outputs) axes[output] = axis;
  }
  return true;
}

bool can_join_calls(const Graph& graph) {
  if (graph.inputs.empty() || !inputs_share_first_axis(graph)) return false;
  const Dim rows = graph.type(graph.inputs[0].value).shape[0];
  const auto batch = rows.as_symbol();
  if (!batch) return false;

  std::vector<int> axes = axes_of_inputs(graph);
  for (const Node& node : graph.nodes) {
    int axis = follow(graph, node, axes);
    if (axis == kMixed || indexes_rows(node, axes) || reads_batch_size(*node.op, *batch)) return false;
    // A constant that is repeated for each row, such as a class token, joins the batch.
    if (const auto* expand = node.op->as<Expand>(); expand && axis == kNone) {
      const auto found = std::ranges::find(expand->shape, rows);
      if (found != expand->shape.end()) axis = static_cast<int>(found - expand->shape.begin());
    }
    for (const ValueId output : node.outputs) {
      if (!has_batch_only_at(graph.type(output).shape, axis, *batch)) return false;
      axes[output] = axis;
    }
  }
  const auto has_rows = [&](const Port& port) {
    const Shape& shape = graph.type(port.value).shape;
    return axes[port.value] == 0 && shape[0] == rows && has_batch_only_at(shape, 0, *batch);
  };
  return std::ranges::all_of(graph.inputs, has_rows) && std::ranges::all_of(graph.outputs, has_rows);
}

}  // namespace burnish::compress
