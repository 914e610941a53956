// Each thread takes a block of one head's queries at a time, so that its scores never leave the cache.
#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "base/indexing.h"
#include "cpu/onednn.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"
#include "ir/expr_loops.h"

namespace burnish::cpu {
namespace {

using ir::kLanes;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();
/// How many scores a block may have, and how many queries it may have however long the rows are.
constexpr int64_t kBlockScores = 1 << 16, kLeastQueries = 64;

/// Turns a row of scores, which has room for a whole number of groups of lanes, into weights. `mask` may be null.
BURNISH_VECTORIZED void weigh(float* scores, const float* mask, int64_t count, bool zeros_empty_row) {
  const int64_t padded = round_up(count, kLanes);
  if (mask) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) scores[i] += mask[i];
  }
  std::fill(scores + count, scores + padded, kMinusInfinity);
  float most = kMinusInfinity;
#pragma omp simd reduction(max : most)
  for (int64_t i = 0; i < padded; ++i) most = scores[i] > most ? scores[i] : most;
  // OpenMP may start a maximum from the lowest finite number, as Clang does, which hides a row of minus infinity.
  if (most == std::numeric_limits<float>::lowest()) most = *std::max_element(scores, scores + padded);
  if (zeros_empty_row && most == kMinusInfinity &&
      std::none_of(scores, scores + count, [](float score) { return std::isnan(score); }))
    return std::fill(scores, scores + count, 0);

  // The vector exponential is many times slower on arguments whose result underflows, as every hidden key's does.
  constexpr float kLeast = -80, kNegligible = 2e-35F;
#pragma omp simd
  for (int64_t i = 0; i < padded; ++i) {
    const float exponent = scores[i] - most;
    scores[i] = exponent < kLeast ? kLeast : exponent;
  }
  ir::apply_function(ir::Fn::exp, DType::f32, {scores}, scores, padded);
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < padded; ++i) sum += scores[i];
  const float factor = 1 / sum;
#pragma omp simd
  for (int64_t i = 0; i < padded; ++i) {
    const float weight = scores[i];
    scores[i] = (weight < kNegligible ? 0 : weight) * factor;
  }
}

/// A kernel on {q, k, v, output, scratch} and perhaps a mask.
struct Attend {
  ir::Attention op;
  /// Those of the kernel's places.
  std::vector<ir::Strided> layouts;
  int64_t heads, queries, keys, block, pitch, workers;

  enum { kQ, kK, kV, kOutput, kScratch, kMask };

  void run_block(void* const* addresses, int64_t worker, int64_t head, int64_t first) const {
    const auto rows_of = [&](int index, int64_t row) {
      const ir::Strided& at = layouts[index];
      const int64_t stride = at.strides.rbegin()[1];
      const int64_t offset = offset_of(head, std::span(at.shape).first(at.shape.size() - 2), at.strides);
      return onednn::Rows{static_cast<float*>(addresses[index]) + offset + row * stride,
                          at.shape.rbegin()[1] == 1 ? at.shape.back() : stride};
    };
    const int64_t count = std::min(block, queries - first);
    const onednn::Rows scores{static_cast<float*>(addresses[kScratch]) + worker * block * pitch, pitch};
    onednn::multiply(rows_of(kQ, first), rows_of(kK, 0), true, scores, count, keys, layouts[kQ].shape.back(),
                     static_cast<float>(op.scale));
    const onednn::Rows mask = layouts.size() > kMask ? rows_of(kMask, first) : onednn::Rows{};
    for (int64_t row = 0; row < count; ++row)
      weigh(scores.data + row * pitch, mask.data + row * mask.pitch, keys, op.zeros_empty_rows);
    onednn::multiply(scores, rows_of(kV, 0), false, rows_of(kOutput, first), count, layouts[kV].shape.back(), keys, 1);
  }

  void operator()(void* const* addresses) const {
    const int64_t blocks = ceil_div(queries, block);
    const SignalsHeld held;
    share_tasks(heads * blocks, workers, [&](int64_t worker, int64_t task) {
      run_block(addresses, worker, task / blocks, task % blocks * block);
    });
  }
};

/// oneDNN generates its matrix kernels at their first use in a process, which would add 20 ms to some call.
void generate_kernels() {
  static std::once_flag once;
  std::call_once(once, [] {
    constexpr int64_t kSide = 128;
    std::vector<float> zeros(kSide * kSide), result(zeros);
    const onednn::Rows from{zeros.data(), kSide}, to{result.data(), kSide};
    const SignalsHeld held;
    for (const int64_t size : {int64_t{1}, int64_t{8}, kSide})
      for (const bool is_transposed : {false, true})
        onednn::multiply(from, from, is_transposed, to, size, size, kSide, 1);
  });
}

/// `place` if it is f32 and each of its rows is contiguous, or else a copy. Only a mask's rows may overlap.
Place in_rows(Planner& planner, const Place& place, bool is_mask = false) {
  const Sizes &shape = place.shape(), &strides = place.at.strides;
  const bool fits = place.dtype == DType::f32 && (shape.back() == 1 || strides.back() == 1) &&
                    (is_mask || shape.rbegin()[1] == 1 || strides.rbegin()[1] >= shape.back());
  return fits ? place : planner.arrange(place, row_major(place.rank()));
}

/// With a value for each key, and broadcast to `scores`.
Place place_mask(Planner& planner, const Sizes& scores) {
  Place mask = planner.input(3);
  Sizes shape = mask.shape();
  shape.resize(std::max<size_t>(shape.size(), 1));
  shape.back() = scores.back();
  mask = in_rows(planner, mask.with(broadcast(mask.at, shape)), true);
  return mask.with(broadcast(mask.at, scores));
}

}  // namespace

void lower(Planner& planner, const ir::Attention& op) {
  generate_kernels();
  std::vector<Place> places;
  places.reserve(3);
  for (int i = 0; i < 3; ++i) places.push_back(in_rows(planner, planner.input(i)));
  // Laid out as the queries are, the heads can be merged again without a copy.
  const int rank = places[0].rank();
  AxisOrder order = order_of(places[0].at);
  std::ranges::stable_partition(order, [&](int64_t axis) { return axis != rank - 1; });
  places.push_back(planner.new_output(order));

  Sizes scores = places[0].shape();
  const int64_t heads = element_count(std::span(scores).first(rank - 2)), queries = scores[rank - 2];
  const int64_t keys = scores.back() = places[1].shape()[rank - 2], pitch = round_up(keys, kLanes);
  const int64_t blocks =
      std::max(ceil_div(queries, std::max(kBlockScores / pitch, kLeastQueries)), ceil_div(thread_count(), heads));
  Attend kernel{op, {}, heads, queries, keys, ceil_div(queries, blocks), pitch, thread_count()};
  places.push_back(planner.allocate_bytes(kernel.workers * kernel.block * pitch * sizeof(float)));
  if (planner.node().inputs.size() > 3) places.push_back(place_mask(planner, scores));
  for (const Place& place : places) kernel.layouts.push_back(place.at);
  planner.emit("attention", std::move(places), kernel);
  planner.flush_denormals();
}

}  // namespace burnish::cpu
