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

  const int own_row = threadIdx.x / S::kDepthThreads, own_depth = threadIdx.x % S::kDepthThreads * V;
  Position origins[S::kRowPasses];
  UNROLL for (int pass = 0; pass < S::kRowPasses; ++pass) origins[pass] =
      P::Main::origin(section_row + min(first_row + pass * S::kPassRows + own_row, p.rows - 1));
  Vec<typename decltype(p.x)::Element, V> next_x[S::kRowPasses];
  Vec<typename decltype(p.w)::Element, V> next_w[S::kFilterPasses];
  auto fetch = [&](unsigned depth) {
    UNROLL for (int pass = 0; pass < S::kRowPasses; ++pass) {
      const Position at = P::Main::tap(origins[pass], depth / P::kChannels);
      next_x[pass] = {};
      if (depth < whole_depth && pass * S::kPassRows + own_row < P::kTileRows && P::Main::contains(at))
        next_x[pass] = p.x.template load<V>(at.row, group * P::kChannels + depth % P::kChannels);
    }
    UNROLL for (int pass = 0; pass < S::kFilterPasses; ++pass) {
      const int filter = pass * S::kPassRows + own_row;
      next_w[pass] = {};
      if (depth < whole_depth && filter < P::kTileFilters && first_filter + filter < P::kSectionFilters)
        next_w[pass] = p.w.template load<V>(section * P::kSectionFilters + first_filter + filter, depth);
    }
  };

  const int filter_thread = threadIdx.x % S::kFilterThreads,
            row_thread = threadIdx.x / S::kFilterThreads % S::kRowThreads;
  const int slice = threadIdx.x / (S::kFilterThreads * S::kRowThreads);
  Sum sums[P::kThreadRows][P::kThreadFilters] = {};
  await_inputs();
  fetch(own_depth);
  _Pragma("unroll 1") for (int i = 0; i < ceil_div(int(whole_depth), P::kTileDepth); ++i) {
    // Whoever still reads is reading the other stage, so one barrier a turn is enough.
    auto& stage = memory.stages[i % 2];
    UNROLL for (int j = 0; j < V; ++j) {
      UNROLL for (int pass = 0; pass < S::kRowPasses; ++pass) if (const int row = pass * S::kPassRows + own_row;
                                                                  row < P::kTileRows) stage.x[own_depth + j][row] =
          next_x[pass][j];
      UNROLL for (int pass = 0; pass < S::kFilterPasses; ++pass) if (const int row = pass * S::kPassRows + own_row;
                                                                     row < P::kTileFilters)
          stage.w[own_depth + j][row] = next_w[pass][j];
    }
    __syncthreads();
    fetch((i + 1) * P::kTileDepth + own_depth);
    UNROLL for (int k = 0; k < S::kSliceDepth; ++k) {
      Sum a[P::kThreadRows], b[P::kThreadFilters];
      S::template read<P::kThreadRows, S::kRowThreads>(a, stage.x[k * S::kSlices + slice], row_thread);
      S::template read<P::kThreadFilters, S::kFilterThreads>(b, stage.w[k * S::kSlices + slice], filter_thread);
      UNROLL for (int m = 0; m < P::kThreadRows; ++m) {
        UNROLL for (int n = 0; n < P::kThreadFilters; ++n) sums[m][n] += a[m] * b[n];
      }
    }
  }

  auto row_of = [&](int m) { return S::template spread<P::kThreadRows, S::kRowThreads>(row_thread, m); };
  auto filter_of = [&](int n) { return S::template spread<P::kThreadFilters, S::kFilterThreads>(filter_thread, n); };
  auto store = [&](const auto& run, int row, int filter) {
    if (first_row + row < p.rows && first_filter + filter < P::kSectionFilters)
      finish(p, run, section_row + first_row + row, group * P::kSectionFilters + first_filter + filter);
  };
  if constexpr (S::kSlices == 1) {
    constexpr int kRun = P::kBatched || constant_or(P::kSectionFilters, 1) % 4 == 0 ? least(P::kThreadFilters, 4) : 1;
    UNROLL for (int m = 0; m < P::kThreadRows; ++m) {
      UNROLL for (int n = 0; n < P::kThreadFilters; n += kRun) {
        Sum run[kRun];
        UNROLL for (int j = 0; j < kRun; ++j) run[j] = sums[m][n + j];
        store(run, row_of(m), filter_of(n));
      }
    }
  } else {
    __syncthreads();
    UNROLL for (int m = 0; m < P::kThreadRows; ++m) {
      UNROLL for (int n = 0; n < P::kThreadFilters; ++n)
          memory.parts[slice][row_of(m) * P::kTileFilters + filter_of(n)] = sums[m][n];
    }
    __syncthreads();
    for (int i = threadIdx.x; i < P::kTileRows * P::kTileFilters; i += P::kThreads) {
      Sum total[1] = {};
      for (int part = 0; part < S::kSlices; ++part) total[0] += memory.parts[part][i];
      store(total, i / P::kTileFilters, i % P::kTileFilters);
    }
  }
}

}  // namespace burnish::kernel
