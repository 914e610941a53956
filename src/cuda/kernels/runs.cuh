// For kernels that go over each run of kRun rows of x several times, on kTeam threads: a block, a warp or part of one.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
struct Run {
  using X = decltype(P::x);
  static constexpr int V = P::kVector, kMany = 9 * V * P::kTeam;
  using Values = Vec<typename X::Element, V>;
  static constexpr auto kEach =
      ceil_div(1ll * ceil_div(constant_or(X::kColumns, kMany), V) * constant_or(P::kRun, kMany), P::kTeam);
  /// What does not fit in registers, or may not, is read again for each pass.
  static constexpr bool kHolds = kEach <= 8;
  static constexpr int kSlots = kHolds ? kEach : 1;

  const P& p;
  const Index index = Index(own_block()) * (P::kThreads / P::kTeam) + threadIdx.x / P::kTeam;
  Values held[kSlots];

  /// Calls `use(slot, row, column)` for each of this thread's vectors.
  template <class Use>
  INLINE void for_each(const Use& use) const {
    const Index vectors = ceil_div(X::kColumns, V), items = vectors * P::kRun;
    auto visit = [&](Index i, int slot) {
      constexpr bool kHasRows = constant_or(P::kRun, 2) > 1;
      const Unsigned item = i * P::kTeam + threadIdx.x % P::kTeam;
      if (items % P::kTeam == 0 || item < items)
        use(slot, index * P::kRun + Index(kHasRows ? item / vectors : 0), Index(kHasRows ? item % vectors : item) * V);
    };
    if constexpr (kHolds) {
      UNROLL for (int i = 0; i < kEach; ++i) visit(i, i);
    } else {
      _Pragma("unroll 4") for (Index i = 0; i < ceil_div(items, P::kTeam); ++i) visit(i, 0);
    }
  }

  INLINE void load() {
    if constexpr (kHolds)
      for_each([&](int slot, Index row, Index column) { held[slot] = p.x.template load<V>(row, column); });
  }
  INLINE Values values(int slot, Index row, Index column) const {
    return kHolds ? held[slot] : p.x.template load<V>(row, column);
  }

  /// Calls `use` on each of this thread's elements.
  template <class Use>
  INLINE void for_each_element(const Use& use) const {
    for_each([&](int slot, Index row, Index column) {
      const Values x = values(slot, row, column);
      UNROLL for (int i = 0; i < V; ++i) if (X::template has<V>(column, i)) use(x[i]);
    });
  }
};

}  // namespace burnish::kernel
