// Operators whose outputs have a size that depends on data.
#include <cmath>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/ops/select_boxes.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Fn;

Value flattened(Value x) { return reshape(x, {ir::product(x.shape())}); }

Value non_zero(NodeContext& node) {
  const Value x = node.input(0), positions = true_positions(x);
  // For a scalar, ONNX's text asks for no rows, but exporters and ONNX Runtime give the one that NumPy did.
  return stack(coordinates(positions, x.rank() > 0 ? x.shape() : ir::Shape{1}));
}

Value compress(NodeContext& node) {
  const std::optional<int64_t> given = node.attribute<int64_t>("axis");
  const Value x = given ? node.input(0) : flattened(node.input(0)), flags = node.input(1);
  if (flags.rank() != 1) fail("its condition is {}, but must have one axis", ir::shape_text(flags.shape()));
  const int64_t axis = resolve_axis(given.value_or(0), x.rank());
  return take(x, axis, true_positions(narrow(flags, 0, 0, min(flags.dim(0), x.dim(axis)))));
}

/// The positions of a vector's elements, smallest first.
Value ascending(Value x) { return add_node(ir::TopK(0, x.dim(0), false), {x}); }

/// Sorts by each column in turn from the last, which works since ties keep their order.
Value order_rows(Value rows) {
  constexpr int64_t kMaxColumns = 1024;
  if (!rows.dim(1).is_constant() || rows.dim(1).value() > kMaxColumns)
    fail("it compares slices of {} elements, but that must be a fixed number up to {}", rows.dim(1).text(),
         kMaxColumns);
  std::optional<Value> order;
  for (int64_t column = rows.dim(1).value(); column-- > 0;) {
    const Value keys = squeeze(narrow(rows, 1, column, 1), {1});
    order = order ? take(*order, 0, ascending(take(keys, 0, *order))) : ascending(keys);
  }
  return order ? *order : count_up(rows.builder(), rows.dim(0));
}

Value unique(NodeContext& node) {
  Builder& builder = node.builder();
  const std::optional<int64_t> given = node.attribute<int64_t>("axis");
  const Value x = given ? node.input(0) : flattened(node.input(0));
  const int64_t axis = resolve_axis(given.value_or(0), x.rank());
  const Value slices = move_axis(x, axis, 0);
  const ir::Shape shape = slices.shape();
  const Value rows = reshape(slices, {shape[0], ir::product({shape.begin() + 1, shape.end()})});

  const Value order = order_rows(rows), sorted = take(rows, 0, order), place = count_up(builder, shape[0]);
  // Whether each sorted row differs from its neighbour on one side, or has none there.
  const auto is_edge = [&](const Formula& neighbour) {
    const Value other = emit(neighbour);
    const Formula differs = call(Fn::logical_not, {equal(sorted, take(sorted, 0, other))});
    const Value differences = squeeze(reduce(ir::ReduceKind::sum, cast(differs, DType::i64), {1}), {1});
    return emit(call(Fn::logical_or, {less(0.0, differences), equal(other, place)}));
  };
  const Value starts = is_edge(call(Fn::max, {place - 1.0, 0.0}));
  const Value ends = is_edge(call(Fn::min, {place + 1.0, builder.sizes({shape[0] - 1}, {})}));
  const Value heads = true_positions(starts), tails = narrow(add_node(ir::FindTrue(), {ends}), 0, 0, heads.dim(0));
  const Value groups = emit(add_node(ir::CumSum(0), {emit(cast(starts, DType::i64))}) - 1.0);

  Value first = take(order, 0, heads), inverse = take(groups, 0, ascending(order)), counts = emit(tails - heads + 1.0);
  if (!node.flag("sorted", true)) {
    const Value by_first = ascending(first);
    first = take(first, 0, by_first);
    counts = take(counts, 0, by_first);
    inverse = take(ascending(by_first), 0, inverse);
  }
  node.set_output(1, first);
  node.set_output(2, inverse);
  node.set_output(3, counts);
  return take(x, axis, first);
}

Value suppress_boxes(NodeContext& node) {
  Builder& builder = node.builder();
  const Value boxes = node.input(0), scores = node.input(1);
  if (scores.rank() != 3) fail("its scores are {}, but must have 3 axes", ir::shape_text(scores.shape()));
  const Dim images = scores.dim(0), count = scores.dim(2);
  require_shape("input 'boxes'", boxes, {images, count, 4});
  const double threshold = node.optional_input(3) ? node.number(3) : 0;
  if (!(threshold >= 0 && threshold <= 1)) fail("its iou_threshold is {}, but must be from 0 to 1", threshold);

  const Value most = node.optional_input(2) ? scalar(node.input(2)) : builder.sizes({0}, {});
  const std::optional<ir::Shape> known = builder.dims(most);
  ir::SelectBoxes op;
  op.room = {known && !known_at_most(INT32_MAX, known->front()) ? min(max(known->front(), 0), count) : count};
  op.threshold = threshold;
  op.form = node.flag("center_point_box") ? ir::BoxForm::centred : ir::BoxForm::corners;
  op.has_least = node.optional_input(4).has_value();
  std::vector<Value> inputs{boxes, scores, most, builder.sizes({count}, {})};
  if (op.has_least) inputs.push_back(scalar(node.input(4)));
  const Value table = add_node(op, inputs);
  const Dim kept =
      builder.read_size(scalar(narrow(narrow(table, 0, 0, 1), 1, int64_t{op.kCount}, 1)), table.dim(0) - 1);
  return narrow(narrow(table, 1, 0, int64_t{op.kCount}), 0, 0, kept);
}

}  // namespace

void register_selecting(Registry& registry) {
  registry["Compress"] = compress;
  registry["NonMaxSuppression"] = suppress_boxes;
  registry["NonZero"] = non_zero;
  registry["Unique"] = unique;
}

}  // namespace burnish::onnx
