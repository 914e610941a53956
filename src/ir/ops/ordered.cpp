#include "ir/ops/ordered.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/message.h"
#include "base/parallel.h"
#include "ir/ops/checks.h"
#include "ir/ops/reference.h"
#include "ir/scalar.h"

namespace burnish::ir {
namespace {

/// Writes the positions of the best `count` of `line`, whose elements are `stride` apart, as are the positions.
template <class T>
void rank_line(const T* line, int64_t size, int64_t stride, bool largest, std::vector<std::pair<T, int64_t>>& entries,
               int64_t count, int64_t* positions) {
  for (int64_t i = 0; i < size; ++i) entries[i] = {line[i * stride], i};
  const auto before = [largest](const auto& a, const auto& b) {
    return scalar::ranks_before(a.first, a.second, b.first, b.second, largest);
  };
  // A heap of the best so far turns most elements away with one comparison, but is slow once it is large.
  if (count * 64 <= size) {
    std::partial_sort(entries.begin(), entries.begin() + count, entries.end(), before);
  } else {
    std::nth_element(entries.begin(), entries.begin() + count, entries.end(), before);
    std::sort(entries.begin(), entries.begin() + count, before);
  }
  for (int64_t i = 0; i < count; ++i) positions[i * stride] = entries[i].second;
}

}  // namespace

std::vector<Attribute> TopK::attributes() { return {{"axis", &axis}, {"count", &count}, {"largest", &largest}}; }

std::vector<TensorType> TopK::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  require_axis(axis, inputs[0]);
  require_entry_count("the count", count.size(), 1);
  require_not_negative("the count", count);
  Shape shape = inputs[0].shape;
  if (known_less(shape[axis], count[0]))
    fail("cannot take {} elements from axis {} of {}", count[0].text(), axis, shape_text(shape));
  shape[axis] = count[0];
  return {{DType::i64, shape}};
}

void TopK::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  visit_widest(inputs[0].dtype(), [&]<class T>(T, DType widest) {
    const Tensor x = inputs[0].to(widest);
    const int64_t size = x.shape()[axis], taken = count[0].value(), inner = count_after(x, axis + 1);
    parallel_ranges(x.count() / size, 8 * size, [&](int64_t begin, int64_t end) {
      std::vector<std::pair<T, int64_t>> entries(size);
      for (int64_t line = begin; line < end; ++line)
        rank_line(x.data<T>() + line / inner * size * inner + line % inner, size, inner, largest, entries, taken,
                  outputs[0].data<int64_t>() + line / inner * taken * inner + line % inner);
    });
  });
}

std::vector<Attribute> NonMaxSuppression::attributes() { return {{"threshold", &threshold}, {"offset", &offset}}; }

std::vector<TensorType> NonMaxSuppression::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 2);
  require_float(inputs[0]);
  if (inputs[1].dtype != DType::boolean) fail("eligibility must be bool, but is {}", to_string(inputs[1].dtype));
  if (!std::isfinite(threshold) || !std::isfinite(offset))
    fail("the threshold and offset must be finite, but are {} and {}", threshold, offset);
  Shape boxes = inputs[1].shape;
  boxes.emplace_back(4);
  if (boxes.size() < 2 || !std::ranges::equal(boxes, inputs[0].shape, std::not_fn(known_different)))
    fail("expected boxes [..., N, 4] and their eligibility [..., N], but got {} and {}", shape_text(inputs[0].shape),
         shape_text(inputs[1].shape));
  return {inputs[1]};
}

void NonMaxSuppression::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  const Tensor boxes = inputs[0].to(DType::f64);
  const int64_t size = outputs[0].shape().back();
  const auto* eligible = inputs[1].data<const uint8_t>();
  auto* is_kept = outputs[0].data<uint8_t>();
  parallel_ranges(outputs[0].count() / size, size * size, [&](int64_t begin, int64_t end) {
    std::fill(is_kept + begin * size, is_kept + end * size, 0);
    for (int64_t list = begin; list < end; ++list) {
      std::vector<const double*> kept;
      for (int64_t i = list * size; i < (list + 1) * size; ++i) {
        if (!eligible[i]) continue;
        const double* box = boxes.data<double>() + 4 * i;
        const auto hides = [&](const double* better) { return scalar::box_overlap(better, box, offset) > threshold; };
        if (std::ranges::any_of(kept, hides)) continue;
        kept.push_back(box);
        is_kept[i] = 1;
      }
    }
  });
}

std::vector<Attribute> FindTrue::attributes() { return {}; }

std::vector<TensorType> FindTrue::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  if (inputs[0].dtype != DType::boolean || inputs[0].rank() != 1)
    fail("expected a vector of bool, but got {} {}", to_string(inputs[0].dtype), shape_text(inputs[0].shape));
  return {{DType::i64, inputs[0].shape}};
}

void FindTrue::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int64_t size = inputs[0].count();
  const auto* flags = inputs[0].data<const uint8_t>();
  auto* positions = outputs[0].data<int64_t>();
  int64_t found = 0;
  for (int64_t i = 0; i < size; ++i) {
    positions[found] = i;
    found += flags[i] != 0;
  }
  std::fill(positions + found, positions + size, 0);
}

std::vector<Attribute> CumSum::attributes() { return {{"axis", &axis}}; }

std::vector<TensorType> CumSum::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, 1);
  require_axis(axis, inputs[0]);
  if (inputs[0].dtype == DType::boolean) fail("cannot sum elements of bool");
  return {inputs[0]};
}

void CumSum::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (outputs[0].count() == 0) return;
  visit_widest(inputs[0].dtype(), [&]<class T>(T, DType widest) {
    const Tensor sums(widest, inputs[0].shape());
    sums.copy_from(inputs[0]);
    const int64_t block = count_after(sums, axis), inner = count_after(sums, axis + 1);
    parallel_ranges(sums.count() / block, block, [&](int64_t begin, int64_t end) {
      for (T* y = sums.data<T>() + begin * block; y < sums.data<T>() + end * block; y += block)
        for (int64_t i = inner; i < block; ++i) y[i] = scalar::add(y[i - inner], y[i]);
    });
    outputs[0].copy_from(sums);
  });
}

}  // namespace burnish::ir
