// Follows the batch through the graph. In each value it is the outermost factor of one axis.
#include "compress/batch_axis.h"

#include <algorithm>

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

}  // namespace

bool has_batch_axis(const Graph& graph) {
  std::vector<int> axes(graph.values.size(), kNone);
  for (const Port& port : graph.inputs) {
    const Shape& shape = graph.type(port.value).shape;
    if (shape.empty() || shape[0] != graph.type(graph.inputs[0].value).shape[0]) return false;
    axes[port.value] = 0;
  }
  if (std::ranges::all_of(graph.inputs, [&](const Port& port) { return graph.type(port.value).shape[0] == 1; }))
    return !graph.inputs.empty();
  for (const Node& node : graph.nodes) {
    int result = kNone;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (axes[node.inputs[i]] == kNone) continue;
      const int axis = follow(graph, node, i, axes[node.inputs[i]]);
      if (axis == kMixed || (result != kNone && axis != result)) return false;
      result = axis;
    }
    for (const ValueId output : node.outputs) axes[output] = result;
  }
  return true;
}

}  // namespace burnish::compress
