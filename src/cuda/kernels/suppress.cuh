// Which of each list's sorted boxes are kept. A block takes a list.
#pragma once

#include "suppression.cuh"

namespace burnish::kernel {

template <class P>
INLINE void suppress(const P& p) {
  const Index list = blockIdx.x, size = decltype(p.y)::kColumns;
  // Past the last eligible box there is nothing to do, and in a list that is padded to its bound that is most of it.
  __shared__ int end;
  if (threadIdx.x == 0) end = 0;
  __syncthreads();
  await_inputs();
  const auto is_eligible = [&](Index place) { return p.eligible.get(list, place); };
  int own_end = 0;
  for (Index place = threadIdx.x; place < size; place += P::kThreads) {
    if (is_eligible(place)) own_end = int(place) + 1;
    p.y.set(list, place, false);
  }
  atomicMax(&end, own_end);
  __syncthreads();
  int* kept = p.kept.data + list * size;
  const Index found = keep_best<P>(end, size, kept, is_eligible, [&](Index place) {
    Box<decltype(p.boxes.get(0, 0))> box{};
    UNROLL for (int i = 0; i < 4; ++i) box.corners[i] = p.boxes.get(list * size + place, i);
    return box;
  });
  for (Index i = threadIdx.x; i < found; i += P::kThreads) p.y.set(list, kept[i], true);
}

}  // namespace burnish::kernel
