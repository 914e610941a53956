// Reductions, and the operators that compare along an axis.
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

using ir::Fn;
using ir::ReduceKind;

/// Reduces the axes to size 1, in any type.
using Reducer = std::function<Formula(Value x, const Sizes& axes)>;

Converter reduction(Reducer reducer, int64_t axes_input_since = 18) {
  return [reducer = std::move(reducer), axes_input_since](NodeContext& node) {
    const Value x = node.input(0);
    Sizes axes = resolve_axes(node.moved_integers("axes", axes_input_since, 1).value_or(Sizes()), x.rank());
    if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
    const Value y = emit(cast(reducer(x, axes), x.dtype()));
    return node.flag("keepdims", true) ? y : squeeze(y, axes);
  };
}

Reducer plain(ReduceKind kind) {
  return [kind](Value x, const Sizes& axes) { return reduce(kind, x, axes); };
}

/// In a float type wide enough for roots and logarithms of sums.
Formula real(Value x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::f64); }

Formula l1(Value x, const Sizes& axes) { return reduce(ReduceKind::sum, abs(x), axes); }
Formula l2(Value x, const Sizes& axes) { return sqrt(reduce(ReduceKind::sum, square(real(x)), axes)); }
Formula sum_square(Value x, const Sizes& axes) { return reduce(ReduceKind::sum, square(widen(x)), axes); }
Formula log_sum(Value x, const Sizes& axes) { return log(reduce(ReduceKind::sum, real(x), axes)); }

Formula log_sum_exp(Value x, const Sizes& axes) {
  const Value largest = reduce(ReduceKind::max, real(x), axes);
  const Value shift = emit(select(call(Fn::is_inf, {largest}), 0.0, largest));
  return log(reduce(ReduceKind::sum, exp(real(x) - shift), axes)) + shift;
}

/// The first or last position of the extreme value along `axis`. As in NumPy, a NaN is the extreme.
Value find_extreme(ReduceKind kind, Value x, int64_t axis, bool last) {
  const Value position = positions(x, axis);
  if (x.dim(axis) == 0) fail("axis {} of {} is empty", axis, ir::shape_text(x.shape()));
  Formula found = equal(x, reduce(kind, x, {axis}));
  if (is_float(x.dtype())) found = call(Fn::logical_or, {found, call(Fn::is_nan, {x})});
  const Value loser = x.builder().sizes({last ? 0 : x.dim(axis) - 1}, {});
  return reduce(last ? ReduceKind::max : ReduceKind::min, select(found, position, loser), {axis});
}

Converter arg_extreme(ReduceKind kind) {
  return [kind](NodeContext& node) {
    const Value x = node.input(0);
    const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
    const Value y = find_extreme(kind, x, axis, node.flag("select_last_index"));
    return node.flag("keepdims", true) ? y : squeeze(y, {axis});
  };
}

/// Before opset 13, Softmax and its kin work on `axis` and all later axes together.
Converter along_axis(Value (*function)(Value x, int64_t axis)) {
  return [function](NodeContext& node) {
    const Value x = node.input(0);
    const bool joins_axes = node.opset() < 13;
    const int64_t axis = resolve_axis(node.integer("axis", joins_axes ? 1 : -1), x.rank());
    const ir::Shape shape = x.shape();
    if (!joins_axes || ir::product({shape.begin() + axis + 1, shape.end()}) == 1) return function(x, axis);
    ir::Shape joined(shape.begin(), shape.begin() + axis);
    joined.push_back(ir::product({shape.begin() + axis, shape.end()}));
    return reshape(function(reshape(x, joined), axis), shape);
  };
}

Value softmax(Value x, int64_t axis) { return add_node(ir::Softmax(axis), {x}); }
Value log_softmax(Value x, int64_t axis) { return add_node(ir::Softmax(axis, true), {x}); }
Value hardmax(Value x, int64_t axis) {
  if (x.dim(axis) == 0) return x;
  return emit(cast(equal(find_extreme(ReduceKind::max, x, axis, false), positions(x, axis)), x.dtype()));
}

}  // namespace

void register_reductions(Registry& registry) {
  registry["ArgMax"] = arg_extreme(ReduceKind::max);
  registry["ArgMin"] = arg_extreme(ReduceKind::min);
  registry["Hardmax"] = along_axis(hardmax);
  registry["LogSoftmax"] = along_axis(log_softmax);
  registry["ReduceL1"] = reduction(l1);
  registry["ReduceL2"] = reduction(l2);
  registry["ReduceLogSum"] = reduction(log_sum);
  registry["ReduceLogSumExp"] = reduction(log_sum_exp);
  registry["ReduceMax"] = reduction(plain(ReduceKind::max));
  registry["ReduceMean"] = reduction(plain(ReduceKind::mean));
  registry["ReduceMin"] = reduction(plain(ReduceKind::min));
  registry["ReduceProd"] = reduction(plain(ReduceKind::product));
  registry["ReduceSum"] = reduction(plain(ReduceKind::sum), 13);
  registry["ReduceSumSquare"] = reduction(sum_square);
  registry["Softmax"] = along_axis(softmax);
}

}  // namespace burnish::onnx
