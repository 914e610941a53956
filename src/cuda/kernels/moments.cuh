// The first step of a normalisation whose runs lie across memory. For each column of each part of kLength rows, it sums
// the values and their squares. It first takes away the column's first value, so that little cancels later.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
INLINE void moments(const P& p) {
  constexpr int V = P::kVector, kLanes = P::kThreads / P::kColumnThreads, kBatch = 4;
  constexpr Index kColumns = decltype(p.x)::kColumns, kColumnBlocks = ceil_div(kColumns, V * P::kColumnThreads);
  const Index column = (own_block() % kColumnBlocks * P::kColumnThreads + threadIdx.x % P::kColumnThreads) * V;
  const Index part = own_block() / kColumnBlocks, rows = ceil_div(P::kLength, P::kParts);
  const Index origin = part / P::kParts * P::kLength, first = part % P::kParts * rows;
  const Index count = column < kColumns ? min(rows, P::kLength - first) : 0;

  float sums[2 * V] = {};
  await_inputs();
  const auto pivot = p.x.template load<V>(origin, column < kColumns ? column : 0);
  for (Index i = threadIdx.x / P::kColumnThreads; i < count; i += kBatch * kLanes) {
    // Past the end it reads the pivot, which adds nothing.
    Vec<typename decltype(p.x)::Element, V> batch[kBatch];
    UNROLL for (int j = 0; j < kBatch; ++j) batch[j] =
        p.x.template load<V>(origin + (i + j * kLanes < count ? first + i + j * kLanes : 0), column);
    UNROLL for (int j = 0; j < kBatch * V; ++j) {
      const float value = batch[j / V][j % V] - pivot[j % V];
      sums[j % V] += value, sums[V + j % V] += value * value;
    }
  }
  combine_threads<Add<float>, P::kThreads, P::kColumnThreads>(sums);
  if (threadIdx.x >= P::kColumnThreads) return;
  UNROLL for (int i = 0; i < 2 * V; ++i) if (column + i % V < kColumns)
      p.y.set(2 * part + i / V, column + i % V, sums[i]);
}

}  // namespace burnish::kernel
