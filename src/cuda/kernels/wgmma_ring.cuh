// A ring of stages in shared memory, which the copy engine fills and wgmma reads.
#pragma once

#include "hopper.cuh"
#include "window.cuh"

namespace burnish::kernel {

/// The ring lies `Offset` bytes into shared memory, and the barriers at its end. With kSharers of 2, both blocks of a
/// cluster fill each other's stages.
template <class P, int StageBytes, int Offset = 0>
struct Ring {
  using Sum = If<kByte<typename P::Factor>, int, float>;
  /// A stage holds kRowBytes of each pixel.
  static constexpr int kStageChannels = P::kRowBytes / sizeof(typename P::Factor);

  static constexpr int kEnd = Offset + P::kStages * StageBytes, kFilterTiles = ceil_div(P::kFilters, P::kTileFilters);
  static_assert(StageBytes % (8 * P::kRowBytes) == 0 && Offset % (8 * P::kRowBytes) == 0);

  struct Barriers {
    /// The copy engine completes `full`, which the multiplying warps wait on. They arrive on `empty`, for the feeder.
    Barrier full[P::kStages], empty[P::kStages];
    /// For the kernel's own use.
    Barrier spare[11];
  };
  static constexpr int kBarrierOffset = P::kSharedBytes - sizeof(Barriers);

  static INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared + kBarrierOffset); }
  static INLINE int first_filter(int tile) { return unsigned(tile) % kFilterTiles * P::kTileFilters; }

  /// Where the weights of a stage start in their matrix, for an input of that many channels.
  template <int Channels>
  static INLINE int weight_column(unsigned index) {
    constexpr int kStages = ceil_div(Channels, kStageChannels), kPiece = 16 / sizeof(typename P::Factor);
    return index / kStages * ceil_div(Channels, kPiece) * kPiece + index % kStages * kStageChannels;
  }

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
    INLINE char* start() const { return shared + Offset + stage * StageBytes; }
    INLINE Barrier& full() const { return barriers().full[stage]; }
    INLINE Barrier& empty() const { return barriers().empty[stage]; }
  };

  /// By a warpgroup: calls `issue(i)` as each of `count` stages arrives, and `issued` after the last.
  template <class Sums, class Issue, class Issued>
  static INLINE void consume(Sums& sums, int count, Cursor& cursor, const Issue& issue, const Issued& issued) {
    auto release = [lane = threadIdx.x % 32](int stage) {
      if (P::kSharers == 1 && lane == 0) barriers().empty[stage].arrive();
      if (P::kSharers == 2 && lane < 2) arrive_at(barriers().empty[stage], lane);
    };
    int previous = 0;
    _Pragma("unroll 1") for (int i = 0; i < count; ++i, cursor.advance()) {
      cursor.full().wait(cursor.parity);
      issue(i);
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
