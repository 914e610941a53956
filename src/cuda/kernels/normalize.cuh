// Normalises each run as one.
#pragma once

#include "runs.cuh"

namespace burnish::kernel {

template <class P>
INLINE void normalize(const P& p) {
  using T = Wide<typename decltype(p.x)::Element>;
  constexpr int V = P::kVector;
  Run<P> run{p};
  if (run.index >= p.runs) return;
  auto mean_of = [&](auto term) {
    T sum[] = {0};
    run.for_each_element([&](T x) { sum[0] += term(x); });
    combine_threads<Add<T>, P::kTeam, 1>(sum);
    return sum[0] * (T(1) / (T(decltype(p.x)::kColumns) * P::kRun));
  };

  Extras<P, V> extras[Run<P>::kSlots];
  constexpr bool kFetchesEarly = Run<P>::kEach <= 2;
  if constexpr (kFetchesEarly)
    run.for_each([&](int slot, Index row, Index column) { p.fetch_constants(extras[slot], row, column); });
  await_inputs();
  run.load();
  const T mean = P::kCentred ? mean_of([](T x) { return x; }) : 0;
  if constexpr (P::kCentred && P::kTeam > 32) __syncthreads();  // the first sum's parts have been read
  const T scale = rsqrt(mean_of([&](T x) { return (x - mean) * (x - mean); }) + T(P::kEpsilon));
  run.for_each([&](int slot, Index row, Index column) {
    const auto x = run.values(slot, row, column);
    T results[V];
    UNROLL for (int i = 0; i < V; ++i) results[i] = (x[i] - mean) * scale;
    if constexpr (!kFetchesEarly) p.fetch_constants(extras[slot], row, column);
    p.fetch_activations(extras[slot], row, column);
    p.y.store(row, column, p.compute(results, extras[slot]));
  });
}

}  // namespace burnish::kernel
