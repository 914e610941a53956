// Gathers along an axis of kChoices, each of which is kInner rows. A thread makes a few columns of one row.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void gather(const P& p) {
  using Element = typename decltype(p.y)::Element;
  constexpr int V = P::kVector;
  const Index vectors = ceil_div(decltype(p.y)::kColumns, V);
  const Unsigned row = thread_index() / vectors;
  const Index column = thread_index() % vectors * V;
  if (row >= p.rows) return;
  await_inputs();
  long long choice = p.indices.get(row / P::kInner % P::kIndices, 0);
  if (choice < 0) choice += P::kChoices;
  Wide<Element> values[V] = {};
  if (choice >= 0 && choice < P::kChoices) {
    const auto found = p.x.template load<V>(
        (row / P::kInner / P::kIndices * P::kChoices + choice) * P::kInner + row % P::kInner, column);
    UNROLL for (int i = 0; i < V; ++i) values[i] = found[i];
  } else if constexpr (P::kCanFault) {
    *p.fault.data = 1;
  }
  p.y.store(row, column, Vec<Element, V>::of(values));
}

}  // namespace burnish::kernel
