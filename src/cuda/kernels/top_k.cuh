// The first pass of ranking: a block sorts one piece of a row, and the best of it are a run.
#pragma once

#include "ranking.cuh"

namespace burnish::kernel {

template <class P>
INLINE void top_k(const P& p) {
  __shared__ EntryOf<decltype(p.x.get(0, 0))> entries[P::kPiece];
  const Index row = blockIdx.x / p.pieces, piece = blockIdx.x % p.pieces, first = piece * P::kPiece;
  const Index count = lesser(P::kPiece, decltype(p.x)::kColumns - first);
  await_inputs();
  for (Index i = threadIdx.x; i < count; i += P::kThreads)
    entries[i] = entry_of<P::kLargest>(p.x.get(row, first + i), first + i);
  __syncthreads();
  sort_by_block<P::kThreads>(entries, count);
  for (Index i = threadIdx.x; i < lesser(count, p.run); i += P::kThreads) put_in_run(p, row, piece, i, entries[i]);
}

}  // namespace burnish::kernel
