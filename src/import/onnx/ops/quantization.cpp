// Conversions between floats and scaled integers, as plain arithmetic.
#include <algorithm>

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/movement.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

/// A scale or zero point, shaped to broadcast to `x`. There is one in all, for each position along an axis, or for each
/// block of them.
Value spread(NodeContext& node, Value given, Value x) {
  const int64_t block = node.integer("block_size", 0), wanted_axis = node.integer("axis", 1);
  if (block < 0) fail("its block size is {}, but cannot be negative", block);
  if (block == 0 && ir::product(given.shape()) == 1) return scalar(given);
  const int64_t axis = resolve_axis(wanted_axis, x.rank());
  ir::Shape expected = block == 0 ? ir::Shape{x.dim(axis)} : x.shape();
  if (block > 0) expected[axis] = ceil_div(x.dim(axis), block);
  if (!std::ranges::equal(given.shape(), expected, std::not_fn(ir::known_different))) {
    fail("its scale and zero point must be {}, but one is {}", ir::shape_text(expected), ir::shape_text(given.shape()));
  }
  if (block > 0) {
    return add_node(ir::Gather(axis), {given, emit(count_up(x.builder(), x.dim(axis)) / static_cast<double>(block))});
  }
  ir::Shape shape(x.rank(), 1);
  shape[axis] = given.dim(0);
  return reshape(given, shape);
}

DType type_attribute(NodeContext& node, std::string_view name, DType fallback) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? fallback : to_dtype(code);
}

/// The cast saturates.
Value to_integers(const Formula& steps, const Formula& zero, DType dtype) {
  return emit(cast(call(Fn::round, {steps}) + zero, dtype));
}

Value quantize(NodeContext& node) {
  const Value x = node.input(0), scale = spread(node, node.input(1), x);
  const std::optional<Value> zero = node.optional_input(2);
  const DType dtype = type_attribute(node, "output_dtype", zero ? zero->dtype() : DType::u8);
  const DType precision = type_attribute(node, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::f32);
  if ((is_float(dtype) && dtype != DType::f8e4m3) || (zero && zero->dtype() != dtype)) {
    fail("its output is {}, but must be an integer type or float8_e4m3fn, and that of the zero point",
         to_string(dtype));
  }
  if (!node.flag("saturate", true) && is_float(dtype)) fail("it must saturate when it makes {}", to_string(dtype));
  const Formula steps = widen(cast(widen(cast(x, precision)) / widen(cast(scale, precision)), precision));
  const Formula shift = zero ? cast(spread(node, *zero, x), steps.dtype()) : Formula(0.0);
  return is_float(dtype) ? emit(cast(steps + shift, dtype)) : to_integers(steps, shift, dtype);
}

Value dequantize(NodeContext& node) {
  const Value x = node.input(0), scale = spread(node, node.input(1), x);
  Formula steps = cast(x, DType::f32);
  if (const std::optional<Value> zero = node.optional_input(2))
    steps = steps - cast(spread(node, *zero, x), DType::f32);
  return emit(cast(steps * cast(scale, DType::f32), type_attribute(node, "output_dtype", scale.dtype())));
}

Value quantize_to_own_range(NodeContext& node) {
  const Value x = node.input(0);
  const Sizes axes = axis_range(0, x.rank());
  const Formula low = call(Fn::min, {scalar(reduce(ir::ReduceKind::min, x, axes)), 0.0});
  const Formula high = call(Fn::max, {scalar(reduce(ir::ReduceKind::max, x, axes)), 0.0});
  const Value scale = emit(select(equal(low, high), 1.0, (high - low) / 255.0));
  const Value zero = to_integers(-low / scale, 0.0, DType::u8);
  node.set_output(1, scale);
  node.set_output(2, zero);
  return to_integers(x / scale, cast(zero, x.dtype()), DType::u8);
}

}  // namespace

void register_quantization(Registry& registry) {
  registry["DequantizeLinear"] = dequantize;
  registry["DynamicQuantizeLinear"] = quantize_to_own_range;
  registry["QuantizeLinear"] = quantize;
}

}  // namespace burnish::onnx
