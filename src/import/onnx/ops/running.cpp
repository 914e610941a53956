// Running sums and products along an axis.
#include <limits>

#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/ordered.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

/// The longest axis that is provided for, where its size is not fixed.
constexpr int64_t kLongest = int64_t{1} << 31;

/// Moves the elements `distance` places on, behind `filler`.
Value delay(Value x, int64_t axis, int64_t distance, double filler) {
  const ir::Dim moved = min(x.dim(axis), distance);
  return pad_axis(narrow(x, axis, 0, x.dim(axis) - moved), axis, moved, 0, filler);
}

/// Combines each element with all before it, in passes that each double how many it covers.
Value by_doubling(Value x, int64_t axis, double neutral, Formula (*combine)(const Formula&, const Formula&)) {
  for (int64_t covered = 1; covered < kLongest && !known_at_most(x.dim(axis), covered); covered *= 2)
    x = emit(combine(delay(x, axis, covered, neutral), x));
  return x;
}

Value running_sum(Value x, int64_t axis) { return add_node(ir::CumSum(axis), {x}); }

/// In f64, since the product of a stretch may overflow where no product from the start does.
Value running_product(Value x, int64_t axis) {
  const Value wide = emit(cast(x, is_float(x.dtype()) ? DType::f64 : x.dtype()));
  return emit(cast(by_doubling(wide, axis, 1, lower::operator*), x.dtype()));
}

Converter running(Value (*inclusive)(Value x, int64_t axis), double neutral) {
  return [=](NodeContext& node) {
    const Value x = node.input(0);
    const int64_t axis = resolve_axis(node.fixed_dim(1), x.rank());
    const bool reverse = node.flag("reverse");
    Value y = inclusive(reverse ? flip(x, axis) : x, axis);
    if (node.flag("exclusive")) y = delay(y, axis, 1, neutral);
    return reverse ? flip(y, axis) : y;
  };
}

Formula log_add_exp(const Formula& a, const Formula& b) {
  const Formula high = call(Fn::max, {a, b});
  return select(call(Fn::is_inf, {high}), high, high + call(Fn::log1p, {exp(-abs(a - b))}));
}

Value running_log_sum_exp(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  return emit(
      cast(by_doubling(emit(widen(x)), axis, -std::numeric_limits<double>::infinity(), log_add_exp), x.dtype()));
}

}  // namespace

void register_running(Registry& registry) {
  registry["CumProd"] = running(running_product, 1);
  registry["CumSum"] = running(running_sum, 0);
  registry["LogCumSumExp"] = running_log_sum_exp;
}

}  // namespace burnish::onnx
