// TopK of floats, along the middle axis of the input seen as [outer, size, inner].
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

struct Lines {
  int64_t outer = 1, size = 1, inner = 1, wanted = 1;
  bool largest = true;
};

/// Better values have lesser keys. As in `scalar::ranks_before`, the zeros are equal, and so are all NaNs, which are
/// the largest.
[[gnu::always_inline]] inline uint32_t key_of(float value, bool largest) {
  constexpr uint32_t kSign = 1U << 31, kInfinity = 0x7f800000;
  const auto bits = std::bit_cast<uint32_t>(value), size = bits & ~kSign;
  const uint32_t key = size > kInfinity ? ~0U : bits & kSign ? kSign - size : kSign + size;
  return key ^ (largest ? ~0U : 0);
}

[[gnu::always_inline]] inline uint32_t least_key(const float* values, int64_t count, bool largest) {
  uint32_t least = ~0U;
#pragma omp simd reduction(min : least)
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t key = key_of(values[i], largest);
    least = key < least ? key : least;
  }
  return least;
}

/// The best of each of lines `begin` to `end`. Neighbouring lines go together, where they are neighbours in memory.
BURNISH_VECTORIZED void find_best(const Lines& lines, const float* input, int64_t* output, int64_t begin, int64_t end) {
  constexpr int64_t kWidest = 256;
  const int64_t size = lines.size, inner = lines.inner;
  const bool largest = lines.largest;
  for (int64_t at = begin, width = 1; at < end; at += width) {
    const float* values = input + at / inner * size * inner + at % inner;
    if (inner == 1) {
      const uint32_t least = least_key(values, size, largest);
      uint32_t first = ~0U;
#pragma omp simd reduction(min : first)
      for (int32_t i = 0; i < static_cast<int32_t>(size); ++i) {
        const uint32_t place = i | (key_of(values[i], largest) == least ? 0 : ~0U);
        first = place < first ? place : first;
      }
      output[at] = first;
      continue;
    }
    width = std::min({kWidest, end - at, inner - at % inner});
    uint32_t keys[kWidest], places[kWidest];
    std::fill_n(keys, width, ~0U);
    std::fill_n(places, width, 0);
    for (uint32_t place = 0; place < size; ++place, values += inner) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        const uint32_t key = key_of(values[i], largest);
        places[i] = key < keys[i] ? place : places[i];
        keys[i] = key < keys[i] ? key : keys[i];
      }
    }
    std::copy_n(places, width, output + at);
  }
}

/// A key above its position, so that entries in ascending order are in TopK's order.
using Entries = std::vector<uint64_t>;

/// Keeps the least `wanted`, in their order, and gives the greatest of those.
uint64_t keep_least(Entries& entries, int64_t wanted, Entries& spare) {
  spare = entries;
  std::ranges::nth_element(spare, spare.begin() + wanted - 1);
  const uint64_t last = spare[wanted - 1];
  size_t kept = 0;
  for (const uint64_t entry : entries) entries[kept] = entry, kept += entry <= last;
  entries.resize(kept);
  return last;
}

/// Lists the best of a line by position. Once enough have been seen, most groups hold nothing better, and are skipped.
BURNISH_VECTORIZED void find_few(const Lines& lines, const float* values, Entries& entries, Entries& spare) {
  constexpr int64_t kGroup = 64;
  const int64_t size = lines.size, wanted = lines.wanted;
  const bool largest = lines.largest;
  uint64_t bar = uint64_t{1} << 32;  // a later element needs a key below this
  entries.clear();
  for (int64_t first = 0; first < size; first += kGroup) {
    const int64_t count = std::min(kGroup, size - first);
    if (least_key(values + first, count, largest) >= bar) continue;
    size_t kept = entries.size();
    entries.resize(kept + count);
    for (int64_t i = first; i < first + count; ++i) {
      const uint64_t key = key_of(values[i], largest);
      entries[kept] = key << 32 | i;
      kept += key < bar;
    }
    entries.resize(kept);
    if (std::ssize(entries) >= 2 * wanted) bar = keep_least(entries, wanted, spare) >> 32;
  }
  if (std::ssize(entries) > wanted) keep_least(entries, wanted, spare);
}

/// For entries that are listed by position, so that a stable sort by key is enough.
void sort_entries(Entries& entries, Entries& spare) {
  constexpr size_t kWorthCounting = 128;
  if (entries.size() < kWorthCounting) return std::sort(entries.begin(), entries.end());
  spare.resize(entries.size());
  for (int shift = 32; shift < 64; shift += 8) {
    std::array<uint32_t, 256> starts{};
    for (const uint64_t entry : entries) ++starts[entry >> shift & 255];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const uint64_t entry : entries) spare[starts[entry >> shift & 255]++] = entry;
    entries.swap(spare);
  }
}

void rank_lines(const Lines& lines, const float* input, int64_t* output, int64_t begin, int64_t end) {
  if (lines.wanted == 1) return find_best(lines, input, output, begin, end);
  Entries entries, spare;
  for (int64_t line = begin; line < end; ++line) {
    find_few(lines, input + line * lines.size, entries, spare);
    sort_entries(entries, spare);
    std::ranges::transform(entries, output + line * lines.wanted, [](uint64_t entry) { return entry & UINT32_MAX; });
  }
}

}  // namespace

void lower(Planner& planner, const ir::TopK& op) {
  const Sizes shape = planner.input(0).shape();
  if (working_type(planner.input(0).dtype) != DType::f32 || shape[op.axis] > INT32_MAX)
    return lower_to_reference(planner);
  Lines lines{.size = shape[op.axis], .wanted = op.count[0].value(), .largest = op.largest};
  AxisOrder order = order_of(planner.input(0).at);
  if (lines.wanted > 1) std::ranges::stable_partition(order, [&](int64_t axis) { return axis != op.axis; });
  for (bool is_inside = false; const int64_t axis : order) {
    if (axis != op.axis) (is_inside ? lines.inner : lines.outer) *= shape[axis];
    is_inside |= axis == op.axis;
  }
  const Place input = planner.arrange(planner.input(0), order), output = planner.new_output(order);
  planner.emit("top k", {input, output}, [lines](void* const* at) {
    parallel_ranges(lines.outer * lines.inner, lines.size, [&](int64_t begin, int64_t end) {
      rank_lines(lines, static_cast<const float*>(at[0]), static_cast<int64_t*>(at[1]), begin, end);
    });
  });
}

}  // namespace burnish::cpu
