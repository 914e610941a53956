// The boxes that each list of scores keeps, and their number. A block takes a list, and sorts only the scores that
// pass.
#pragma once

#include "suppression.cuh"

namespace burnish::kernel {

/// Calls `found` with the entry of each of a list's first `size` scores that passes, in no particular order.
template <class P, class Found>
INLINE void find_passing(const P& p, Index list, Index size, const Found& found) {
  constexpr int kBatch = 8;
  const auto passes = [&] {
    if constexpr (P::kHasLeast)
      return [least = p.least.get(0, 0)](auto score) { return score > least; };
    else
      return [](auto) { return true; };
  }();
  for (Index first = threadIdx.x; first < size; first += kBatch * P::kThreads) {
    decltype(p.scores.get(0, 0)) scores[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) scores[i] = p.scores.get(list, lesser(first + i * P::kThreads, size - 1));
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const Index column = first + i * P::kThreads;
      if (column < size && passes(scores[i])) found(entry_of<true>(scores[i], column));
    }
  }
}

INLINE Index clamped(long long value, Index most) { return value < 0 ? 0 : value < most ? Index(value) : most; }

template <class P>
INLINE void select_boxes(const P& p) {
  using T = decltype(p.boxes.get(0, 0));
  using E = EntryOf<decltype(p.scores.get(0, 0))>;
  // With the boxes of `keep_best`, this is within the 48 KiB that every chip gives unasked.
  constexpr Index kNear = (sizeof(T) == 8 ? 16384 : 32768) / sizeof(E);
  __shared__ E near[kNear];
  __shared__ int passing;
  const Index list = blockIdx.x, size = decltype(p.scores)::kColumns, image = list / p.lists;
  E* far = reinterpret_cast<E*>(p.entries.data) + list * size;
  if (threadIdx.x == 0) passing = 0;
  __syncthreads();
  await_inputs();
  const Index most = clamped(p.most.get(0, 0), p.room);
  find_passing(p, list, clamped(p.real.get(0, 0), size), [&](const E& entry) {
    const int slot = atomicAdd(&passing, 1);
    far[slot] = entry;
    if (slot < kNear) near[slot] = entry;
  });
  __syncthreads();
  const Index count = passing;
  if (count <= kNear)
    sort_by_block<P::kThreads>(near, count);
  else
    sort_by_block<P::kThreads>(far, count);

  const auto column_at = [&](Index place) { return Index(count <= kNear ? near[place].column : far[place].column); };
  const auto box_at = [&](Index place) {
    const Index column = column_at(place);
    Box<T> box{};
    T given[4];
    UNROLL for (int i = 0; i < 4; ++i) given[i] = p.boxes.get(image * size + column, i);
    UNROLL for (int i = 0; i < 2; ++i) {
      const T a = given[i], b = given[i + 2];
      box.corners[i] = P::kCentred ? a - b / 2 : P::kEitherWay ? scalar::min(a, b) : a;
      box.corners[i + 2] = P::kCentred ? a + b / 2 : P::kEitherWay ? scalar::max(a, b) : b;
    }
    if constexpr (P::kHasLabels) box.label = int(p.labels.get(image, column));
    return box;
  };
  int* kept = p.kept.data + list * p.room;
  const Index found = keep_best<P>(lesser(count, p.candidates), most, kept, [](Index) { return true; }, box_at);
  for (Index i = threadIdx.x; i < found; i += P::kThreads) kept[i] = column_at(kept[i]);
  if (threadIdx.x == 0) p.counts.data[list] = found;
}

}  // namespace burnish::kernel
