// Products and convolutions of quantised integers. Every sum is exact, at any precision of the engine.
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

Value centred(NodeContext& node, Factor factor, int64_t axis, DType dtype) {
  const Value x = node.input(factor.values);
  if (x.dtype() != DType::i8 && x.dtype() != DType::u8)
    fail("its input {} is {}, but must be int8 or uint8", factor.values, to_string(x.dtype()));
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

Value quantized_conv(NodeContext& node) {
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
    return requantize(node, multiply(node, {0, 2}, {3, 5}), -2, -1);
  };
}

}  // namespace burnish::onnx
