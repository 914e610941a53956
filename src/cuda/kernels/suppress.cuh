// Non-maximum suppression of each row of y, by a block. Each box that is still standing strikes out those it hides.
#pragma once

#include "ir/scalar.h"
#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void suppress(const P& p) {
  using T = Wide<typename decltype(p.boxes)::Element>;
  constexpr auto kBoxes = decltype(p.y)::kColumns;
  const Index list = blockIdx.x;
  auto place_of = [&](Index box) -> long long {
    if constexpr (P::kSharesBoxes) return p.order.get(list, box);
    return box;
  };
  auto read = [&](Index box, T(&corners)[4]) {
    const Index row = list / p.sharers * kBoxes + Index(place_of(box));
    UNROLL for (int i = 0; i < 4; ++i) corners[i] = p.boxes.get(row, i);
  };

  // Past the last eligible box there is nothing to do, and in a list that is padded to its bound that is most of it.
  __shared__ int shared_end;
  if (threadIdx.x == 0) shared_end = 0;
  __syncthreads();
  await_inputs();
  int own_end = 0;
  for (Index box = threadIdx.x; box < kBoxes; box += P::kThreads) {
    const bool is_eligible = p.eligible.get(list, box) && place_of(box) >= 0 && place_of(box) < Index(kBoxes);
    p.y.set(list, box, is_eligible);
    if (is_eligible) own_end = int(box) + 1;
  }
  atomicMax(&shared_end, own_end);
  __syncthreads();
  const Index end = shared_end;
  long long room = end;
  if constexpr (P::kSharesBoxes) room = p.most.get(0, 0);
  for (Index best = 0; best < end; ++best) {
    // A thread that runs ahead writes only later boxes, so the whole block takes the same branch.
    if (!p.y.get(list, best)) continue;
    if (room-- <= 0) {
      __syncthreads();  // all have read this box's flag
      for (Index box = best + threadIdx.x; box < end; box += P::kThreads) p.y.set(list, box, false);
      break;
    }
    T kept[4], other[4];
    read(best, kept);
    for (Index box = best + 1 + threadIdx.x; box < end; box += P::kThreads) {
      if (!p.y.get(list, box)) continue;
      read(box, other);
      if (scalar::box_overlap(kept, other, T(P::kOffset)) > T(P::kThreshold)) p.y.set(list, box, false);
    }
    __syncthreads();
  }
}

}  // namespace burnish::kernel
