// Bitwise operators. Integers wrap, so all follow exactly from `bit_and` and arithmetic.
#include "import/lower/bits.h"
#include "base/message.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

Value integers(NodeContext& node, int index) {
  const Value x = node.input(index);
  if (is_float(x.dtype()) || x.dtype() == DType::boolean) {
    fail("its input {} is {}, but must hold integers", index, to_string(x.dtype()));
  }
  return x;
}

Formula inverted(const Formula& x) { return -x - 1.0; }

/// The sum of the inputs holds the bits that are set in both twice, and those set in only one once.
Converter sum_without_common_bits(double times) {
  return [times](NodeContext& node) {
    const Value a = integers(node, 0), b = integers(node, 1);
    return emit(a + b - call(ir::Fn::bit_and, {a, b}) * times);
  };
}

/// A shift that is negative or too long makes the power 0, and so the product and the quotient, as ONNX asks.
Value shift(NodeContext& node) {
  const Value x = integers(node, 0);
  const Formula power = call(ir::Fn::pow, {2.0, integers(node, 1)});
  node.required<std::string>("direction");
  if (node.choice("direction", {"LEFT", "RIGHT"}) == 0) return emit(x * power);
  return emit(select(less(x, 0.0), inverted(inverted(x) / power), x / power));
}

Value bit_cast(NodeContext& node) {
  const Value x = node.input(0);
  const DType dtype = to_dtype(node.required<int64_t>("to"));
  if (size_of(dtype) != size_of(x.dtype()))
    fail("it cannot read {} as {}, which has another width", to_string(x.dtype()), to_string(dtype));
  return dtype == x.dtype() ? x : emit(from_bits(bits_of(x), dtype));
}

}  // namespace

void register_bits(Registry& registry) {
  registry["BitCast"] = bit_cast;
  registry["BitShift"] = shift;
  registry["BitwiseAnd"] = [](NodeContext& node) {
    return emit(call(ir::Fn::bit_and, {integers(node, 0), integers(node, 1)}));
  };
  registry["BitwiseNot"] = [](NodeContext& node) { return emit(inverted(integers(node, 0))); };
  registry["BitwiseOr"] = sum_without_common_bits(1);
  registry["BitwiseXor"] = sum_without_common_bits(2);
}

}  // namespace burnish::onnx
