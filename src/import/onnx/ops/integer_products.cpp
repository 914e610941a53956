// Products and convolutions of quantised integers. Their sums are exact.
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/onnx/ops/products.h"
#include "import/onnx/registry.h"
#include "import/onnx/sliding.h"
#include "ir/ops/product.h"

namespace burnish::onnx {
namespace {

/// A scale or zero point, shaped to broadcast to `x`. A vector lies along `axis`, which may count from the back.
Value spread(Value given, Value x, int64_t axis) {
  if (ir::product(given.shape()) == 1) return scalar(given);
  const int64_t along = resolve_axis(axis, x.rank());
  ir::Shape shape(x.rank(), 1);
  shape[along] = x.dim(along);
  const Value shaped = given.rank() == 1 ? reshape(given, shape) : given;
  if (ir::broadcast(shaped.shape(), x.shape()) != x.shape())
    fail("a scale or zero point of {} does not suit {}", ir::shape_text(given.shape()), ir::shape_text(x.shape()));
  return shaped;
}

/// Where the inputs of one factor are among the node's.
struct Factor {
  int values, zero_point;
};

Value codes(NodeContext& node, int index) {
  const Value x = node.input(index);
  if (x.dtype() != DType::i8 && x.dtype() != DType::u8)
    fail("its input {} is {}, but must be int8 or uint8", index, to_string(x.dtype()));
  return x;
}

Value centred(NodeContext& node, Factor factor, int64_t axis, DType dtype) {
  const Value x = codes(node, factor.values);
  const std::optional<Value> zero = node.optional_input(factor.zero_point);
  return emit(zero ? cast(x, dtype) - cast(spread(*zero, x, axis), dtype) : cast(x, dtype));
}

Value multiply(NodeContext& node, Factor a, Factor b) {
  return matrix_product(centred(node, a, -2, DType::i32), centred(node, b, -1, DType::i32));
}

/// The core convolves only floats, and f64 holds any such sum.
Value convolve(NodeContext& node, Factor image, Factor filters) {
  const Value x = centred(node, image, 1, DType::f64), weights = centred(node, filters, 0, DType::f64);
  const ir::Conv conv(read_sliding(node, x, read_window(node, weights)), node.integer("group", 1));
  return emit(cast(cast(add_node(conv, {x, weights}), DType::i64), DType::i32));
}

/// Both QLinear operators have their scales and the output's zero point in the same places. The factor is rounded as
/// an f32 and then held as an f64, which no precision narrows.
Value requantize(NodeContext& node, Value sums, int64_t first_axis, int64_t second_axis) {
  const auto given = [&](int index, int64_t axis) { return cast(spread(node.input(index), sums, axis), DType::f64); };
  const auto rounded = [](const Formula& x) { return cast(cast(x, DType::f32), DType::f64); };
  const Formula factor = rounded(rounded(given(1, first_axis) * given(4, second_axis)) / given(6, first_axis));
  const Formula steps = call(ir::Fn::round, {cast(sums, DType::f64) * factor});
  return emit(cast(steps + given(7, first_axis), node.input(7).dtype()));
}

/// A layer of a trained model, which is spelled as a float one between dequantising and quantising. The passes make
/// that an 8-bit product.
bool is_layer(NodeContext& node) {
  const Value weights = node.input(3);
  return weights.builder().graph().values[weights.id()].constant && node.input(1).dtype() == DType::f32;
}

/// The factor whose values are input `first`, which its scale and its zero point follow.
Value dequantized(NodeContext& node, int first, int64_t axis) {
  const Value x = codes(node, first);
  return emit((cast(x, DType::f32) - cast(spread(node.input(first + 2), x, axis), DType::f32)) *
              spread(node.input(first + 1), x, axis));
}

Value quantized(NodeContext& node, Value y, int64_t axis) {
  const Formula steps = call(ir::Fn::round, {y / spread(node.input(6), y, axis)});
  return emit(cast(steps + cast(spread(node.input(7), y, axis), DType::f32), node.input(7).dtype()));
}

Value conv_layer(NodeContext& node) {
  const Value x = dequantized(node, 0, 1), weights = dequantized(node, 3, 0);
  Value y =
      add_node(ir::Conv(read_sliding(node, x, read_window(node, weights)), node.integer("group", 1)), {x, weights});
  if (const std::optional<Value> bias = node.optional_input(8))
    y = emit(y + emit(cast(per_channel(*bias, y), DType::f32) * scalar(node.input(1)) * spread(node.input(4), y, 1)));
  return quantized(node, y, 1);
}

Value quantized_conv(NodeContext& node) {
  if (is_layer(node)) return conv_layer(node);
  Value sums = convolve(node, {0, 2}, {3, 5});
  if (const std::optional<Value> bias = node.optional_input(8)) sums = emit(sums + per_channel(*bias, sums));
  scalar(node.input(1));  // Only the weights may have a scale for each channel.
  return requantize(node, sums, 1, 1);
}

}  // namespace

void register_integer_products(Registry& registry) {
  registry["ConvInteger"] = [](NodeContext& node) { return convolve(node, {0, 2}, {1, 3}); };
  registry["MatMulInteger"] = [](NodeContext& node) { return multiply(node, {0, 2}, {1, 3}); };
  registry["QLinearConv"] = quantized_conv;
  registry["QLinearMatMul"] = [](NodeContext& node) {
    if (is_layer(node)) return quantized(node, matrix_product(dequantized(node, 0, -2), dequantized(node, 3, -1)), -2);
    return requantize(node, multiply(node, {0, 2}, {3, 5}), -2, -1);
  };
}

}  // namespace burnish::onnx
