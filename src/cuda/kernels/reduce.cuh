// Reduces each run of kLength rows to one, column by column. With kSplits > 1, each part of a run gives its own row.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
INLINE void reduce(const P& p) {
  using Reducer = typename P::Reducer;
  using T = typename Reducer::Type;
  constexpr int V = P::kVector, kLanes = P::kThreads / P::kColumnThreads;
  constexpr auto kColumns = decltype(p.y)::kColumns;
  const Index column_blocks = ceil_div(kColumns, V * P::kColumnThreads), part = ceil_div(P::kLength, P::kSplits);
  const Index column = (own_block() % column_blocks * P::kColumnThreads + threadIdx.x % P::kColumnThreads) * V;
  const Index out_row = own_block() / column_blocks, first = Unsigned(out_row) % P::kSplits * part;
  const Index first_row = Unsigned(out_row) / P::kSplits * P::kLength + first;
  const Index count = column < kColumns ? min(part, P::kLength - first) : 0;

  T values[V];
  UNROLL for (T& value : values) value = Reducer::start();
  await_inputs();
  constexpr Index kPart = ceil_div(constant_or(P::kLength, 4 * kLanes * P::kSplits), P::kSplits);
  constexpr int kBatch = kPart >= 8 * kLanes ? 8 : most(1, ceil_div(kPart, kLanes));
  for (Index i = threadIdx.x / P::kColumnThreads; i < count; i += kBatch * kLanes) {
    Vec<typename decltype(p.x)::Element, V> batch[kBatch];
    UNROLL for (int j = 0; j < kBatch; ++j) batch[j] =
        p.x.template load<V>(first_row + min(i + j * kLanes, count - 1), column);
    UNROLL for (int j = 0; j < kBatch * V; ++j) if (i + j / V * kLanes < count) values[j % V] =
        Reducer::combine(values[j % V], batch[j / V][j % V]);
  }
  combine_threads<Reducer, P::kThreads, P::kColumnThreads>(values);
  if (threadIdx.x >= P::kColumnThreads || column >= kColumns) return;
  UNROLL for (T& value : values) value = scalar::div(value, T(P::kDivisor));
  p.y.store(out_row, column, Vec<typename decltype(p.y)::Element, V>::of(values));
}

}  // namespace burnish::kernel
