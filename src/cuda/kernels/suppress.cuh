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
  auto read = [&](Index box, T(&corners)[4]) {
    UNROLL for (int i = 0; i < 4; ++i) corners[i] = p.boxes.get(list * kBoxes + box, i);
  };

  await_inputs();
  for (Index box = threadIdx.x; box < kBoxes; box += P::kThreads) p.y.set(list, box, p.eligible.get(list, box));
  __syncthreads();
  for (Index best = 0; best + 1 < kBoxes; ++best) {
    // A thread that runs ahead writes only later boxes, so the whole block takes the same branch.
    if (!p.y.get(list, best)) continue;
    T kept[4], other[4];
    read(best, kept);
    for (Index box = best + 1 + threadIdx.x; box < kBoxes; box += P::kThreads) {
      read(box, other);
      if (scalar::box_overlap(kept, other, T(P::kOffset)) > T(P::kThreshold)) p.y.set(list, box, false);
    }
    __syncthreads();
  }
}

}  // namespace burnish::kernel
