// Normalises each run of kRun rows as one, on kTeam threads: a whole block, or one warp of it.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
INLINE void normalize(const P& p) {
  using Element = typename decltype(p.x)::Element;
  using T = Wide<Element>;
  constexpr int V = P::kVector;
  constexpr auto kColumns = decltype(p.x)::kColumns;
  const Index vectors = ceil_div(kColumns, V), items = vectors * P::kRun;
  // What does not fit in registers, or may not, is read again for each pass.
  constexpr int kMany = 9 * V * P::kTeam;
  constexpr auto kEach =
      ceil_div(1ll * ceil_div(constant_or(kColumns, kMany), V) * constant_or(P::kRun, kMany), P::kTeam);
  constexpr bool kHolds = kEach <= 8;
  const Index run = thread_index() / P::kTeam;
  if (run >= p.runs) return;

  Vec<Element, V> held[kHolds ? kEach : 1];
  Extras<P, V> extras[kHolds ? kEach : 1];
  auto for_each = [&](auto use) {
    auto visit = [&](Index i, int slot) {
      const Unsigned item = i * P::kTeam + threadIdx.x % P::kTeam;
      if (items % P::kTeam == 0 || item < items)
        use(slot, run * P::kRun + Index(constant_or(P::kRun, 2) > 1 ? item / vectors : 0),
            Index(constant_or(P::kRun, 2) > 1 ? item % vectors : item) * V);
    };
    if constexpr (kHolds) {
      UNROLL for (int i = 0; i < kEach; ++i) visit(i, i);
    } else {
      _Pragma("unroll 4") for (Index i = 0; i < ceil_div(items, P::kTeam); ++i) visit(i, 0);
    }
  };
  auto values = [&](int slot, Index row, Index column) {
    return kHolds ? held[slot] : p.x.template load<V>(row, column);
  };
  auto mean_of = [&](auto term) {
    T sum[] = {0};
    for_each([&](int slot, Index row, Index column) {
      const Vec<Element, V> x = values(slot, row, column);
      UNROLL for (int i = 0; i < V; ++i) sum[0] += p.x.template has<V>(column, i) ? term(x[i]) : 0;
    });
    combine_threads<Add<T>, P::kTeam, 1>(sum);
    return sum[0] * (T(1) / (T(kColumns) * P::kRun));
  };

  constexpr bool kFetchesEarly = kEach <= 2;
  if constexpr (kFetchesEarly)
    for_each([&](int slot, Index row, Index column) { p.fetch_constants(extras[slot], row, column); });
  await_inputs();
  if constexpr (kHolds)
    for_each([&](int slot, Index row, Index column) { held[slot] = p.x.template load<V>(row, column); });
  const T mean = P::kCentred ? mean_of([](T x) { return x; }) : 0;
  if constexpr (P::kCentred && P::kTeam > 32) __syncthreads();  // the first sum's parts have been read
  const T scale = rsqrt(mean_of([&](T x) { return (x - mean) * (x - mean); }) + T(P::kEpsilon));
  for_each([&](int slot, Index row, Index column) {
    const Vec<Element, V> x = values(slot, row, column);
    T results[V];
    UNROLL for (int i = 0; i < V; ++i) results[i] = (x[i] - mean) * scale;
    if constexpr (!kFetchesEarly) p.fetch_constants(extras[slot], row, column);
    p.fetch_activations(extras[slot], row, column);
    p.y.store(row, column, p.compute(results, extras[slot]));
  });
}

}  // namespace burnish::kernel
