// An implicit GEMM on wgmma: pixels on M, filters on N, and kRowBytes of one tap's channels in each stage of a ring,
// which the copy engine fills. It gives zeros for padding, and for channels past the last.
#pragma once

#include "wgmma_ring.cuh"

namespace burnish::kernel {

/// With kSharers of 2, the two blocks of a cluster take tiles that lie one above the other, and each loads half of the
/// weights for both.
template <class P>
struct Pipeline : Ring<P, (P::kTileRows + P::kTileFilters) * P::kRowBytes> {
  static constexpr int kInputBytes = P::kTileRows * P::kRowBytes,
                       kStageBytes = kInputBytes + P::kTileFilters * P::kRowBytes;
  using R = Ring<P, kStageBytes>;
  using typename R::Cursor;

  static INLINE int first_row(int tile) {
    return (unsigned(tile) / R::kFilterTiles * P::kSharers + blockIdx.x % P::kSharers) * P::kTileRows;
  }

  /// The loads of one input, for one tile.
  template <class Window, int Channels, bool Pointwise>
  struct Source {
    static constexpr int kTapStages = ceil_div(Channels, R::kStageChannels), kStages = Window::kTaps * kTapStages;
    int row, filter;
    Position out;

    INLINE explicit Source(int tile) : row(first_row(tile)), filter(R::first_filter(tile)), out(Window::output(row)) {}

    INLINE void load_input(const TensorMap& x, unsigned index, const Cursor& at) const {
      const Position step = Window::tap({}, index / kTapStages);
      const int channel = P::first_channel(filter) + index % kTapStages * R::kStageChannels;
      if constexpr (Pointwise)
        x.load(at.start(), at.full(), channel, row);
      else
        x.load_tap(at.start(), at.full(), channel, Window::W::origin(out.w), Window::H::origin(out.h), out.row, step.w,
                   step.h);
    }
    INLINE void load_filters(const TensorMap& w, unsigned index, const Cursor& at) const {
      const int column = R::template weight_column<Channels>(index);
      const int skipped = blockIdx.x % P::kSharers * (P::kTileFilters / 2);
      if constexpr (P::kSharers == 2)
        w.load_twice(at.start() + kInputBytes + skipped * P::kRowBytes, at.full(), column, filter + skipped);
      else
        w.load(at.start() + kInputBytes, at.full(), column, filter);
    }
  };

  /// Fills a tile's stages: the main input's, and then the joined one's.
  struct Feeder {
    const P& p;
    const int tile;
    using Main = Source<typename P::Main, P::kChannels, P::kPointwise>;
    const Main main{tile};

    template <class Load>
    INLINE void with_source(int index, const Load& load) const {
      if (!P::kJoined || index < Main::kStages) return load(main, p.x_map, p.w_map, index);
      if constexpr (P::kJoined)
        load(Source<typename P::Main2, P::kChannels2, P::kPointwise2>(tile), p.x2_map, p.w2_map, index - Main::kStages);
    }
    /// Constant weights can be asked for before the inputs exist.
    INLINE void start(int index, const Cursor& at) const {
      at.full().arrive_expecting(kStageBytes);
      with_source(index, [&](const auto& source, auto&, auto& w, int i) { source.load_filters(w, i, at); });
    }
    INLINE void finish(int index, const Cursor& at) const {
      with_source(index, [&](const auto& source, auto& x, auto&, int i) { source.load_input(x, i, at); });
    }
    INLINE void feed(int first, int end, Cursor& cursor) const {
      _Pragma("unroll 1") for (int index = first; index < end; ++index, cursor.advance()) {
        cursor.empty().wait(cursor.parity ^ 1);
        start(index, cursor);
        finish(index, cursor);
      }
    }
    /// By a whole warp, for an empty ring: waits for the kernel's inputs, and feeds stages `first` to `end`, of which
    /// the first ring's worth have their weights on the way by then. Only lane 0 goes on to feed more.
    INLINE void open(int first, int end, Cursor& cursor) const {
      const int lane = threadIdx.x % 32, early = min(end - first, P::kStages);
      if constexpr (!P::kConstantFilters) await_inputs();
      if (lane < early) start(first + lane, {lane});
      await_inputs();
      if (lane < early) finish(first + lane, {lane});
      __syncwarp();
      cursor.advance(early);
      if (lane == 0) feed(first + early, end, cursor);
    }
  };

  /// By a warpgroup: sums `count` stages for its slabs of 64 rows. Calls `issued` once nothing is left to issue.
  template <int Slabs, class Issued>
  static INLINE void multiply(typename R::Sum (&sums)[Slabs][P::kTileFilters / 2], int first_slab, int count,
                              Cursor& cursor, const Issued& issued) {
    auto issue = [&](int i) {
      const auto a = describe_tile<P::kRowBytes>(cursor.start() + first_slab * 64 * P::kRowBytes);
      const auto b = describe_tile<P::kRowBytes>(cursor.start() + kInputBytes);
      begin_wgmma();
      UNROLL for (int k = 0; k < P::kStageSteps; ++k) {
        UNROLL for (int slab = 0; slab < Slabs; ++slab)
            P::wgmma(sums[slab], a + slab * 4 * P::kRowBytes + 2 * k, b + 2 * k, i > 0 || k > 0);
      }
    };
    R::consume(sums, count, cursor, issue, issued);
  }
};

}  // namespace burnish::kernel
