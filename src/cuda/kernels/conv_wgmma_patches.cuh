// A persistent convolution of stride 1 for narrow layers, which an implicit GEMM would spend its time loading. A block
// keeps all its weights in shared memory, and loads each patch of 8 x 8 pixels once, with its halo. Every tap then
// reads that patch from a shifted start, which works because swizzling goes by address. It can end in a 2 x 2 max pool.
#pragma once

#include "wgmma_persistent.cuh"
#include "wgmma_ring.cuh"

namespace burnish::kernel {

template <class P>
struct PatchSizes {
  static constexpr int kWide = P::Main::W::span(8), kBytes = P::Main::H::span(8) * kWide * P::kRowBytes;
  static constexpr int kRoom = ceil_div(kBytes, 1024) * 1024, kEachTile = P::kTileRows / 64;
  static constexpr int kTapBytes = P::kTileFilters * P::kRowBytes,
                       kWeightBytes = P::kTileStages * P::Main::kTaps * kTapBytes;
  using Stages = Ring<P, kEachTile * kRoom, ceil_div(kWeightBytes, 1024) * 1024>;
};

/// A stage holds some channels of all of a tile's patches. The grid is a multiple of the tiles across the filters, so a
/// block's filters never change.
template <class P>
struct PatchTiles : PatchSizes<P>::Stages {
  using S = PatchSizes<P>;
  using L = typename S::Stages;
  using H = typename P::Main::H;
  using W = typename P::Main::W;

  static INLINE Barrier& weights() { return L::barriers().spare[10]; }
  static INLINE int tiles(const P& p) {
    return ceil_div(int(p.images) * ceil_div(H::kOut, 8) * ceil_div(W::kOut, 8), S::kEachTile) * L::kFilterTiles;
  }
  static INLINE void init(const P& p, int warps) {
    L::init(p, warps);
    weights().init(1);
    weights().arrive_expecting(S::kWeightBytes);
  }

  /// Two lines of a patch.
  struct Strip {
    int image, top, left;

    INLINE Strip(int tile, int offset) {
      const unsigned patch = unsigned(tile) / L::kFilterTiles * S::kEachTile + offset / 64;
      const unsigned across = ceil_div(W::kOut, 8), down = ceil_div(H::kOut, 8);
      image = patch / across / down, top = patch / across % down * 8 + offset % 64 / 8, left = patch % across * 8;
    }
    INLINE bool has(const P& p, int i) const {
      return image < p.images && top + i / 8 < H::kOut && left + i % 8 < W::kOut;
    }
    INLINE Index row(const P& p, int i) const {
      return has(p, i) ? (Index(image) * H::kOut + top + i / 8) * W::kOut + left + i % 8 : 0;
    }
    INLINE void load(const TensorMap& map, char* to, Barrier& barrier, int column) const {
      map.load(to, barrier, column, left, top, image);
    }
    INLINE void store(const TensorMap& map, const char* from, int column) const {
      map.store(from, column, left, top, image);
    }

    /// The row of the pool's result that pixel i falls in, or -1.
    INLINE Index pooled_row(const P& p, int i) const {
      using Pool = typename P::Pool;
      const int h = top / 2, w = (left + i % 8) / 2;
      return image < p.images && h < Pool::H::kOut && w < Pool::W::kOut
                 ? (Index(image) * Pool::H::kOut + h) * Pool::W::kOut + w
                 : -1;
    }
  };

  static INLINE void await_weights() { weights().wait(0); }

  static INLINE void feed(const P& p, const OwnTiles<P>& own) {
    const int filter = L::first_filter(own[0]), channel = P::first_channel(filter);
    for (int i = threadIdx.x; i < P::kTileStages * P::Main::kTaps; i += 32)
      p.w_map.load(shared + i * S::kTapBytes, weights(), L::template weight_column<P::kChannels>(i), filter);
    if (threadIdx.x != 0) return;
    await_inputs();
    typename L::Cursor cursor;
    for (int i = 0; own.has(i); ++i) {
      _Pragma("unroll 1") for (int stage = 0; stage < P::kTileStages; ++stage, cursor.advance()) {
        cursor.empty().wait(cursor.parity ^ 1);
        cursor.full().arrive_expecting(S::kEachTile * S::kBytes);
        _Pragma("unroll 1") for (int slab = 0; slab < S::kEachTile; ++slab) {
          const Strip at(own[i], slab * 64);
          p.x_map.load(cursor.start() + slab * S::kRoom, cursor.full(), channel + stage * L::kStageChannels,
                       W::origin(at.left), H::origin(at.top), at.image);
        }
      }
    }
  }

  template <int Slabs, class Issued>
  static INLINE void multiply(typename L::Sum (&sums)[Slabs][P::kTileFilters / 2], int first_slab, int count,
                              typename L::Cursor& cursor, const Issued& issued) {
    auto issue = [&](int stage) {
      const auto a = describe_tile<P::kRowBytes, S::kWide>(cursor.start() + first_slab * S::kRoom);
      const auto b = describe_tile<P::kRowBytes>(shared + stage * S::kTapBytes);
      begin_wgmma();
      UNROLL for (int tap = 0; tap < P::Main::kTaps; ++tap) {
        const int pixel = tap / W::kSize * H::kDilation * S::kWide + tap % W::kSize * W::kDilation;
        UNROLL for (int i = 0; i < P::kStageSteps * Slabs; ++i) {
          const int k = i / Slabs, slab = i % Slabs;
          P::wgmma(sums[slab], a + (slab * S::kRoom + pixel * P::kRowBytes) / 16 + 2 * k,
                   b + tap * P::kTileStages * S::kTapBytes / 16 + 2 * k, stage > 0 || tap > 0 || k > 0);
        }
      }
    };
    L::consume(sums, count, cursor, issue, issued);
  }
};

template <class P>
INLINE void conv_wgmma_patches(const P& p) {
  run_persistent<PatchTiles<P>>(p);
}

}  // namespace burnish::kernel
