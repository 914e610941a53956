// Softmax of each row.
#pragma once

#include "runs.cuh"

namespace burnish::kernel {

template <class P>
INLINE void softmax(const P& p) {
  using T = Wide<typename decltype(p.x)::Element>;
  constexpr int V = P::kVector;
  Run<P> run{p};
  if (run.index >= p.runs) return;
  await_inputs();
  run.load();
  // The terms that are exactly 1 are counted apart, so that the logarithm of a sum near 1 keeps its digits.
  T largest[] = {Largest<T>::start()}, sums[] = {-T(threadIdx.x % P::kTeam == 0), 0};
  run.for_each_element([&](T x) { largest[0] = Largest<T>::combine(largest[0], x); });
  combine_threads<Largest<T>, P::kTeam, 1>(largest);
  const bool is_empty = P::kZerosEmptyRows && largest[0] == -infinity<T>();
  run.for_each_element([&](T x) {
    const T below = x - largest[0];
    sums[0] += below == 0;
    sums[1] += below == 0 ? 0 : scalar::exp(below);
  });
  combine_threads<Add<T>, P::kTeam, 1>(sums);
  const T scale = P::kLog ? log1p(sums[0] + sums[1]) : 1 / (1 + sums[0] + sums[1]);
  run.for_each([&](int slot, Index row, Index column) {
    const auto x = run.values(slot, row, column);
    T results[V];
    UNROLL for (int i = 0; i < V; ++i) results[i] = is_empty  ? 0
                                                    : P::kLog ? x[i] - largest[0] - scale
                                                              : scalar::exp(x[i] - largest[0]) * scale;
    p.y.store(row, column, Vec<typename decltype(p.y)::Element, V>::of(results));
  });
}

}  // namespace burnish::kernel
