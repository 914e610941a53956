// Where each result of a `Lowering` lies, and in which layout.
#include <algorithm>

#include "base/indexing.h"
#include "cuda/lowering.h"

namespace burnish::cuda {

std::optional<Operand> Lowering::place_at_home(ir::ValueId id, int inner_axis) {
  const auto found = homes_.find(id);
  if (found == homes_.end() || inner_axis < 0) return std::nullopt;
  const Home& home = found->second;
  const DType dtype = graph.values[id].storage;
  // Readers want whole vectors in our own memory, and one kernel serves all shapes only if they are aligned alike.
  const bool takes_any_layout = home.is_private && varying(home.whole) <= axis_bit(0);
  const bool is_output = uses.is_output[home.whole];
  const std::optional<int64_t> inner = home.inner_axis(graph, inner_axis);
  const bool has_vectors =
      graph.sizes(id)[inner_axis] % vector_width(dtype) == 0 && !(varying(id) & axis_bit(inner_axis));
  const bool may_fit = inner && dtype == graph.values[home.whole].storage && (takes_any_layout || has_vectors);
  if (element_count(home.shape) == 0 || !(is_output ? takes_any_layout : may_fit)) return std::nullopt;
  if (!operands_[home.whole]) {
    if (!is_output && inner != 1 && inner != graph.type(home.whole).rank() - 1) return std::nullopt;
    place(home.whole, inner == 1, true);
  }
  const std::optional<ir::Strided> layout = home.layout(graph, operand(home.whole));
  if (!layout) return std::nullopt;
  Operand part = operand(home.whole).viewed(*layout, varying(id));
  const MatrixLayout rows(part.moved_last(inner_axis), true);
  const bool suits = is_output || (takes_any_layout ? rows.column_stride == 1 : rows.is_vector_rows(dtype));
  return suits ? std::optional(std::move(part)) : std::nullopt;
}

const Operand& Lowering::place(ir::ValueId id, bool channels_last, bool pad_rows) {
  const auto port = std::ranges::find(graph.outputs, id, &ir::Port::value);
  if (port != graph.outputs.end()) return operands_[id].emplace(outputs_[port - graph.outputs.begin()]);
  const Sizes shape = graph.sizes(id);
  const int rank = static_cast<int>(shape.size());
  channels_last &= rank > 2;
  if (std::optional<Operand> part = place_at_home(id, channels_last ? 1 : rank - 1))
    return operands_[id].emplace(*std::move(part));
  return operands_[id].emplace(new_operand(graph.values[id].storage, shape, varying(id), channels_last ? 1 : rank - 1,
                                           channels_last || pad_rows));
}

const Operand& Lowering::place_in_order(ir::ValueId id, const Sizes& order) {
  if (uses.is_output[id]) return place(id, false);
  Axes moved = 0;
  for (size_t axis = 0; axis < order.size(); ++axis) moved |= varying(id) & axis_bit(order[axis]) ? axis_bit(axis) : 0;
  const bool pads = order.back() == 1 && order.size() > 2;  // as a convolution wants its channels
  const Operand ordered =
      new_operand(graph.values[id].storage, permuted(graph.sizes(id), order), moved, std::ssize(order) - 1, pads);
  return operands_[id].emplace(ordered.transposed(inverse_order(order)));
}

const Operand& Lowering::place_for_reader(ir::ValueId id) {
  const int reader = uses.sole_consumer(id);
  const auto* transpose = reader < 0 ? nullptr : graph.nodes[reader].op->as<ir::Transpose>();
  if (!transpose || transpose->order.back() + 1 != transpose->order.size()) return place(id, false);

  return place_in_order(id, transpose->order);
}

Lowering::Room Lowering::room_beside(ir::ValueId id) const {
  const DType dtype = graph.values[id].storage;
  const int64_t channels = graph.sizes(id)[1];
  if (uses.is_output[id] || channels % vector_width(dtype) != 0) return Room::none;
  const auto found = homes_.find(id);
  if (found == homes_.end()) return Room::any;
  const Home& home = found->second;
  if (home.axis != 1 || !home.views.empty() || home.start % vector_width(dtype) != 0 || operands_[home.whole] ||
      uses.is_output[home.whole] || homes_.contains(home.whole) || graph.values[home.whole].storage != dtype ||
      varying(home.whole) != varying(id))
    return Room::none;
  return home.start == 0                                       ? Room::before
         : home.start + channels == graph.sizes(home.whole)[1] ? Room::after
                                                               : Room::none;
}

Operand Lowering::place_together(std::span<const ir::ValueId> ids) {
  // Each value's first channel, counted from the first result's.
  std::vector<std::pair<ir::ValueId, int64_t>> starts;
  int64_t channels = 0;
  for (const ir::ValueId id : ids) {
    starts.emplace_back(id, channels);
    if (const auto home = homes_.find(id); home != homes_.end())
      starts.emplace_back(home->second.whole, channels - home->second.start);
    channels += graph.sizes(id)[1];
  }
  int64_t least = 0, end = 0;
  for (const auto& [id, start] : starts)
    least = std::min(least, start), end = std::max(end, start + graph.sizes(id)[1]);

  Sizes shape = graph.sizes(ids[0]);
  shape[1] = end - least;
  const Operand all = new_operand(graph.values[ids[0]].storage, shape, varying(ids[0]), 1, true);
  for (const auto& [id, start] : starts)
    operands_[id] = all.viewed({graph.sizes(id), all.strides, start - least}, all.varying);
  shape[1] = channels;
  return all.viewed({shape, all.strides, -least}, all.varying);
}

}  // namespace burnish::cuda
