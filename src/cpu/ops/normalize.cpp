#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

using ir::Expr;
using ir::Fn;

struct Problem {
  int64_t size;
  double epsilon;
  bool centred;
};

/// The sum of x - `centre`, or of its squares. The totals are doubles so that long sums stay accurate.
template <bool kSquares>
[[gnu::always_inline]] inline double total(const float* x, int64_t size, double centre) {
  constexpr int64_t kLanes = 16;
  double sums[kLanes] = {}, sum = 0;
  const auto term = [&](int64_t i) { return kSquares ? (x[i] - centre) * (x[i] - centre) : x[i] - centre; };
  int64_t at = 0;
  for (; at + kLanes <= size; at += kLanes) {
#pragma omp simd
    for (int64_t i = 0; i < kLanes; ++i) sums[i] += term(at + i);
  }
  for (; at < size; ++at) sum += term(at);
  for (const double lane : sums) sum += lane;
  return sum;
}

/// `scale` may be null, and then so is `shift`. `y` may be `x`.
BURNISH_VECTORIZED void normalize_row(const Problem& problem, const float* x, const float* scale, const float* shift,
                                      float* y) {
  const int64_t size = problem.size;
  const double mean = problem.centred ? total<false>(x, size, 0) / size : 0;
  const auto factor = static_cast<float>(1 / std::sqrt(total<true>(x, size, mean) / size + problem.epsilon));
  // In two parts, since a row far from zero differs only in the digits that rounding its mean would lose.
  const auto high = static_cast<float>(mean), low = static_cast<float>(mean - high);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] = (x[i] - high - low) * factor;
  if (!scale) return;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] *= scale[i];
  if (!shift) return;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] += shift[i];
}

/// Whether the epilogue is only a scale, or a scale and a shift, each with a value for every element of a row.
bool is_affine(const Planner& planner, const ir::Normalize& op, int64_t size) {
  if (op.epilogue.empty() || op.epilogue.dtype() != planner.graph().type(planner.node().inputs[0]).dtype) return false;
  const size_t count = planner.node().inputs.size();
  if (count != 2 && count != 3) return false;
  const Sizes shape = planner.output_shape();
  for (int i = 1; i < count; ++i) {
    const Place& operand = planner.input(i);
    if (operand.count() != size || operand.rank() < op.axes ||
        !std::equal(shape.end() - op.axes, shape.end(), operand.shape().end() - op.axes))
      return false;
  }
  const auto in = [&](int index) { return Expr::input(index, op.epilogue.dtype()); };
  return std::ranges::any_of(std::array{0, 1}, [&](int first) {
    const Expr scaled = Expr::call(Fn::mul, {in(first), in(1 - first)});
    return op.epilogue.text() == (count == 2 ? scaled : Expr::call(Fn::add, {scaled, in(2)})).text();
  });
}

}  // namespace

void lower(Planner& planner, const ir::Normalize& op) {
  const int rank = planner.input(0).rank(), operands = static_cast<int>(planner.node().inputs.size()) - 1;
  // The rows stay in the order that they have in memory.
  AxisOrder order = order_of(planner.input(0).at);
  const auto inner = std::ranges::stable_partition(order, [&](int64_t axis) { return axis < rank - op.axes; });
  std::ranges::sort(inner);
  const Place input = planner.arrange(planner.input(0), order);
  const bool in_place =
      input.buffer != planner.input(0).buffer ? !planner.is_constant(input) : planner.may_overwrite(0);
  const Place output = in_place ? input : planner.allocate(DType::f32, input.shape(), order);
  planner.set_output(output);

  const Problem problem{element_count(std::span(input.shape()).last(op.axes)), op.epsilon, op.centred};
  const int fused = is_affine(planner, op, problem.size) ? operands : 0;
  std::vector<Place> places{input, output};
  for (int i = 1; i <= fused; ++i)
    places.push_back(planner.arrange(planner.input(i), row_major(planner.input(i).rank())));
  planner.emit("normalize", places, [problem, fused, rows = input.count() / problem.size](void* const* addresses) {
    const auto at = [&](int index) { return index < 2 + fused ? static_cast<float*>(addresses[index]) : nullptr; };
    parallel_ranges(rows, problem.size, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        normalize_row(problem, at(0) + row * problem.size, at(2), at(3), at(1) + row * problem.size);
    });
  });

  if (fused > 0 || op.epilogue.empty()) return;
  std::vector<Place> inputs{output};
  for (int i = 1; i <= operands; ++i) inputs.push_back(planner.input(i));
  emit_expression(planner, op.epilogue, std::move(inputs),
                  output.dtype == planner.output_type() ? output : planner.new_output(order));
}

}  // namespace burnish::cpu
