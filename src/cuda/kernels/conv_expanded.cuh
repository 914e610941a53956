// A pointwise convolution and the depthwise one that reads it, as in an inverted residual block. The wide tensor
// between them never leaves shared memory: a block makes one tile of it, with its halo, for a few channels.
#pragma once

#include "depthwise_tile.cuh"
#include "mma.cuh"

namespace burnish::kernel {

template <class P>
INLINE void conv_expanded(const P& p) {
  using H = typename P::Main::H;
  using W = typename P::Main::W;
  using X = decltype(p.x);
  constexpr int kWide = W::span(P::kBlockWidth), kPixels = H::span(P::kBlockHeight) * kWide;
  constexpr int kGroupFilters = P::kFilterTiles * 16, kBlockFilters = P::kFilterGroups * kGroupFilters,
                kHeld = 2 * P::kFilterTiles;
  constexpr int kSteps = ceil_div(X::kColumns, 32), kPitch = kBlockFilters * 2 + 16;
  constexpr int kFilterBlocks = ceil_div(P::kFilters, kBlockFilters), kVectors = kBlockFilters / P::kVector;
  const int blocks_across = ceil_div(W::kOut, P::kBlockWidth), blocks_down = ceil_div(H::kOut, P::kBlockHeight);
  constexpr int kWarpPixels = P::kPixelTiles * 8, kPassPixels = P::kThreads / 32 * kWarpPixels;
  static_assert(ceil_div(kPixels, kWarpPixels) * kWarpPixels * kPitch <= P::kSharedBytes &&
                P::kThreads % kVectors == 0);
  const int lane = threadIdx.x % 32, first_filter = own_block() % kFilterBlocks * kBlockFilters;
  const unsigned block = own_block() / kFilterBlocks;
  const int left = block % blocks_across * P::kBlockWidth, top = block / blocks_across % blocks_down * P::kBlockHeight;
  const Index image = block / (blocks_across * blocks_down);
  auto real_column = [](int column) { return P::kFilters % kBlockFilters == 0 || column < P::kFilters ? column : 0; };

  Piece filters[P::kFilterGroups][2 * kSteps][P::kFilterTiles];
  Extras<decltype(p.expand), kHeld> extras[P::kFilterGroups];
  UNROLL for (int group = 0; group < P::kFilterGroups; ++group) {
    load_filters(filters[group], p.expand_w.data, (first_filter / kGroupFilters + group) * 2 * kSteps);
    p.expand.fetch_constants(extras[group], 0, real_column(first_filter + group * kGroupFilters + lane / 4 * kHeld));
  }
  const int own_filter = threadIdx.x % kVectors * P::kVector;
  DepthwiseTile<P> tile(p, real_column(first_filter + own_filter));

  // The pixels that a warp multiplies next. Those in the padding become zeros, whatever the epilogue makes of them.
  struct Batch {
    Index from[P::kPixelTiles];
    Piece pieces[P::kPixelTiles][kSteps];
  } next;
  auto locate = [&](int first) {
    UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
      const unsigned i = first + n * 8 + lane / 4;
      const Position at = P::Main::input(image, 0, H::origin(top) + i / kWide, W::origin(left) + i % kWide);
      next.from[n] = i < kPixels && H::within(at.h) && W::within(at.w) ? X::offset(at.row, lane % 4 * 8) : -1;
    }
  };
  auto load = [&] {
    UNROLL for (int i = 0; i < P::kPixelTiles * kSteps; ++i) {
      const int n = i / kSteps, step = i % kSteps;
      const bool real = next.from[n] >= 0 && (step * 32 + 32 <= X::kColumns || step * 32 + lane % 4 * 8 < X::kColumns);
      next.pieces[n][step] = real ? *reinterpret_cast<const Piece*>(p.x.at(next.from[n]) + step * 32) : Piece{};
    }
  };
  int first = threadIdx.x / 32 * kWarpPixels;
  locate(first);
  pin(next.from[0] ^ next.from[P::kPixelTiles - 1]);

  await_inputs();
  load();
  _Pragma("unroll 1") for (; first < kPixels; first += kPassPixels) {
    const Batch batch = next;
    if constexpr (kPixels > kPassPixels) {
      locate(first + kPassPixels);
      load();
    }
    UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
      const unsigned real = __ballot_sync(~0u, batch.from[n] >= 0) >> lane % 4 * 8;
      char* const to = shared + (first + n * 8 + lane % 4 * 2) * kPitch + lane / 4 * kHeld * 2;
      UNROLL for (int group = 0; group < P::kFilterGroups; ++group) {
        float products[P::kFilterTiles][4] = {};
        UNROLL for (int i = 0; i < 2 * kSteps * P::kFilterTiles; ++i) {
          const int step = i / P::kFilterTiles, m = i % P::kFilterTiles;
          const Piece& b = batch.pieces[n][step / 2];
          mma<ElementOf<X>>(products[m], filters[group][step][m], b.words[step % 2 * 2], b.words[step % 2 * 2 + 1]);
        }
        UNROLL for (int odd = 0; odd < 2; ++odd) {
          float sums[kHeld];
          filter_sums(sums, products, odd);
          auto result = p.expand.compute(sums, extras[group]);
          UNROLL for (unsigned& word : result.words) word = real >> 4 * odd & 1 ? word : 0;
          *reinterpret_cast<decltype(result)*>(to + odd * kPitch + group * kGroupFilters * 2) = result;
        }
      }
    }
  }
  __syncthreads();

  if (P::kFilters % kBlockFilters != 0 && first_filter + own_filter >= P::kFilters) return;
  constexpr int kTilesAcross = P::kBlockWidth / P::kTileWidth, kTiles = P::kBlockHeight / P::kTileHeight * kTilesAcross;
  _Pragma("unroll 1") for (unsigned i = threadIdx.x / kVectors; i < kTiles; i += P::kThreads / kVectors) {
    const int h = i / kTilesAcross * P::kTileHeight, w = i % kTilesAcross * P::kTileWidth;
    if (top + h >= H::kOut || left + w >= W::kOut) continue;
    const char* origin = shared + (h * H::kStride * kWide + w * W::kStride) * kPitch + own_filter * 2;
    tile.run(image, top + h, left + w, [&](int down, int across) {
      return *reinterpret_cast<const Vec<ElementOf<X>, P::kVector>*>(origin + (down * kWide + across) * kPitch);
    });
  }
}

}  // namespace burnish::kernel
