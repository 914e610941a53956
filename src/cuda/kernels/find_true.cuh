// The columns at which a row is true, by one block. Each round takes a column a thread: a true one goes after those of
// earlier rounds, earlier warps and earlier lanes.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void find_true(const P& p) {
  constexpr auto kColumns = decltype(p.x)::kColumns;
  constexpr int kWarps = P::kThreads / 32;
  __shared__ int warp_counts[kWarps];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  await_inputs();
  Index found = 0;
  for (Index first = 0; first < kColumns; first += P::kThreads) {
    const Index column = first + threadIdx.x;
    const bool is_true = column < kColumns && p.x.get(0, column);
    const unsigned votes = __ballot_sync(~0u, is_true);
    if (lane == 0) warp_counts[warp] = __popc(votes);
    __syncthreads();
    Index place = found + __popc(votes & ((1u << lane) - 1));
    UNROLL for (int other = 0; other < kWarps; ++other) {
      if (other < warp) place += warp_counts[other];
      found += warp_counts[other];
    }
    if (is_true) p.y.set(0, place, column);
    __syncthreads();  // before the next round writes the counts
  }
  for (Index place = found + threadIdx.x; place < kColumns; place += P::kThreads) p.y.set(0, place, 0);
}

}  // namespace burnish::kernel
