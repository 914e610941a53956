// Joins what `select_boxes` kept into rows of image, list, box and the total. A block takes a list, and also zeros
// what is unused of its share of the rows.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void list_boxes(const P& p) {
  __shared__ unsigned start, total;
  const Index list = blockIdx.x;
  if (threadIdx.x == 0) start = total = 0;
  __syncthreads();
  await_inputs();
  unsigned earlier = 0, all = 0;
  for (Index other = threadIdx.x; other < Index(gridDim.x); other += P::kThreads) {
    all += p.counts.data[other];
    if (other < list) earlier += p.counts.data[other];
  }
  if (all > 0) atomicAdd(&start, earlier), atomicAdd(&total, all);
  __syncthreads();
  const auto write = [&](Index row, Index image, Index of_image, Index box) {
    p.y.set(row, 0, image), p.y.set(row, 1, of_image), p.y.set(row, 2, box), p.y.set(row, 3, total);
  };
  const Index found = p.counts.data[list];
  for (Index i = threadIdx.x; i < p.room; i += P::kThreads) {
    const Index slot = list * p.room + i;
    if (i < found) write(start + i, list / p.lists, list % p.lists, p.kept.data[slot]);
    if (slot >= Index(total)) write(slot, 0, 0, 0);
  }
  if (list == 0 && threadIdx.x == 0) write(Index(gridDim.x) * p.room, 0, 0, 0);
}

}  // namespace burnish::kernel
