// One thread's part of a depthwise convolution: a small tile of pixels for a few channels, each input loaded once.
#pragma once

#include "window.cuh"

namespace burnish::kernel {

template <class P>
struct DepthwiseTile {
  using H = typename P::Main::H;
  using W = typename P::Main::W;
  static constexpr int V = P::kVector;

  const P& p;
  const int column;
  Vec<typename decltype(P::w)::Element, V> weights[P::Main::kTaps];
  Extras<P, V> extras;

  /// Reads only constants.
  INLINE DepthwiseTile(const P& p, int column) : p(p), column(column) {
    UNROLL for (int tap = 0; tap < P::Main::kTaps; ++tap) weights[tap] = p.w.template load<V>(tap, column);
    if constexpr (P::kExtrasByFilter) p.fetch_constants(extras, 0, column);
  }

  /// Makes the tile whose first output is (top, left). `input(h, w)` gives a pixel, counted from that output's first
  /// tap.
  template <class Input>
  INLINE void run(Index image, int top, int left, const Input& input) {
    constexpr int kHigh = H::span(P::kTileHeight), kWide = W::span(P::kTileWidth);
    float sums[P::kTileHeight][P::kTileWidth][V] = {};
    UNROLL for (int h = 0; h < kHigh; ++h) {
      decltype(input(0, 0)) line[kWide];
      UNROLL for (int w = 0; w < kWide; ++w) line[w] = input(h, w);
      UNROLL for (int i = 0; i < P::kTileHeight; ++i) {
        const int down = h - i * H::kStride;
        if (down < 0 || down % H::kDilation != 0 || down / H::kDilation >= H::kSize) continue;
        UNROLL for (int s = 0; s < W::kSize; ++s) {
          UNROLL for (int j = 0; j < P::kTileWidth * V; ++j) {
            sums[i][j / V][j % V] += as_float(line[j / V * W::kStride + s * W::kDilation][j % V]) *
                                     as_float(weights[down / H::kDilation * W::kSize + s][j % V]);
          }
        }
      }
    }
    UNROLL for (int i = 0; i < P::kTileHeight * P::kTileWidth; ++i) {
      const int h = i / P::kTileWidth, w = i % P::kTileWidth;
      if ((constant_or(H::kOut, 1) % P::kTileHeight != 0 && top + h >= H::kOut) ||
          (constant_or(W::kOut, 1) % P::kTileWidth != 0 && left + w >= W::kOut))
        continue;
      const Index row = (image * H::kOut + top + h) * W::kOut + left + w;
      if constexpr (!P::kExtrasByFilter) extras = fetch_extras<V>(p, row, column);
      p.y.store(row, column, p.compute(sums[h][w], extras));
    }
  }
};

}  // namespace burnish::kernel
