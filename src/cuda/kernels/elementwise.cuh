// An expression of broadcast inputs: an epilogue with no sum before it.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <class P>
INLINE void elementwise(const P& p) {
  constexpr int V = P::kVector;
  const Index vectors = ceil_div(decltype(p.y)::kColumns, V);
  // With kRowRun > 1, neighbouring threads take neighbouring rows, which suits an input that is being transposed.
  const Unsigned run = thread_index() / P::kRowRun;
  const Index row = run / vectors * P::kRowRun + thread_index() % P::kRowRun, column = run % vectors * V;
  if (row >= p.rows) return;
  Extras<P, V> extras;
  p.fetch_constants(extras, row, column);
  await_inputs();
  p.fetch_activations(extras, row, column);
  const float no_sums[V] = {};
  p.y.store(row, column, p.compute(no_sums, extras));
}

}  // namespace burnish::kernel
