// Operators that cut, join, pad and pick.
#include "ir/ops/movement.h"

#include <algorithm>

#include "base/allowance.h"
#include "base/message.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/onnx/registry.h"
#include "ir/ops/view.h"

namespace burnish::onnx {
namespace {

using ir::Dim;

ir::Slice whole(Value x) { return burnish::lower::whole_slice(x.shape()); }

Value cut(Value x, const ir::Slice& slice) {
  const ir::Slice all = whole(x);
  return slice.starts == all.starts && slice.sizes == all.sizes && slice.steps == all.steps ? x : add_node(slice, {x});
}

Value slice(NodeContext& node) {
  const Value x = node.input(0);
  const auto bounds = [&](std::string_view name, int index) {
    if (node.opset() >= 10 && node.is_computed(index)) return elements(node.input(index));
    const std::optional<ir::Shape> sizes = node.moved_dims(name, 10, index);
    if (!sizes) fail("its starts or ends are missing");
    std::vector<Value> values;
    for (const Dim& size : *sizes) values.push_back(node.builder().sizes({size}, {}));
    return values;
  };
  const std::vector<Value> starts = bounds("starts", 1), ends = bounds("ends", 2);
  const size_t count = starts.size();
  const Sizes axes = resolve_axes(node.moved_integers("axes", 10, 3).value_or(axis_range(0, count)), x.rank());
  const Sizes steps = node.moved_integers("steps", 10, 4).value_or(Sizes(count, 1));
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    fail("it has {} starts, {} ends, {} axes and {} steps", count, ends.size(), axes.size(), steps.size());
  }
  ir::Slice op = whole(x);
  for (size_t i = 0; i < count; ++i) burnish::lower::narrow(op, axes[i], starts[i], ends[i], steps[i]);
  return cut(x, op);
}

bool may_add_up_to(const ir::Shape& parts, const Dim& size) {
  Dim excess = 0 - size;
  for (const Dim& part : parts) excess = excess + part;
  return !excess.is_constant() || excess == 0;
}

std::vector<Value> cut_into(Value x, int64_t axis, const ir::Shape& sizes) {
  ir::Slice part = whole(x);
  std::vector<Value> parts;
  for (const Dim& size : sizes) {
    part.sizes[axis] = size;
    parts.push_back(cut(x, part));
    part.starts[axis] = part.starts[axis] + size;
  }
  return parts;
}

ir::Shape split_sizes(NodeContext& node, const Dim& size) {
  const int parts = node.output_count();
  if (const auto given = node.moved_dims("split", 13, 1)) {
    if (given->size() != parts || !may_add_up_to(*given, size)) {
      fail("cannot split a size of {} into {} outputs of sizes {}", size.text(), parts, ir::shape_text(*given));
    }
    return *given;
  }
  node.require("num_outputs", parts);
  ir::Shape sizes(parts, ceil_div(size, parts));
  sizes.back() = size - sizes.front() * (parts - 1);
  return sizes;
}

Value split(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  int index = 0;
  for (const Value part : cut_into(x, axis, split_sizes(node, x.dim(axis)))) node.set_output(index++, part);
  return *node.output(0);
}

/// Pieces of `step`, of which the last may be shorter.
ir::Shape even_pieces(const Dim& size, const Dim& step) {
  if (!size.is_constant() || !step.is_constant() || step.value() < 1) {
    fail("cannot count the pieces of {} in a size of {}; both must be fixed", step.text(), size.text());
  }
  const int64_t count = size.value() / step.value();
  Allowance::spend(static_cast<double>(count) * sizeof(Dim));
  ir::Shape sizes(count, step);
  if (const int64_t rest = size.value() % step.value()) sizes.emplace_back(rest);
  return sizes;
}

/// With SequenceAt, this is how torch.export spells `split`.
Value split_to_sequence(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const std::optional<Value> given = node.optional_input(1);
  const bool drops_axis = !node.flag("keepdims", true) && !given;
  const ir::Shape sizes =
      given && given->rank() > 0 ? node.dims(1) : even_pieces(x.dim(axis), given ? node.dims(1)[0] : 1);
  if (!may_add_up_to(sizes, x.dim(axis))) {
    fail("cannot split a size of {} into sizes {}", x.dim(axis).text(), ir::shape_text(sizes));
  }
  std::vector<Value> parts = cut_into(x, axis, sizes);
  for (Value& part : parts) part = squeeze(part, drops_axis ? Sizes{axis} : Sizes{});
  return node.builder().sequence(x, std::move(parts));
}

Value sequence_at(NodeContext& node) {
  const std::vector<Value> parts = node.sequence(0);
  const double position = node.number(1), count = static_cast<double>(parts.size());
  if (!(position >= -count && position < count)) fail("a sequence of {} tensors has no position {}", count, position);
  return parts[static_cast<size_t>(position < 0 ? position + count : position)];
}

Value pad_value(NodeContext& node, DType dtype) {
  if (const auto given = node.opset() >= 11 ? node.optional_input(2) : std::nullopt) return scalar(*given);
  const double value = node.opset() < 11 ? node.real("value", 0) : 0;
  return node.builder().constant(make_tensor<double>(DType::f64, {}, {value}).to(dtype));
}

/// The positive part of each amount, or of its negation.
ir::Shape positive_parts(ir::Shape amounts, int sign) {
  for (Dim& amount : amounts) amount = max(amount * sign, 0);
  return amounts;
}

Value crop(Value x, const ir::Shape& before, const ir::Shape& after) {
  ir::Slice kept = whole(x);
  kept.starts = before;
  for (int axis = 0; axis < x.rank(); ++axis) kept.sizes[axis] = x.dim(axis) - before[axis] - after[axis];
  return cut(x, kept);
}

Value pad(NodeContext& node) {
  const Value x = node.input(0), value = pad_value(node, x.dtype());
  const ir::Shape amounts = node.moved_dims("pads", 11, 1).value_or(ir::Shape());
  const Sizes axes = node.optional_input(3) ? resolve_axes(node.integers(3), x.rank()) : axis_range(0, x.rank());
  if (amounts.size() != 2 * axes.size()) fail("it has {} pads for {} axes", amounts.size(), axes.size());
  const ir::Shape none(x.rank(), 0);
  ir::Shape before = none, after = none;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[i + axes.size()];
  }
  ir::Pad op;
  op.mode = static_cast<ir::PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  op.before = positive_parts(before, 1);
  op.after = positive_parts(after, 1);
  // A negative amount crops. That may reach into constant padding, while the other modes repeat only what is kept.
  const auto cropped = [&](Value y) { return crop(y, positive_parts(before, -1), positive_parts(after, -1)); };
  if (op.before == none && op.after == none) return cropped(x);
  return op.mode == ir::PadMode::constant ? cropped(add_node(op, {x, value})) : add_node(op, {cropped(x)});
}

Value center_crop_pad(NodeContext& node) {
  const Value x = node.input(0);
  const ir::Shape sizes = node.dims(1);
  const Sizes axes = resolve_axes(node.attribute<Sizes>("axes").value_or(axis_range(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  ir::Shape starts(x.rank()), kept = x.shape(), before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    kept[axis] = min(x.dim(axis), sizes[i]);
    starts[axis] = floor_div(x.dim(axis) - kept[axis], 2);
    before[axis] = floor_div(sizes[i] - kept[axis], 2);
    after[axis] = sizes[i] - kept[axis] - before[axis];
  }
  return x.builder().compose(
      [&](const lower::Emitter& to) { return to.pad(to.crop(x.id(), starts, kept), before, after); });
}

/// The experimental Crop. Its border is left, top, right and bottom, and its scale the height and width to keep.
Value crop_border(NodeContext& node) {
  const Value x = node.input(0);
  const auto border = node.required<Sizes>("border");
  const Sizes kept = node.attribute<Sizes>("scale").value_or(Sizes());
  if (x.rank() != 4 || border.size() != 4 || (!kept.empty() && kept.size() != 2)) {
    fail("it needs an input of 4 axes, a border of 4 values and a scale of 2 or none, but has {}, {} and {}", x.rank(),
         border.size(), kept.size());
  }
  const auto after = [&](int i) { return kept.empty() ? border[3 - i] : x.dim(2 + i) - border[1 - i] - kept[i]; };
  return crop(x, {0, 0, border[1], border[0]}, {0, 0, after(0), after(1)});
}

Value concat(NodeContext& node) {
  const std::vector<Value> inputs = node.inputs();
  const int64_t axis = resolve_axis(node.required<int64_t>("axis"), inputs[0].rank());
  return inputs.size() == 1 ? inputs[0] : add_node(ir::Concat(axis), inputs);
}

Value gather(NodeContext& node) {
  const Value x = node.input(0);
  return add_node(ir::Gather(resolve_axis(node.integer("axis", 0), x.rank())), {x, node.input(1)});
}

Value triangle(NodeContext& node) {
  const Value x = node.input(0);
  const Value rows = positions(x, resolve_axis(-2, x.rank())), columns = positions(x, x.rank() - 1);
  const std::optional<Value> k = node.optional_input(1);
  const Formula diagonal = columns - rows, first = k ? Formula(scalar(*k)) : Formula(0.0);
  return emit(select(node.flag("upper", true) ? less(diagonal, first) : less(first, diagonal), 0.0, x));
}

}  // namespace

void register_movement(Registry& registry) {
  registry["CenterCropPad"] = center_crop_pad;
  registry["Concat"] = concat;
  registry["Crop"] = crop_border;
  registry["Gather"] = gather;
  registry["Pad"] = pad;
  registry["SequenceAt"] = sequence_at;
  registry["Slice"] = slice;
  registry["Split"] = split;
  registry["SplitToSequence"] = split_to_sequence;
  registry["Trilu"] = triangle;
}

}  // namespace burnish::onnx
