// Each element of a row of y comes from the same row of x, at the column that its index gives. A thread makes one.
#pragma once

#include "indices.cuh"

namespace burnish::kernel {

template <class P>
INLINE void gather_elements(const P& p) {
  constexpr auto kPicks = decltype(p.y)::kColumns;
  const Unsigned index = thread_index();
  if (index >= p.elements) return;
  // Neighbouring threads take neighbours in memory, which for any axis but the last are in different rows.
  const Index row = index / P::kInner / kPicks * P::kInner + index % P::kInner, column = index / P::kInner % kPicks;
  await_inputs();
  const Index choice = checked_index(p, p.indices.get(row, column), decltype(p.x)::kColumns);
  p.y.set(row, column, p.x.get(row, choice));
}

}  // namespace burnish::kernel
