// Normalises each run as one. A team takes kTeamRuns in turn, and then fetches its scales and shifts only once: they
// are several times the size of a run.
#pragma once

#include "runs.cuh"

namespace burnish::kernel {

template <class P>
INLINE void normalize(const P& p) {
  using T = Wide<typename decltype(p.x)::Element>;
  constexpr int V = P::kVector;
  const Index first = Run<P>{p}.index * P::kTeamRuns;
  if (first >= p.runs) return;

  Extras<P, V> extras[Run<P>::kSlots];
  constexpr bool kFetchesEarly = Run<P>::kEach <= 2 || P::kTeamRuns > 1;
  if constexpr (kFetchesEarly)
    Run<P>{p, first}.for_each([&](int slot, Index row, Index column) { p.fetch_constants(extras[slot], row, column); });
  await_inputs();
  typename Run<P>::Values held[P::kTeamRuns][Run<P>::kSlots];
  UNROLL for (int turn = 0; turn < P::kTeamRuns; ++turn) {
    Run<P> run{p, min(first + turn, Index(p.runs) - 1)};
    run.load();
    bit_copy(held[turn], run.held);
  }

  UNROLL for (int turn = 0; turn < P::kTeamRuns; ++turn) {
    Run<P> run{p, first + turn};
    if (turn > 0 && run.index >= p.runs) return;
    bit_copy(run.held, held[turn]);
    auto mean_of = [&](auto term) {
      T sum[] = {0};
      run.for_each_element([&](T x) { sum[0] += term(x); });
      combine_threads<Add<T>, P::kTeam, 1>(sum);
      return sum[0] * (T(1) / (T(decltype(p.x)::kColumns) * P::kRun));
    };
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
}

}  // namespace burnish::kernel
