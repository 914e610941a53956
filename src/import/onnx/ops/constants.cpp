// Operators that make a tensor from attributes or sizes.
#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

template <class T>
Tensor make_list(DType dtype, const std::vector<T>& elements) {
  return make_tensor(dtype, {std::ssize(elements)}, elements);
}

Tensor constant_value(NodeContext& node) {
  if (const auto value = node.attribute<Tensor>("value")) return *value;
  if (const auto value = node.attribute<int64_t>("value_int")) return make_tensor<int64_t>(DType::i64, {}, {*value});
  if (const auto value = node.attribute<Sizes>("value_ints")) return make_list(DType::i64, *value);
  if (const auto value = node.attribute<double>("value_float")) {
    return make_tensor<double>(DType::f64, {}, {*value}).to(DType::f32);
  }
  if (const auto value = node.attribute<std::vector<double>>("value_floats")) {
    return make_list(DType::f64, *value).to(DType::f32);
  }
  node.check_all_read();
  fail("it has no value");
}

Value constant_of_shape(NodeContext& node) {
  const Tensor value = node.attribute<Tensor>("value").value_or(make_tensor<float>(DType::f32, {}, {0}));
  return expand(scalar(node.builder().constant(value)), node.sizes(0));
}

Value shape(NodeContext& node) {
  const ir::Shape all = node.input(0).shape();
  const int64_t rank = std::ssize(all);
  const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamped(node.integer("start", 0)), end = std::max(start, clamped(node.integer("end", rank)));
  return node.builder().sizes({all.begin() + start, all.begin() + end}, {end - start});
}

Value size(NodeContext& node) { return node.builder().sizes({ir::product(node.input(0).shape())}, {}); }

/// For bounds that follow from the sizes of the model's inputs.
std::optional<Value> range_of_sizes(NodeContext& node) {
  Builder& builder = node.builder();
  const auto start = builder.dims(scalar(node.input(0))), limit = builder.dims(scalar(node.input(1)));
  if (!start || !limit || (ir::is_constant(*start) && ir::is_constant(*limit))) return {};
  const double delta = node.number(2);
  if (delta == 0 || delta != std::floor(delta) || std::abs(delta) > 0x1p31) {
    fail("it cannot count from {} to {} in steps of {}", start->front().text(), limit->front().text(), delta);
  }
  const ir::Dim distance = delta > 0 ? limit->front() - start->front() : start->front() - limit->front();
  const Value steps = count_up(builder, max(ceil_div(distance, static_cast<int64_t>(std::abs(delta))), 0));
  return emit(cast(steps * delta + builder.sizes(*start, {}), node.input(0).dtype()));
}

Value range_of_data(Value start, Value limit, Value delta) {
  const Formula span = cast(limit, DType::f64) - cast(start, DType::f64);
  const Formula count =
      select(equal(delta, 0.0), -1.0, call(ir::Fn::relu, {call(ir::Fn::ceil, {span / cast(delta, DType::f64)})}));
  const Value steps = count_up(start.builder(), start.builder().read_size(emit(cast(count, DType::i64))));
  return emit(cast(cast(steps, widen(start).dtype()) * widen(delta) + widen(start), start.dtype()));
}

Value range(NodeContext& node) {
  node.require("stash_type", 1);
  if (std::ranges::any_of(node.inputs(), [&](Value x) { return node.builder().depends_on_data(x); }))
    return range_of_data(scalar(node.input(0)), scalar(node.input(1)), scalar(node.input(2)));
  if (const std::optional<Value> values = range_of_sizes(node)) return *values;
  const DType dtype = node.input(0).dtype();
  const double start = node.number(0), limit = node.number(1), delta = node.number(2);
  const double count = std::max(std::ceil((limit - start) / delta), 0.0);
  // Past 2^53, a double does not hold every integer.
  if (delta == 0 || !(count < 0x1p31) || (!is_float(dtype) && std::abs(start) + std::abs(limit) > 0x1p53)) {
    fail("it cannot count from {} to {} in steps of {}", start, limit, delta);
  }
  const Tensor values(DType::f64, {static_cast<int64_t>(count)});
  for (int64_t i = 0; i < count; ++i) values.data<double>()[i] = start + i * delta;
  return node.builder().constant(values.to(dtype));
}

/// No value here is of an optional type, so there is an element unless the input is left out.
Value has_element(NodeContext& node) {
  return node.builder().constant(make_tensor<uint8_t>(DType::boolean, {}, {node.optional_input(0).has_value()}));
}

}  // namespace

void register_constants(Registry& registry) {
  registry["Constant"] = [](NodeContext& node) { return node.builder().constant(constant_value(node)); };
  registry["ConstantOfShape"] = constant_of_shape;
  registry["OptionalGetElement"] = [](NodeContext& node) { return node.input(0); };
  registry["OptionalHasElement"] = has_element;
  registry["Range"] = range;
  registry["Shape"] = shape;
  registry["Size"] = size;
}

}  // namespace burnish::onnx
