// An implicit GEMM without tensor cores, for any type, layout and window.
//
// It computes independent sections: the groups of a convolution, which differ in their columns, or the matrices of a
// batched product, which differ in their rows. Where there are few outputs, a block's threads also split the sum.
#pragma once

#include "window.cuh"

namespace burnish::kernel {

template <class P>
struct Simt {
  using Sum = typename P::Sum;
  static constexpr int V = P::kVector;
  static constexpr int kRowThreads = P::kTileRows / P::kThreadRows,
                       kFilterThreads = P::kTileFilters / P::kThreadFilters;
  static constexpr int kSlices = P::kThreads / (kRowThreads * kFilterThreads), kSliceDepth = P::kTileDepth / kSlices;
  static constexpr int kDepthThreads = P::kTileDepth / V, kPassRows = P::kThreads / kDepthThreads;
  static constexpr int kRowPasses = ceil_div(P::kTileRows, kPassRows),
                       kFilterPasses = ceil_div(P::kTileFilters, kPassRows);

  /// How many turns' loads are in flight. Deep tiles are for small problems, which wait for memory at every turn.
  static constexpr int kAhead = P::kTileDepth > 16 ? 2 : 1;

  /// A warp loads eight vectors of each of four rows, which it can then store transposed with no bank conflict.
  static constexpr int kWarpsAcross = kDepthThreads > 8 && kPassRows >= 4 ? kDepthThreads / 8 : 1;
  static constexpr int kLanesAcross = kDepthThreads / kWarpsAcross;
  static INLINE int own_vector() { return threadIdx.x % kLanesAcross + threadIdx.x / 32 % kWarpsAcross * 8; }
  static INLINE int own_row() { return (threadIdx.x / (32 * kWarpsAcross) * 32 + threadIdx.x % 32) / kLanesAcross; }

  /// Depth is in the order of a vector's elements, and then of the vectors.
  struct Stage {
    alignas(16) Sum x[P::kTileDepth][P::kTileRows + (P::kThreadRows < 4 ? 1 : 4)];
    alignas(16) Sum w[P::kTileDepth][P::kTileFilters + (P::kThreadFilters < 4 ? 1 : 4)];
  };
  union Shared {
    Stage stages[2];
    Sum parts[kSlices][kSlices > 1 ? P::kTileRows* P::kTileFilters : 1];
  };

  /// A thread's elements come in runs of up to four, which lie apart so that neighbouring threads' are adjacent.
  template <int Count, int Threads>
  static INLINE int spread(int thread, int i) {
    constexpr int kRun = least(Count, 4);
    return (i / kRun * Threads + thread) * kRun + i % kRun;
  }

  template <int Count, int Threads>
  static INLINE void read(Sum (&to)[Count], const Sum* from, int thread) {
    constexpr int kRun = Count < 4 ? 1 : 4;
    UNROLL for (int i = 0; i < Count; i += kRun) {
      const auto run = *reinterpret_cast<const Vec<Sum, kRun>*>(from + spread<Count, Threads>(thread, i));
      UNROLL for (int j = 0; j < kRun; ++j) to[i + j] = run[j];
    }
  }
};

template <class P>
INLINE void product_simt(const P& p) {
  using S = Simt<P>;
  using Sum = typename P::Sum;
  constexpr int V = S::V;
  __shared__ typename S::Shared memory;
  const unsigned whole_depth = P::Main::kTaps * P::kChannels;
  const Unsigned filter_blocks = ceil_div(P::kSectionFilters, P::kTileFilters);
  const Unsigned row_blocks = ceil_div(p.rows, P::kTileRows), block = blockIdx.x / filter_blocks;
  const Index section = block / row_blocks, first_row = block % row_blocks * P::kTileRows;
  const Index first_filter = blockIdx.x % filter_blocks * P::kTileFilters;
  const Index section_row = P::kBatched ? section * p.rows : 0, group = P::kBatched ? 0 : section;

  const int own_row = S::own_row(), own_vector = S::own_vector();
  Position origins[S::kRowPasses];
  UNROLL for (int pass = 0; pass < S::kRowPasses; ++pass) origins[pass] =
      P::Main::origin(section_row + min(first_row + pass * S::kPassRows + own_row, p.rows - 1));
  struct Fetched {
    Vec<typename decltype(p.x)::Element, V> x[S::kRowPasses];
    Vec<typename decltype(p.w)::Element, V> w[S::kFilterPasses];
  } fetched[S::kAhead];
  auto fetch = [&](Fetched& next, int turn) {
    const unsigned depth = turn * P::kTileDepth + own_vector * V;
    next = {};
    UNROLL for (int pass = 0; pass < S::kRowPasses; ++pass) {
      const Position at = P::Main::tap(origins[pass], depth / P::kChannels);
      if (depth < whole_depth && pass * S::kPassRows + own_row < P::kTileRows && P::Main::contains(at))
        next.x[pass] = p.x.template load<V>(at.row, group * P::kChannels + depth % P::kChannels);
    }
    UNROLL for (int pass = 0; pass < S::kFilterPasses; ++pass) {
      const int filter = pass * S::kPassRows + own_row;
      if (depth < whole_depth && filter < P::kTileFilters && first_filter + filter < P::kSectionFilters)
        next.w[pass] = p.w.template load<V>(section * P::kSectionFilters + first_filter + filter, depth);
    }
  };
  auto transpose = [&](auto& to, const auto& vectors, int rows) {
    UNROLL for (int i = 0; i < int(sizeof vectors / sizeof vectors[0]) * V; ++i) {
      const int row = i / V * S::kPassRows + own_row;
      if (rows % S::kPassRows == 0 || row < rows)
        to[i % V * S::kDepthThreads + own_vector][row] = vectors[i / V][i % V];
    }
  };

  const int filter_thread = threadIdx.x % S::kFilterThreads,
            row_thread = threadIdx.x / S::kFilterThreads % S::kRowThreads;
  const int slice = threadIdx.x / (S::kFilterThreads * S::kRowThreads);
  Sum sums[P::kThreadRows][P::kThreadFilters] = {};
  auto take_turn = [&](Fetched& next, int turn) {
    // Whoever still reads is reading the other stage, so one barrier a turn is enough.
    auto& stage = memory.stages[turn % 2];
    transpose(stage.x, next.x, P::kTileRows);
    transpose(stage.w, next.w, P::kTileFilters);
    __syncthreads();
    fetch(next, turn + S::kAhead);
    UNROLL for (int k = 0; k < S::kSliceDepth; ++k) {
      Sum a[P::kThreadRows], b[P::kThreadFilters];
      S::template read<P::kThreadRows, S::kRowThreads>(a, stage.x[k * S::kSlices + slice], row_thread);
      S::template read<P::kThreadFilters, S::kFilterThreads>(b, stage.w[k * S::kSlices + slice], filter_thread);
      UNROLL for (int m = 0; m < P::kThreadRows; ++m) {
        UNROLL for (int n = 0; n < P::kThreadFilters; ++n) sums[m][n] += a[m] * b[n];
      }
    }
  };
  const int turns = ceil_div(int(whole_depth), P::kTileDepth);
  await_inputs();
  UNROLL for (int i = 0; i < S::kAhead; ++i) fetch(fetched[i], i);
  _Pragma("unroll 1") for (int turn = 0; turn < turns; turn += S::kAhead) {
    UNROLL for (int i = 0; i < S::kAhead; ++i) if (turn + i < turns) take_turn(fetched[i], turn + i);
  }

  auto row_of = [&](int m) { return S::template spread<P::kThreadRows, S::kRowThreads>(row_thread, m); };
  auto filter_of = [&](int n) { return S::template spread<P::kThreadFilters, S::kFilterThreads>(filter_thread, n); };
  // A thread finishes runs of neighbouring filters: those that it holds, or else its share of the slices' totals.
  constexpr bool kHasRuns = P::kBatched || constant_or(P::kSectionFilters, 1) % 4 == 0;
  constexpr int kRun = kHasRuns ? least(P::kThreadFilters, 4) : 1, kTileRuns = P::kTileRows * P::kTileFilters / kRun;
  constexpr int kRuns = ceil_div(kTileRuns, P::kThreads), kBatch = least(kRuns, 4);
  if constexpr (S::kSlices > 1) {
    __syncthreads();
    UNROLL for (int m = 0; m < P::kThreadRows; ++m) {
      UNROLL for (int n = 0; n < P::kThreadFilters; ++n)
          memory.parts[slice][row_of(m) * P::kTileFilters + filter_of(n)] = sums[m][n];
    }
    __syncthreads();
    if (kTileRuns < P::kThreads && threadIdx.x >= kTileRuns) return;
  }
  auto place = [&](int i) -> unsigned {
    if constexpr (S::kSlices > 1) return (i * P::kThreads + threadIdx.x) * kRun;
    return row_of(i * kRun / P::kThreadFilters) * P::kTileFilters + filter_of(i * kRun % P::kThreadFilters);
  };
  auto row = [&](int i) { return first_row + Index(place(i) / P::kTileFilters); };
  auto filter = [&](int i) { return first_filter + Index(place(i) % P::kTileFilters); };
  auto is_real = [&](int i) { return row(i) < p.rows && filter(i) < P::kSectionFilters; };
  // A load cannot pass a store, so several runs' operands are fetched before any is stored.
  UNROLL for (int first = 0; first < kRuns; first += kBatch) {
    Extras<P, kRun> extras[kBatch];
    UNROLL for (int i = first; i < first + kBatch; ++i) extras[i - first] = fetch_extras<kRun>(
        p, section_row + (is_real(i) ? row(i) : 0), group * P::kSectionFilters + (is_real(i) ? filter(i) : 0));
    UNROLL for (int i = first; i < first + kBatch; ++i) {
      Sum run[kRun] = {};
      UNROLL for (int j = 0; j < kRun; ++j) {
        if constexpr (S::kSlices == 1)
          run[j] = sums[i * kRun / P::kThreadFilters][i * kRun % P::kThreadFilters + j];
        else
          _Pragma("unroll 16") for (int part = 0; part < S::kSlices; ++part) run[j] += memory.parts[part][place(i) + j];
      }
      const auto result = p.compute(run, extras[i - first]);
      if (is_real(i)) p.y.store(section_row + row(i), group * P::kSectionFilters + filter(i), result);
    }
  }
}

}  // namespace burnish::kernel
