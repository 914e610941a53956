#include "cpu/real_rows.h"

#include <algorithm>

#include "cpu/layout.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/select_boxes.h"

namespace burnish::cpu {
namespace {

using ir::ValueId;

/// Fewer rows than this take no longer than narrowing them does.
constexpr int64_t kFewestRows = 64;

/// The first axis that is not of size 1, or the rank.
int row_axis(const Sizes& shape) {
  return static_cast<int>(std::ranges::find_if(shape, [](int64_t size) { return size != 1; }) - shape.begin());
}

ir::Strided whole(const Sizes& shape) { return dense(shape, row_major(shape.size())); }

/// Whether `view` stays within the first `width` elements, but for its steps along `axis`.
bool stays_in_row(const ir::Strided& view, int64_t width, int axis) {
  int64_t last = view.offset;
  for (int i = 0; i < view.shape.size(); ++i)
    if (i != axis) last += std::max<int64_t>(0, (view.shape[i] - 1) * view.strides[i]);
  return last < width;
}

/// Goes from the outputs back, and keeps a limit on a value only if all its readers agree on it.
class Search {
 public:
  explicit Search(const ir::Graph& graph)
      : graph_(graph), uses_(graph), rows_(graph.values.size()), is_read_(graph.values.size()) {}

  std::vector<std::optional<RealRows>> run(const plan::OutputCounts& counts) && {
    for (size_t port = 0; port < graph_.outputs.size(); ++port) {
      const Sizes shape = graph_.sizes(graph_.outputs[port].value);
      const int axis = row_axis(shape);
      const bool is_counted =
          port < counts.size() && axis < shape.size() && shape[axis] >= kFewestRows && counts[port][axis];
      read(graph_.outputs[port].value,
           is_counted ? std::optional(RealRows{axis, graph_.outputs[*counts[port][axis]].value}) : std::nullopt);
    }
    for (int index = static_cast<int>(graph_.nodes.size()) - 1; index >= 0; --index) visit(index);
    return std::move(rows_);
  }

 private:
  void read(ValueId value, const std::optional<RealRows>& rows) {
    rows_[value] = !is_read_[value] || rows_[value] == rows ? rows : std::nullopt;
    is_read_[value] = true;
  }

  bool is_table(ValueId value) const {
    return uses_.producer[value] >= 0 && graph_.nodes[uses_.producer[value]].op->as<ir::SelectBoxes>();
  }

  /// Where `value` lies in `table`, if it is a view of that.
  std::optional<ir::Strided> within(ValueId table, ValueId value) const {
    if (value == table) return whole(graph_.sizes(table));
    if (uses_.producer[value] < 0) return {};
    const ir::Node& node = graph_.nodes[uses_.producer[value]];
    const auto* op = node.op->as<ir::ViewOp>();
    const std::optional<ir::Strided> input = op ? within(table, node.inputs[0]) : std::nullopt;
    return input ? op->view(*input) : std::nullopt;
  }

  void visit_view(const ir::ViewOp& op, ValueId input, const std::optional<RealRows>& rows) {
    const ir::Strided from = whole(graph_.sizes(input));
    const int axis = row_axis(from.shape);
    const std::optional<ir::Strided> view = op.view(from);
    if (!view || axis == from.shape.size()) return read(input, {});
    const int64_t width = from.strides[axis];
    if (is_table(input) && stays_in_row(*view, width, -1)) return;  // its first row is always written
    const bool keeps_rows = rows && view->strides[rows->axis] == width && stays_in_row(*view, width, rows->axis);
    read(input, keeps_rows ? std::optional(RealRows{axis, rows->count}) : std::nullopt);
  }

  void visit(int index) {
    const ir::Node& node = graph_.nodes[index];
    std::optional<RealRows>& rows = rows_[node.outputs[0]];
    if (const auto* op = node.op->as<ir::ViewOp>()) return visit_view(*op, node.inputs[0], rows);
    std::optional<std::vector<int>> axes;
    if (rows && is_table(node.outputs[0])) {
      const std::optional<ir::Strided> count = within(node.outputs[0], rows->count);
      if (!count || count->offset != ir::SelectBoxes::kCount) rows.reset();
    } else if (rows) {
      if (uses_.producer[rows->count] < index) axes = row_axes_of_inputs(graph_, node, rows->axis);
      if (!axes) rows.reset();
    }
    for (size_t i = 0; i < node.inputs.size(); ++i)
      read(node.inputs[i], axes && (*axes)[i] >= 0 ? std::optional(RealRows{(*axes)[i], rows->count}) : std::nullopt);
  }

  const ir::Graph& graph_;
  const ir::Uses uses_;
  std::vector<std::optional<RealRows>> rows_;
  std::vector<bool> is_read_;
};

}  // namespace

std::vector<std::optional<RealRows>> find_real_rows(const ir::Graph& graph, const plan::OutputCounts& counts) {
  if (counts.empty()) return {};
  return Search(graph).run(counts);
}

std::optional<std::vector<int>> row_axes_of_inputs(const ir::Graph& graph, const ir::Node& node, int axis) {
  const auto rank_of = [&](ValueId value) { return graph.type(value).rank(); };
  if (node.op->as<ir::Elementwise>()) {
    std::vector<int> axes;
    for (const ValueId input : node.inputs) {
      const int own = axis - (rank_of(node.outputs[0]) - rank_of(input));
      axes.push_back(own >= 0 && graph.sizes(input)[own] != 1 ? own : -1);
    }
    return axes;
  }
  if (const auto* op = node.op->as<ir::Concat>(); op && op->axis > axis) return std::vector(node.inputs.size(), axis);
  if (const auto* op = node.op->as<ir::GatherElements>(); op && op->axis >= axis)
    return std::vector{op->axis == axis ? -1 : axis, axis};
  if (const auto* op = node.op->as<ir::Gather>()) {
    if (axis < op->axis) return std::vector{axis, -1};
    if (axis < op->axis + rank_of(node.inputs[1])) return std::vector{-1, axis - static_cast<int>(op->axis)};
  }
  return {};
}

Tensor real_part(const Place& place, void* address, int axis, const void* count) {
  const int64_t rows = std::clamp<int64_t>(*static_cast<const int64_t*>(count), 0, place.shape()[axis]);
  return place.with(slice(place.at, axis, 0, rows)).tensor(address);
}

}  // namespace burnish::cpu
