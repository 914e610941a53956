#include "ir/ops/product.h"

#include <algorithm>

#include "base/indexing.h"
#include "base/message.h"
#include "base/parallel.h"
#include "ir/ops/checks.h"
#include "ir/ops/reference.h"
#include "ir/scalar.h"

namespace burnish::ir {
namespace {

bool has_8bit_factors(std::span<const TensorType> inputs) { return is_8bit_product(inputs[0].dtype, inputs[1].dtype); }

void require_factors(const Product& op, std::span<const TensorType> inputs) {
  if (inputs.size() < 2 || op.epilogue.empty()) require_input_count(inputs, 2);
  if (!has_8bit_factors(inputs)) require_same_dtype(inputs[0], inputs[1]);
}

/// The node's type, once its epilogue is checked against sums of that shape.
std::vector<TensorType> infer_epilogue(const Product& op, std::span<const TensorType> inputs, Shape shape) {
  const TensorType sums{has_8bit_factors(inputs) ? DType::f32 : inputs[0].dtype, std::move(shape)};
  if (op.epilogue.empty()) return {sums};
  std::vector<TensorType> operands(inputs.begin() + 1, inputs.end());
  operands[0] = sums;
  require_epilogue(op.epilogue, operands);
  return {{op.epilogue.dtype(), sums.shape}};
}

void apply_epilogue(const Product& op, const Tensor& sums, std::span<const Tensor> inputs, const Tensor& output) {
  if (op.epilogue.empty()) return output.copy_from(sums);
  std::vector<Tensor> operands(inputs.begin() + 1, inputs.end());
  operands[0] = is_float(sums.dtype()) ? sums : sums.to(output.dtype());
  op.epilogue.evaluate(operands, output, /*wide=*/true);
}

/// Four sums, so that each addition need not wait for the one before.
template <class T>
T dot(const T* a, const T* b, int64_t count) {
  T sums[4] = {};
  const auto accumulate = [&](T& sum, int64_t i) { sum = scalar::add(sum, scalar::mul(a[i], b[i])); };
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (int lane = 0; lane < 4; ++lane) accumulate(sums[lane], i + lane);
  }
  for (; i < count; ++i) accumulate(sums[0], i);
  return scalar::add(scalar::add(sums[0], sums[1]), scalar::add(sums[2], sums[3]));
}

void convolve(const Conv& conv, const Tensor& x, const Tensor& weights, const Tensor& sums) {
  const Windows windows(x.shape(), sums.shape(), Sizes(weights.shape().begin() + 2, weights.shape().end()),
                        conv.sliding);
  const int64_t channels = weights.shape()[1], filters = weights.shape()[0] / conv.groups;
  const int64_t plane = count_after(x, 2), positions = count_after(sums, 2);
  const int64_t cells = count_after(weights, 2), depth = channels * cells;
  parallel_ranges(x.shape()[0] * positions, weights.count(), [&](int64_t begin, int64_t end) {
    std::vector<Tap> taps;
    std::vector<double> patch(depth);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t image = index / positions, position = index % positions;
      windows.find_taps(position, taps);
      std::fill(patch.begin(), patch.end(), 0);
      const double* input = x.data<double>() + image * x.shape()[1] * plane;
      const double* filter = weights.data<double>();
      double* sum = sums.data<double>() + image * sums.shape()[1] * positions + position;
      for (int64_t group = 0; group < conv.groups; ++group) {
        for (int64_t channel = 0; channel < channels; ++channel, input += plane)
          for (const Tap& tap : taps) patch[channel * cells + tap.window] = input[tap.input];
        for (int64_t k = 0; k < filters; ++k, filter += depth, sum += positions)
          *sum = dot(patch.data(), filter, depth);
      }
    }
  });
}

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

template <class T>
void multiply(const Tensor& a, const Tensor& b, const Tensor& sums) {
  const std::span<const int64_t> batch = std::span(sums.shape()).first(sums.rank() - 2);
  const auto batch_strides = [&](const Tensor& x) {
    return broadcast_strides(std::span(x.shape()).first(x.rank() - 2), x.strides(), batch);
  };
  const Sizes a_strides = batch_strides(a), b_strides = batch_strides(b);
  const int64_t rows = sums.shape()[batch.size()], columns = sums.shape().back(), depth = a.shape().back();
  parallel_ranges(sums.count(), depth, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end;) {
      const int64_t row = index / columns, matrix = row / rows;
      const T* left = a.data<T>() + offset_of(matrix, batch, a_strides) + row % rows * depth;
      const T* right = b.data<T>() + offset_of(matrix, batch, b_strides) + index % columns * depth;
      for (const int64_t stop = std::min(end, (row + 1) * columns); index < stop; ++index, right += depth)
        sums.data<T>()[index] = dot(left, right, depth);
    }
  });
}

}  // namespace

std::vector<Attribute> Conv::attributes() {
  std::vector<Attribute> list = sliding_attributes(sliding);
  list.push_back({"groups", &groups});
  list.push_back({"epilogue", &epilogue});
  return list;
}

std::vector<TensorType> Conv::infer(std::span<const TensorType> inputs) const {
  require_factors(*this, inputs);
  if (!has_8bit_factors(inputs)) require_float(inputs[0]);
  const Shape &x = inputs[0].shape, &weights = inputs[1].shape;
  if (weights.size() != spatial_axes(x) + 2)
    fail("the input {} and the weights {} must have the same number of axes", shape_text(x), shape_text(weights));
  if (groups < 1) fail("the number of groups must be positive, but is {}", groups);
  if (weights[0].is_constant() && weights[0].value() % groups != 0)
    fail("{} filters cannot be split into {} groups", weights[0].value(), groups);
  if (const Dim channels = weights[1] * groups; known_different(x[1], channels))
    fail("the input {} has {} channels, but the weights {}{} need {}", shape_text(x), x[1].text(), shape_text(weights),
         groups == 1 ? "" : fmt::format(" in {} groups", groups), channels.text());
  Shape shape = window_counts(x, Shape(weights.begin() + 2, weights.end()), sliding);
  shape.insert(shape.begin(), {x[0], weights[0]});
  return infer_epilogue(*this, inputs, std::move(shape));
}

void Conv::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  const Tensor sums(DType::f64, outputs[0].shape());
  convolve(*this, inputs[0].to(DType::f64), inputs[1].to(DType::f64), sums);
  apply_epilogue(*this, sums, inputs, outputs[0]);
}

std::vector<Attribute> MatMul::attributes() { return {{"epilogue", &epilogue}}; }

std::vector<TensorType> MatMul::infer(std::span<const TensorType> inputs) const {
  require_factors(*this, inputs);
  if (inputs[0].dtype == DType::boolean) fail("cannot multiply matrices of bool");
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  if (a.size() < 2 || b.size() < 2)
    fail("expected inputs with at least 2 axes, but got shapes {} and {}", shape_text(a), shape_text(b));
  if (known_different(a.back(), b.back()))
    fail("cannot multiply {} by the transpose of {}: the summed axes have sizes {} and {}", shape_text(a),
         shape_text(b), a.back().text(), b.back().text());
  Shape shape = broadcast(batch_of(a), batch_of(b));
  shape.insert(shape.end(), {a[a.size() - 2], b[b.size() - 2]});
  return infer_epilogue(*this, inputs, std::move(shape));
}

void MatMul::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const bool is_quantized = is_8bit_product(inputs[0].dtype(), inputs[1].dtype());
  visit_widest(is_quantized ? DType::f64 : inputs[0].dtype(), [&]<class T>(T, DType widest) {
    const Tensor sums(widest, outputs[0].shape());
    multiply<T>(inputs[0].to(widest), inputs[1].to(widest), sums);
    apply_epilogue(*this, sums, inputs, outputs[0]);
  });
}

}  // namespace burnish::ir
