// The running sum of each row, by a warp, 32 columns at a time.
#pragma once

#include "ir/scalar.h"
#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void running_sum(const P& p) {
  using Result = Wide<typename decltype(p.y)::Element>;
  using T = If<(sizeof(Result) < 4), int, Result>;
  constexpr auto kColumns = decltype(p.x)::kColumns;
  const Index row = Index(blockIdx.x) * (P::kThreads / 32) + threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  if (row >= p.rows) return;
  await_inputs();
  T carried = 0;
  for (Index first = 0; first < kColumns; first += 32) {
    const Index column = first + lane;
    T sum = column < kColumns ? T(p.x.get(row, column)) : T(0);
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      const T earlier = __shfl_up_sync(~0u, sum, distance);
      if (lane >= distance) sum = scalar::add(earlier, sum);
    }
    sum = scalar::add(carried, sum);
    if (column < kColumns) p.y.set(row, column, Result(sum));
    carried = __shfl_sync(~0u, sum, 31);
  }
}

}  // namespace burnish::kernel
