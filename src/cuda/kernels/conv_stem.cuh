// A network's first convolution, with its max pool if it has one.
//
// The input has at most four channels, in any layout and type. A block converts its tile to four 16-bit floats a pixel
// in shared memory, so that one multiplication covers four taps. The weights stay in registers.
#pragma once

#include "mma.cuh"
#include "packed_max.cuh"
#include "window.cuh"

namespace burnish::kernel {

template <class P>
struct Stem {
  using H = typename P::Main::H;
  using W = typename P::Main::W;
  /// Without a pool, P::Pool is a window of one.
  using PoolH = typename P::Pool::H;
  using PoolW = typename P::Pool::W;
  using Factor = ElementOf<decltype(P::w)>;
  using Y = ElementOf<decltype(P::y)>;
  using Pixel = Vec<Factor, 4>;
  static constexpr int kSumsHigh = PoolH::span(P::kTileHeight), kSumsWide = PoolW::span(P::kTileWidth);
  static constexpr int kSums = kSumsHigh * kSumsWide, kInputWide = W::span(kSumsWide);
  static constexpr int kInputs = H::span(kSumsHigh) * kInputWide, kSteps = ceil_div(P::Main::kTaps, 4);
  static constexpr int kBlockFilters = P::kFilterWarps * P::kFilterTiles * 16, kHeld = 2 * P::kFilterTiles;
  static constexpr int kSumsOffset = ceil_div(kInputs, 2) * 16, kSumPitch = kBlockFilters * sizeof(Y) + 16;
  static constexpr int kFilterBlocks = ceil_div(P::kFilters, kBlockFilters);

  static_assert(kSumsOffset + (P::kPools ? kSums * kSumPitch : 0) <= P::kSharedBytes);

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int filter_block = own_block() % kFilterBlocks;
  const unsigned tile = own_block() / kFilterBlocks;
  const int tiles_across = ceil_div(PoolW::kOut, P::kTileWidth), tiles_down = ceil_div(PoolH::kOut, P::kTileHeight);
  const int left = tile % tiles_across * P::kTileWidth, top = tile / tiles_across % tiles_down * P::kTileHeight;
  const Index image = tile / (tiles_across * tiles_down);

  INLINE void load(const P& p) const {
    constexpr int kPasses = ceil_div(kInputs, P::kThreads), kBatch = least(kPasses, 8), kChannels = P::kChannels;
    _Pragma("unroll 1") for (int first = threadIdx.x; first < kInputs; first += kBatch * P::kThreads) {
      float values[kBatch][4] = {};
      UNROLL for (int pass = 0; pass < kBatch; ++pass) {
        const unsigned i = first + pass * P::kThreads;
        const Position at = P::Main::input(image, 0, H::origin(PoolH::origin(top)) + i / kInputWide,
                                           W::origin(PoolW::origin(left)) + i % kInputWide);
        const bool real = i < kInputs && H::within(at.h) && W::within(at.w);
        UNROLL for (int c = 0; c < kChannels; ++c) values[pass][c] = real ? p.x.get(at.row, c) : 0;
      }
      UNROLL for (int pass = 0; pass < kBatch; ++pass) {
        const int i = first + pass * P::kThreads;
        if (i < kInputs) reinterpret_cast<Pixel*>(shared)[i] = Pixel::of(values[pass]);
      }
    }
  }

  /// Stores the i-th sum of the tile, in shared memory if a pool follows.
  INLINE void finish(const P& p, unsigned i, const float (&sums)[kHeld], Extras<P, kHeld>& extras, int column) const {
    const int h = PoolH::origin(top) + i / kSumsWide, w = PoolW::origin(left) + i % kSumsWide;
    const bool real = i < kSums && PoolH::within(h) && PoolW::within(w);
    const Index row = real ? (image * H::kOut + h) * W::kOut + w : 0;
    if constexpr (!P::kExtrasByFilter) extras = fetch_extras<kHeld>(p, row, column);
    auto result = p.compute(sums, extras);
    if constexpr (P::kPools) {
      UNROLL for (auto& word : result.words) word = real ? word : kLowest<Y>;
      if (i < kSums)
        *reinterpret_cast<decltype(result)*>(shared + kSumsOffset + i * kSumPitch +
                                             column % kBlockFilters * sizeof(Y)) = result;
    } else if (real) {
      p.y.store(row, column, result);
    }
  }

  INLINE void pool(const P& p) const {
    constexpr int V = kPiece<decltype(P::y)>, kPieces = kBlockFilters / V;
    for (unsigned item = threadIdx.x; item < P::kTileHeight * P::kTileWidth * kPieces; item += P::kThreads) {
      const int piece = item % kPieces, w = item / kPieces % P::kTileWidth, h = item / kPieces / P::kTileWidth;
      const int column = filter_block * kBlockFilters + piece * V;
      if (top + h >= PoolH::kOut || left + w >= PoolW::kOut || column >= P::kFilters) continue;
      const char* origin =
          shared + kSumsOffset + (h * PoolH::kStride * kSumsWide + w * PoolW::kStride) * kSumPitch + piece * 16;
      auto largest = *reinterpret_cast<const Vec<Y, V>*>(origin);
      UNROLL for (int tap = 1; tap < P::Pool::kTaps; ++tap) {
        const int step = tap / PoolW::kSize * PoolH::kDilation * kSumsWide + tap % PoolW::kSize * PoolW::kDilation;
        const Piece next = *reinterpret_cast<const Piece*>(origin + step * kSumPitch);
        UNROLL for (int i = 0; i < 4; ++i) largest.words[i] = packed_max<Y>(largest.words[i], next.words[i]);
      }
      p.y.store((image * PoolH::kOut + top + h) * PoolW::kOut + left + w, column, largest);
    }
  }

  INLINE void run(const P& p) const {
    const int group = filter_block * P::kFilterWarps + warp % P::kFilterWarps, column = (group * 8 + lane / 4) * kHeld;
    const bool has_filters = P::kFilters % kBlockFilters == 0 || column < P::kFilters;
    Piece filters[kSteps][P::kFilterTiles];
    load_filters(filters, p.w.data, group * kSteps);
    Extras<P, kHeld> extras;
    if (P::kExtrasByFilter && has_filters) p.fetch_constants(extras, 0, column);
    int tap_at[kSteps];
    UNROLL for (int step = 0; step < kSteps; ++step) {
      const Position at =
          P::Main::tap({}, min(step * 4 + lane % 4, P::Main::kTaps - 1));  // the weights are zero past the end
      tap_at[step] = (at.h * kInputWide + at.w) * sizeof(Pixel);
    }

    await_inputs();
    load(p);
    __syncthreads();
    constexpr int kWarpSums = P::kPixelTiles * 8, kPassSums = P::kThreads / 32 / P::kFilterWarps * kWarpSums;
    _Pragma("unroll 1") for (int first = warp / P::kFilterWarps * kWarpSums; first < kSums; first += kPassSums) {
      const char* origins[P::kPixelTiles];
      UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
        const unsigned i = min(first + n * 8 + lane / 4, kSums - 1);
        origins[n] = shared + (i / kSumsWide * H::kStride * kInputWide + i % kSumsWide * W::kStride) * sizeof(Pixel);
      }
      float products[P::kPixelTiles][P::kFilterTiles][4] = {};
      UNROLL for (int i = 0; i < kSteps * P::kPixelTiles; ++i) {
        const int step = i / P::kPixelTiles, n = i % P::kPixelTiles;
        const Pixel b = *reinterpret_cast<const Pixel*>(origins[n] + tap_at[step]);
        UNROLL for (int m = 0; m < P::kFilterTiles; ++m)
            mma<Factor>(products[n][m], filters[step][m], b.words[0], b.words[1]);
      }
      UNROLL for (int i = 0; i < 2 * P::kPixelTiles; ++i) {
        float sums[kHeld];
        filter_sums(sums, products[i / 2], i % 2);
        if (has_filters) finish(p, first + i / 2 * 8 + lane % 4 * 2 + i % 2, sums, extras, column);
      }
    }
    if constexpr (P::kPools) {
      __syncthreads();
      pool(p);
    }
  }
};

template <class P>
INLINE void conv_stem(const P& p) {
  Stem<P>().run(p);
}

}  // namespace burnish::kernel
