// Operators that pick or overwrite elements by indices, and those that make indices.
#include <algorithm>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Fn;
using ir::ScatterKind;
using ir::Shape;

/// The sizes of the axes from `first` up to, but without, `end`.
Shape sizes_of(Value x, int64_t first, int64_t end) {
  const Shape shape = x.shape();
  return {shape.begin() + first, shape.begin() + end};
}

/// ONNX lets element indices cover only the first part of the axes that they do not index.
void require_covered(Value x, Value indices, int64_t axis) {
  bool fits = indices.rank() == x.rank();
  for (int i = 0; fits && i < x.rank(); ++i) fits = i == axis || !known_less(x.dim(i), indices.dim(i));
  if (!fits) {
    fail("indices of {} cannot index axis {} of {}", ir::shape_text(indices.shape()), axis, ir::shape_text(x.shape()));
  }
}

Value gather_elements(NodeContext& node) {
  Value x = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  require_covered(x, indices, axis);
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) x = narrow(x, i, 0, indices.dim(i));
  }
  return add_node(ir::GatherElements(axis), {x, indices});
}

/// The first five are those of `ScatterKind`.
enum class Combining { replace, add, multiply, max, min, mean };

Combining combining(NodeContext& node) {
  return static_cast<Combining>(node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

/// Each term is divided before it is added, so that no sum overflows. A mean of integers is rounded down.
Value scatter_mean(int64_t axis, Value x, Value indices, Value updates) {
  if (x.dtype() == DType::boolean) fail("it cannot take the mean of bool");
  const DType wide = is_float(x.dtype()) ? DType::f64 : x.dtype() == DType::u64 ? DType::u64 : DType::i64;
  const ir::Scatter add(axis, ScatterKind::add);
  const Value one = emit(cast(constant_like(x, 1), wide));
  const Value counts = add_node(add, {expand(one, x.shape()), indices, expand(one, updates.shape())});
  const Value rivals = add_node(ir::GatherElements(axis), {counts, indices});
  const auto total = [&](Fn fn) {
    return add_node(add,
                    {emit(call(fn, {cast(x, wide), counts})), indices, emit(call(fn, {cast(updates, wide), rivals}))});
  };
  if (is_float(wide)) return emit(cast(total(Fn::div), x.dtype()));
  const Value rest = total(Fn::fmod);
  return emit(cast(total(Fn::div) + (rest - call(Fn::mod, {rest, counts})) / counts, x.dtype()));
}

Value scatter(Combining how, int64_t axis, Value x, Value indices, Value updates) {
  if (how == Combining::mean) return scatter_mean(axis, x, indices, updates);
  return add_node(ir::Scatter(axis, static_cast<ScatterKind>(how)), {x, indices, updates});
}

Value scatter_part(Combining how, int64_t axis, Value x, Value indices, Value updates, int first_axis) {
  for (int i = first_axis; i < x.rank(); ++i) {
    const Dim covered = indices.dim(i);
    if (i == axis || covered == x.dim(i)) continue;
    const Value part = scatter_part(how, axis, narrow(x, i, 0, covered), indices, updates, i + 1);
    return add_node(ir::Concat(i), {part, narrow(x, i, covered, x.dim(i) - covered)});
  }
  return scatter(how, axis, x, indices, updates);
}

Value scatter_elements(NodeContext& node) {
  const Value x = node.input(0), indices = node.input(1);
  const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  require_covered(x, indices, axis);
  return scatter_part(combining(node), axis, x, indices, node.input(2), 0);
}

/// Points whose coordinates lie along the last axis of a tensor, as positions in some axes of another.
struct Points {
  /// One for each point, as if those axes were one. Where a coordinate is out of range, so is the position.
  Value positions;
  /// The size of that one axis.
  Dim choices;
  /// The axes after it.
  Shape rest;
};

Points locate(Value x, Value indices, int64_t first_axis) {
  const int last = indices.rank() - 1;
  if (first_axis < 0 || last < first_axis || !indices.dim(last).is_constant() || indices.dim(last) == 0 ||
      indices.dim(last).value() > x.rank() - first_axis) {
    fail("indices of {} cannot index {} from axis {}: their last axis must have a fixed size, of 1 for each axis used",
         ir::shape_text(indices.shape()), ir::shape_text(x.shape()), first_axis);
  }
  if (indices.dtype() != DType::i64 && indices.dtype() != DType::i32) {
    fail("indices must be int32 or int64, but are {}", to_string(indices.dtype()));
  }
  const int64_t count = indices.dim(last).value();
  const Shape axes = sizes_of(x, first_axis, first_axis + count), rest = sizes_of(x, first_axis + count, x.rank());
  if (count == 1) return {squeeze(indices, {last}), axes[0], rest};
  Formula position = 0.0, is_valid = 1.0;
  for (int64_t i = 0; i < count; ++i) {
    const Formula given = cast(narrow(indices, last, i, 1), DType::i64), size = x.builder().sizes({axes[i]}, {});
    const Formula coordinate = select(less(given, 0.0), given + size, given);
    is_valid = select(less(coordinate, 0.0), 0.0, call(Fn::logical_and, {is_valid, less(coordinate, size)}));
    position = position * size + coordinate;
  }
  const Dim choices = ir::product(axes);
  return {squeeze(emit(select(is_valid, position, x.builder().sizes({choices}, {}))), {last}), choices, rest};
}

Value gather_points(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t batch_axes = node.integer("batch_dims", 0);
  const auto [positions, choices, rest] = locate(x, node.input(1), batch_axes);
  if (batch_axes == 0) return add_node(ir::Gather(0), {reshape(x, joined({choices}, rest)), positions});
  const Dim width = ir::product(rest), count = ir::product(sizes_of(positions, batch_axes, positions.rank()));
  const Shape lists = joined(sizes_of(positions, 0, batch_axes), {count});
  const Value y = add_node(ir::GatherElements(batch_axes),
                           {reshape(x, joined(sizes_of(x, 0, batch_axes), {choices, width})),
                            expand(reshape(positions, joined(lists, {1})), joined(lists, {width}))});
  return reshape(y, joined(positions.shape(), rest));
}

/// Replaces the rows of a matrix. When their positions are constant, as for assignment to a slice, the source of every
/// row is worked out once, and what remains is a gather, which has no order to keep.
Value replace_known_rows(Value x, Value positions, Value rows) {
  Builder& builder = x.builder();
  const Value numbers = count_up(builder, x.dim(0) + rows.dim(0));
  const Value sources =
      add_node(ir::Scatter(0), {narrow(numbers, 0, 0, x.dim(0)), positions, narrow(numbers, 0, x.dim(0), rows.dim(0))});
  builder.fold(sources);
  return add_node(ir::Gather(0), {add_node(ir::Concat(0), {x, rows}), sources});
}

Value scatter_points(NodeContext& node) {
  const Value x = node.input(0), updates = node.input(2);
  const auto [positions, choices, rest] = locate(x, node.input(1), 0);
  const Shape expected = joined(positions.shape(), rest);
  if (!std::ranges::equal(updates.shape(), expected, std::not_fn(ir::known_different))) {
    fail("its updates are {}, but must be {}", ir::shape_text(updates.shape()), ir::shape_text(expected));
  }
  const Combining how = combining(node);
  const Dim count = ir::product(positions.shape()), width = ir::product(rest);
  const Value matrix = reshape(x, {choices, width}), rows = reshape(updates, {count, width});
  if (how == Combining::replace && choices.is_constant() && node.builder().fold(positions)) {
    return reshape(replace_known_rows(matrix, reshape(positions, {count}), rows), x.shape());
  }
  const Value indices = expand(reshape(positions, {count, 1}), rows.shape());
  return reshape(scatter(how, 0, matrix, indices, rows), x.shape());
}

/// For a K that depends on data. Looking it up in 0, 1, 2... makes one that is too large an error.
Dim read_count(Value count, const Dim& size) {
  Builder& builder = count.builder();
  const Value wanted = emit(select(less(count, 0.0), builder.sizes({size + 1}, {}), count));
  return min(builder.read_size(take(count_up(builder, size + 1), 0, scalar(wanted)), size), size);
}

Value top_k(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Shape count = node.opset() < 10     ? Shape{node.required<int64_t>("k")}
                      : node.is_computed(1) ? Shape{read_count(node.input(1), x.dim(axis))}
                                            : node.dims(1);
  if (count.size() != 1) fail("its K must be one number, but is {}", ir::shape_text(count));
  node.ignore("sorted");  // Where any order will do, so will the sorted one.
  const Value indices = add_node(ir::TopK(axis, count[0], node.flag("largest", true)), {x});
  node.set_output(1, indices);
  return add_node(ir::GatherElements(axis), {x, indices});
}

Value one_hot(NodeContext& node) {
  const Value indices = node.input(0), values = node.input(2);
  const int64_t axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1);
  const double wanted = node.number(1);
  if (!(wanted >= 1 && wanted < 0x1p31)) fail("its depth is {}, but must be from 1 to 2^31", wanted);
  if (values.shape() != Shape{2}) fail("its values are {}, but must be a pair", ir::shape_text(values.shape()));
  const auto depth = static_cast<int64_t>(wanted);
  Shape with_axis = indices.shape(), along_axis(indices.rank() + 1, 1);
  with_axis.insert(with_axis.begin() + axis, 1);
  along_axis[axis] = depth;
  Formula hot = cast(reshape(indices, with_axis), DType::i64);
  if (node.opset() >= 11) hot = select(less(hot, 0.0), hot + static_cast<double>(depth), hot);
  const Value classes = reshape(count_up(node.builder(), depth), along_axis);
  return emit(select(equal(hot, classes), narrow(values, 0, 1, 1), narrow(values, 0, 0, 1)));
}

Value eye_like(NodeContext& node) {
  const Value x = node.input(0);
  if (x.rank() != 2) fail("its input is {}, but must be a matrix", ir::shape_text(x.shape()));
  const std::optional<int64_t> code = node.attribute<int64_t>("dtype");
  const Formula is_one = equal(positions(x, 1) - positions(x, 0), static_cast<double>(node.integer("k", 0)));
  return emit(cast(is_one, code ? to_dtype(*code) : x.dtype()));
}

}  // namespace

void register_indexing(Registry& registry) {
  registry["EyeLike"] = eye_like;
  registry["GatherElements"] = gather_elements;
  registry["GatherND"] = gather_points;
  registry["OneHot"] = one_hot;
  registry["Scatter"] = scatter_elements;
  registry["ScatterElements"] = scatter_elements;
  registry["ScatterND"] = scatter_points;
  registry["TopK"] = top_k;
}

}  // namespace burnish::onnx
