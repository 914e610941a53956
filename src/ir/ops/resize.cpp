#include "ir/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/indexing.h"
#include "base/message.h"
#include "base/parallel.h"
#include "ir/ops/checks.h"
#include "ir/ops/reference.h"
#include "ir/sampling.h"

namespace burnish::ir {
namespace {

double filter_weight(const Resize& op, double distance) {
  const double x = std::abs(distance);
  if (op.filter == Filter::linear) return std::max(1 - x, 0.0);
  return x < 2 ? sampling::cubic(x, op.cubic_slope) : 0;
}

/// Resamples one axis of `x`, whose elements are of type T.
template <class T>
Tensor resample(const Tensor& x, size_t axis, const AxisTaps& taps) {
  Sizes shape = x.shape();
  const int64_t size = shape[axis], inner = count_after(x, axis + 1);
  const int64_t positions = shape[axis] = std::ssize(taps.indices) / taps.width;
  const Tensor y(x.dtype(), shape);
  parallel_ranges(y.count() / inner, inner * taps.width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = row % positions * taps.width;
      const auto source = [&](int64_t tap) {
        return x.data<T>() + (row / positions * size + taps.indices[tap]) * inner;
      };
      T* to = y.data<T>() + row * inner;
      if (taps.width == 1) {
        std::copy_n(source(first), inner, to);
        continue;
      }
      std::fill_n(to, inner, T{});
      for (int64_t tap = first; tap < first + taps.width; ++tap) {
        const T* from = source(tap);
        for (int64_t i = 0; i < inner; ++i) to[i] += taps.weights[tap] * from[i];
      }
    }
  });
  return y;
}

}  // namespace

std::vector<Attribute> Resize::attributes() {
  return {{"filter", Choice{&filter, kFilterNames}},
          {"output", &output},
          {"origins", &origins},
          {"steps", &steps},
          {"divisors", &divisors},
          {"stretch_tops", &stretch_tops},
          {"stretch_bottoms", &stretch_bottoms},
          {"cubic_slope", &cubic_slope},
          {"exclude_outside", &exclude_outside},
          {"widens_bytes", &widens_bytes}};
}

std::vector<TensorType> Resize::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  if (widens_bytes) require_same_dtype(inputs[0], {DType::u8});
  const DType dtype = widens_bytes ? DType::f32 : inputs[0].dtype;
  if (filter != Filter::nearest) require_float({dtype});
  Shape shape = inputs[0].shape;
  const size_t axes = spatial_axes(shape);
  for (const Shape* list : {&output, &origins, &steps, &divisors})
    require_entry_count("the output size and the positions", list->size(), axes);
  require_entry_count("the stretch", stretch_bottoms.size(), stretch_tops.size());
  if (!stretch_tops.empty()) require_entry_count("the stretch", stretch_tops.size(), axes);
  require_not_negative("the output size", output);
  for (size_t axis = 0; axis < axes; ++axis) {
    const Dim size = std::exchange(shape[axis + 2], output[axis]);
    if (!known_less(0, output[axis])) continue;
    if (size == 0) fail("cannot resize the empty axis {} of {}", axis + 2, shape_text(inputs[0].shape));
    if (known_at_most(divisors[axis], 0) || (!stretch_tops.empty() && known_at_most(stretch_bottoms[axis], 0)))
      fail("the scale of axis {} must be positive", axis + 2);
    // Finding the last position throws if it overflows, and then no other does.
    const Dim last = origins[axis] + (output[axis] - 1) * steps[axis];
    const Dim reach = stretch_tops.empty() ? 0 : floor_div(stretch_tops[axis], stretch_bottoms[axis]);
    for (const Dim& extent : {size, output[axis], reach, floor_div(last, divisors[axis])})
      if (known_less(INT32_MAX, extent)) fail("axis {} is too long to resize: it spans {}", axis + 2, extent.text());
    // Each output has taps across the whole reach, however few of them lie in the input.
    constexpr int64_t kLongestIdleReach = 4096;
    if (known_less(size + kLongestIdleReach, reach))
      fail("the filter of axis {} spans {}, far more than its size of {}", axis + 2, reach.text(), size.text());
  }
  return {{dtype, shape}};
}

AxisTaps Resize::taps(size_t axis, int64_t size) const {
  const int64_t origin = origins[axis].value(), step = steps[axis].value(), divisor = divisors[axis].value();
  const double stretch =
      stretch_tops.empty() ? 1 : std::max(1.0, double(stretch_tops[axis].value()) / stretch_bottoms[axis].value());
  const bool hits_elements = stretch == 1 && origin % divisor == 0 && step % divisor == 0;
  const int64_t radius = std::ceil((filter == Filter::cubic ? 2 : 1) * stretch);
  AxisTaps result{.width = filter == Filter::nearest || hits_elements ? 1 : 2 * radius};
  for (int64_t i = 0; i < output[axis].value(); ++i) {
    const int64_t position = origin + i * step, remainder = position % divisor;
    const int64_t before = position / divisor - (remainder < 0);
    const double fraction = double(remainder < 0 ? remainder + divisor : remainder) / divisor;
    for (int64_t offset = -(result.width - 1) / 2; offset <= result.width / 2; ++offset) {
      const int64_t index = std::clamp(before, -radius - 1, size + radius) + offset;
      const int64_t inside = std::clamp<int64_t>(index, 0, size - 1);
      const bool dropped = exclude_outside && index != inside;
      result.indices.push_back(static_cast<int32_t>(inside));
      result.weights.push_back(result.width == 1 ? 1
                               : dropped         ? 0
                                                 : filter_weight(*this, (offset - fraction) / stretch));
    }
    const std::span row = std::span(result.weights).last(result.width);
    if (const double sum = std::accumulate(row.begin(), row.end(), 0.0); sum != 0)
      for (double& weight : row) weight /= sum;
  }
  return result;
}

void Resize::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  visit_widest(outputs[0].dtype(), [&]<class T>(T /*zero*/, DType wide) {
    Tensor x = inputs[0].to(wide);
    for (size_t axis = 0; axis < output.size(); ++axis) x = resample<T>(x, axis + 2, taps(axis, x.shape()[axis + 2]));
    outputs[0].copy_from(x);
  });
}

}  // namespace burnish::ir
