// Softmax of each row, by kTeam threads: one for a short row or one that lies across memory, a warp, or a whole block.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
INLINE void softmax(const P& p) {
  using T = Wide<typename decltype(p.x)::Element>;
  constexpr auto kColumns = decltype(p.x)::kColumns;
  const Index row = Index(own_block()) * (P::kThreads / P::kTeam) + threadIdx.x / P::kTeam;
  if (row >= p.rows) return;
  auto for_each = [&](auto use) {
    _Pragma("unroll 8") for (Index i = 0; i < ceil_div(kColumns, P::kTeam); ++i) {
      const Index column = i * P::kTeam + threadIdx.x % P::kTeam;
      if (column < kColumns) use(column, p.x.get(row, column));
    }
  };

  await_inputs();
  // The terms that are exactly 1 are counted apart, so that the logarithm of a sum near 1 keeps its digits.
  T largest[] = {Largest<T>::start()}, sums[] = {-T(threadIdx.x % P::kTeam == 0), 0};
  for_each([&](Index, T x) { largest[0] = Largest<T>::combine(largest[0], x); });
  if constexpr (P::kTeam > 1) combine_threads<Largest<T>, P::kTeam, 1>(largest);
  const bool is_empty = P::kZerosEmptyRows && largest[0] == -infinity<T>();
  for_each([&](Index, T x) {
    const T below = x - largest[0];
    sums[0] += below == 0;
    sums[1] += below == 0 ? 0 : scalar::exp(below);
  });
  if constexpr (P::kTeam > 1) combine_threads<Add<T>, P::kTeam, 1>(sums);
  const T scale = P::kLog ? log1p(sums[0] + sums[1]) : 1 / (1 + sums[0] + sums[1]);
  for_each([&](Index column, T x) {
    p.y.set(row, column, is_empty ? 0 : P::kLog ? x - largest[0] - scale : scalar::exp(x - largest[0]) * scale);
  });
}

}  // namespace burnish::kernel
