// The first pass of ranking, where few are wanted: kLanes lanes hold one piece of a row in registers, and take its best
// out one at a time.
#pragma once

#include "ranking.cuh"

namespace burnish::kernel {

template <class P>
INLINE void top_few(const P& p) {
  using E = EntryOf<decltype(p.x.get(0, 0))>;
  constexpr int kLanes = P::kLanes, kEach = P::kPiece / kLanes;
  // Lanes past the last piece repeat it without writing, since a shuffle needs the whole warp.
  const Index team = thread_index() / kLanes, lane = threadIdx.x % kLanes, task = lesser(team, p.tasks - 1);
  const Index row = task / p.pieces, piece = task % p.pieces, first = piece * P::kPiece;
  const Index count = lesser(P::kPiece, decltype(p.x)::kColumns - first);
  await_inputs();
  E held[kEach];
  UNROLL for (int i = 0; i < kEach; ++i) {
    const Index at = i * kLanes + lane, column = first + lesser(at, count - 1);
    const E entry = entry_of<P::kLargest>(p.x.get(row, column), column);
    held[i] = at < count ? entry : E::after_all();
  }
  for (Index place = 0; place < p.run; ++place) {
    E best = held[0];
    UNROLL for (int i = 1; i < kEach; ++i) {
      if (held[i] < best) best = held[i];
    }
    UNROLL for (int gap = 1; gap < kLanes; gap *= 2) {
      const E other{__shfl_xor_sync(~0u, best.column, gap), __shfl_xor_sync(~0u, best.key, gap)};
      if (other < best) best = other;
    }
    if (lane == 0 && team == task && place < count) put_in_run(p, row, piece, place, best);
    UNROLL for (int i = 0; i < kEach; ++i) {
      if (held[i].column == best.column) held[i] = E::after_all();
    }
  }
}

}  // namespace burnish::kernel
