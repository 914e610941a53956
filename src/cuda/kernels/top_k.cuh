// The columns of the best elements of each row. A thread counts the elements that rank before its own, which gives its
// place in y, and gives up once there are too many.
#pragma once

#include "ir/scalar.h"
#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void top_k(const P& p) {
  constexpr auto kColumns = decltype(p.x)::kColumns;
  constexpr auto kCount = decltype(p.y)::kColumns;
  constexpr int kBatch = 16;
  const Unsigned index = thread_index();
  if (index >= p.elements) return;
  const Index row = index / kColumns, column = index % kColumns;
  await_inputs();
  const auto own = p.x.get(row, column);
  Index rank = 0;
  for (Index first = 0; first < kColumns && rank < kCount; first += kBatch) {
    UNROLL for (int i = 0; i < kBatch; ++i) {
      // Past the end, the element meets itself, which does not rank before it.
      const Index other = first + i < kColumns ? first + i : column;
      rank += scalar::ranks_before(p.x.get(row, other), other, own, column, P::kLargest);
    }
  }
  if (rank < kCount) p.y.set(row, rank, column);
}

}  // namespace burnish::kernel
