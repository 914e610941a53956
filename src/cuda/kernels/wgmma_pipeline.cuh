// An implicit GEMM on wgmma: pixels on M, filters on N, and kRowBytes of one tap's channels in each stage of a ring,
// which the copy engine fills. It gives zeros for padding, and for channels past the last.
#pragma once

#include "hopper.cuh"
#include "window.cuh"

namespace burnish::kernel {

/// The ring lies at the start of shared memory, and the barriers at its end. With kSharers of 2, the two blocks of a
/// cluster take tiles that lie one above the other, and each loads half of the weights for both.
template <class P>
struct Pipeline {
  static constexpr int kInputBytes = P::kTileRows * P::kRowBytes,
                       kStageBytes = kInputBytes + P::kTileFilters * P::kRowBytes;
  static constexpr int kStageChannels = P::kRowBytes / sizeof(typename P::Factor),
                       kPieceChannels = 16 / sizeof(typename P::Factor);
  using Sum = If<kByte<typename P::Factor>, int, float>;
  static constexpr int kRingBytes = P::kStages * kStageBytes, kFilterTiles = ceil_div(P::kFilters, P::kTileFilters);
  static_assert(kStageBytes % (8 * P::kRowBytes) == 0);

  struct Barriers {
    /// The copy engine completes `full`, which the multiplying warps wait on. They arrive on `empty`, for the feeder.
    Barrier full[P::kStages], empty[P::kStages];
    /// For the kernel's own use.
    Barrier spare[10];
  };
  static constexpr int kBarrierOffset = P::kSharedBytes - sizeof(Barriers);

  static INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared + kBarrierOffset); }
  static INLINE int first_row(int tile) {
    return (unsigned(tile) / kFilterTiles * P::kSharers + blockIdx.x % P::kSharers) * P::kTileRows;
  }
  static INLINE int first_filter(int tile) { return unsigned(tile) % kFilterTiles * P::kTileFilters; }

  /// By one thread. That many warps read each stage.
  static INLINE void init(const P& p, int warps) {
    if (shared_address(shared) % 1024 != 0) __trap();  // swizzling needs this, and no static shared memory gives it
    p.x_map.prefetch();
    p.w_map.prefetch();
    for (Barrier& barrier : barriers().full) barrier.init(1);
    for (Barrier& barrier : barriers().empty) barrier.init(warps * P::kSharers);
  }

  /// A place in the ring.
  struct Cursor {
    int stage = 0, parity = 0;

    INLINE void advance(int by = 1) {
      stage += by % P::kStages, parity ^= by / P::kStages & 1;
      if (stage >= P::kStages) stage -= P::kStages, parity ^= 1;
    }
    INLINE char* input() const { return shared + stage * kStageBytes; }
    INLINE char* filters() const { return input() + kInputBytes; }
    INLINE Barrier& full() const { return barriers().full[stage]; }
    INLINE Barrier& empty() const { return barriers().empty[stage]; }
  };

  /// The loads of one input, for one tile.
  template <class Window, int Channels, bool Pointwise>
  struct Source {
    static constexpr int kTapStages = ceil_div(Channels, kStageChannels), kStages = Window::kTaps * kTapStages;
    int row, filter;
    Position out;

    INLINE explicit Source(int tile) : row(first_row(tile)), filter(first_filter(tile)), out(Window::output(row)) {}

    INLINE void load_input(const TensorMap& x, unsigned index, const Cursor& at) const {
      const Position step = Window::tap({}, index / kTapStages);
      if constexpr (Pointwise)
        x.load(at.input(), at.full(), index * kStageChannels, row);
      else
        x.load_tap(at.input(), at.full(), index % kTapStages * kStageChannels, Window::W::origin(out.w),
                   Window::H::origin(out.h), out.row, step.w, step.h);
    }
    INLINE void load_filters(const TensorMap& w, unsigned index, const Cursor& at) const {
      const int column = index / kTapStages * ceil_div(Channels, kPieceChannels) * kPieceChannels +
                         index % kTapStages * kStageChannels;
      const int skipped = blockIdx.x % P::kSharers * (P::kTileFilters / 2);
      if constexpr (P::kSharers == 2)
        w.load_twice(at.filters() + skipped * P::kRowBytes, at.full(), column, filter + skipped);
      else
        w.load(at.filters(), at.full(), column, filter);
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
  static INLINE void multiply(Sum (&sums)[Slabs][P::kTileFilters / 2], int first_slab, int count, Cursor& cursor,
                              const Issued& issued) {
    auto release = [lane = threadIdx.x % 32](int stage) {
      if (P::kSharers == 1 && lane == 0) barriers().empty[stage].arrive();
      if (P::kSharers == 2 && lane < 2) arrive_at(barriers().empty[stage], lane);
    };
    int previous = 0;
    _Pragma("unroll 1") for (int i = 0; i < count; ++i, cursor.advance()) {
      cursor.full().wait(cursor.parity);
      const unsigned long long a = describe_tile<P::kRowBytes>(cursor.input() + first_slab * 64 * P::kRowBytes),
                               b = describe_tile<P::kRowBytes>(cursor.filters());
      begin_wgmma();
      UNROLL for (int k = 0; k < P::kStageSteps; ++k) {
        UNROLL for (int slab = 0; slab < Slabs; ++slab)
            P::wgmma(sums[slab], a + slab * 4 * P::kRowBytes + 2 * k, b + 2 * k, i > 0 || k > 0);
      }
      commit_wgmma();
      await_wgmma<1>();
      if (i > 0) release(previous);
      previous = cursor.stage;
    }
    issued();
    await_wgmma<0>();
    fence_registers(sums);
    release(previous);
  }
};

}  // namespace burnish::kernel
