// A network's first convolution on wgmma, with its max pool if it has one. A warpgroup keeps 64 filters in registers,
// and multiplies one line of its tile at a time.
//
// The input is converted into cells of 16 bytes, each two neighbouring pixels of four channels. They are laid out so
// that neighbouring outputs want neighbouring cells, and then wgmma reads every window in place.
#pragma once

#include "hopper.cuh"
#include "packed_max.cuh"
#include "window.cuh"

namespace burnish::kernel {

template <class P>
struct WgmmaStem {
  using H = typename P::Main::H;
  using W = typename P::Main::W;
  /// Without a pool, P::Pool is a window of one. Its windows share at most one line.
  using PoolH = typename P::Pool::H;
  using PoolW = typename P::Pool::W;
  using X = ElementOf<decltype(P::x)>;
  using Y = ElementOf<decltype(P::y)>;
  using Pixel = Vec<ElementOf<decltype(P::w)>, 4>;
  using Pair = Vec<Y, 2>;

  /// A cell starts at every kSpacing-th pixel, and a line's cells are dealt out among its planes.
  static constexpr int kSpacing = 2 - W::kStride % 2, kPlanes = W::kStride / kSpacing;
  static constexpr int kLineBytes = kPlanes * P::kPlaneCells * 16,
                       kLinePixels = kLineBytes / 16 * kSpacing + 2 - kSpacing;
  static constexpr int kSumsHigh = PoolH::span(P::kTileHeight), kLines = H::span(kSumsHigh);
  static constexpr int kResultsOffset = kLines * kLineBytes, kResultPitch = 64 * sizeof(Y) + 16;
  static constexpr int kHeld = P::kSumsWide / 4, kFilterBlocks = ceil_div(P::kFilters, 64);
  static_assert(kResultsOffset + P::kSumsWide * kResultPitch <= P::kSharedBytes);

  const P& p;
  const int first_filter = own_block() % kFilterBlocks * 64;
  const unsigned tile = own_block() / kFilterBlocks;
  const int tiles_across = ceil_div(PoolW::kOut, P::kTileWidth), tiles_down = ceil_div(PoolH::kOut, P::kTileHeight);
  const int left = tile % tiles_across * P::kTileWidth, top = tile / tiles_across % tiles_down * P::kTileHeight;
  const Index image = tile / (tiles_across * tiles_down);

  static INLINE char* cell(unsigned i) { return shared + (i % kPlanes * P::kPlaneCells + i / kPlanes) * 16; }

  /// A thread takes one column at a time.
  INLINE void load() const {
    constexpr int kBatch = ceil_div(kLines, ceil_div(kLines * P::kChannels, 48));
    const int first_line = H::origin(PoolH::origin(top));
    _Pragma("unroll 1") for (unsigned i = threadIdx.x; i < kLinePixels; i += 128) {
      const int w = W::origin(PoolW::origin(left)) + i;
      const X* column =
          p.x.at(image * P::kImageStride + Index(first_line) * P::kLineStride + Index(w) * P::kPixelStride);
      UNROLL for (int first = 0; first < kLines; first += kBatch) {
        float values[kBatch][4] = {};
        UNROLL for (int j = 0; j < kBatch * P::kChannels; ++j) {
          const int line = first + j / P::kChannels, c = j % P::kChannels;
          if (line < kLines && W::within(w) && H::within(first_line + line))
            values[line - first][c] =
                (*reinterpret_cast<const Vec<X, 1>*>(column + Index(line) * P::kLineStride + c * p.x.kColumnStride))[0];
        }
        UNROLL for (int line = first; line < least(first + kBatch, kLines); ++line) {
          auto put = [&](unsigned index, int half) {
            if (index < kLineBytes / 16)
              reinterpret_cast<Pixel*>(cell(index) + line * kLineBytes)[half] = Pixel::of(values[line - first]);
          };
          put(i / kSpacing, i % kSpacing);
          if constexpr (kSpacing == 1) put(i - 1, 1);
        }
      }
    }
  }

  /// A multiplication takes two cells for each output, which `P::cell_at` places.
  INLINE void multiply(float (&sums)[2 * kHeld], const Piece (&filters)[P::kSteps][1], int line) const {
    constexpr unsigned long long kEightCells = 8ull << 32;
    const unsigned long long start = (shared_address(shared) & 0x3ffff) / 16 + line * H::kStride * (kLineBytes / 16);
    begin_wgmma();
    UNROLL for (int step = 0; step < P::kSteps; ++step) {
      const unsigned first = P::cell_at(2 * step), distance = P::cell_at(2 * step + 1) - first;
      P::wgmma(sums, filters[step][0], start + (kEightCells | distance << 16 | first), step > 0);
    }
    commit_wgmma();
    await_wgmma<0>();
    fence_registers(sums);
  }

  /// Pools the results in shared memory along their line, and stores them.
  INLINE void store(int h) const {
    constexpr int V = kPiece<decltype(P::y)>, kPieces = 64 / V;
    UNROLL for (int pass = 0; pass < ceil_div(P::kTileWidth * kPieces, 128); ++pass) {
      const int w = pass * (128 / kPieces) + threadIdx.x / kPieces, piece = threadIdx.x % kPieces;
      if (w >= P::kTileWidth || left + w >= PoolW::kOut || first_filter + piece * V >= P::kFilters) break;
      auto at = [&](int tap) {
        return *reinterpret_cast<const Vec<Y, V>*>(shared + kResultsOffset + (w * PoolW::kStride + tap) * kResultPitch +
                                                   piece * 16);
      };
      Vec<Y, V> result;
      if constexpr (P::kPools) {
        UNROLL for (auto& word : result.words) word = kLowest<Y>;
        UNROLL for (int tap = 0; tap < PoolW::kSize; ++tap) {
          if (!PoolW::contains(PoolW::origin(left + w) + tap)) continue;
          const Vec<Y, V> next = at(tap);
          UNROLL for (int i = 0; i < 4; ++i) result.words[i] = packed_max<Y>(result.words[i], next.words[i]);
        }
      } else {
        result = at(0);
      }
      p.y.store((image * PoolH::kOut + h) * PoolW::kOut + left + w, first_filter + piece * V, result);
    }
  }

  static INLINE Pair lowest() { return {static_cast<typename Pair::Word>(kLowest<Y>)}; }
  static INLINE Pair larger(const Pair& a, const Pair& b) {
    if constexpr (PoolH::kSize == 1)
      return b;
    else
      return {static_cast<typename Pair::Word>(packed_max<Y>(a.words[0], b.words[0]))};
  }

  INLINE void run() const {
    const int own_filter = threadIdx.x / 4 * 2;
    Piece filters[P::kSteps][1];
    load_filters(filters, p.w.data, (first_filter / 16 + threadIdx.x / 32) * P::kSteps);
    Extras<P, 2> extras;
    p.fetch_constants(extras, 0, first_filter + own_filter < P::kFilters ? first_filter + own_filter : 0);
    await_inputs();
    load();
    publish_shared();
    __syncthreads();

    char* const results = shared + kResultsOffset + threadIdx.x % 4 * 2 * kResultPitch + own_filter * sizeof(Y);
    Pair largest[kHeld];
    UNROLL for (Pair& pair : largest) pair = lowest();
    int h = top, window_end = PoolH::kSize - 1;
    _Pragma("unroll 1") for (int line = 0; line < kSumsHigh && h < PoolH::kOut; ++line) {
      float sums[2 * kHeld];
      multiply(sums, filters, line);
      const bool is_real = !P::kPools || PoolH::within(PoolH::origin(top) + line);
      auto result = [&](int i) {
        const float pair[] = {sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]};
        return p.compute(pair, extras);
      };
      if (PoolH::kSize > 1 && line < window_end) {
        if (is_real) UNROLL for (int i = 0; i < kHeld; ++i) largest[i] = larger(largest[i], result(i));
        continue;
      }
      __syncthreads();  // the last line has been stored
      UNROLL for (int i = 0; i < kHeld; ++i) {
        const Pair last = is_real ? result(i) : lowest();
        *reinterpret_cast<Pair*>(results + (i / 2 * 8 + i % 2) * kResultPitch) = larger(largest[i], last);
        largest[i] = PoolH::kSize > PoolH::kStride ? last : lowest();
      }
      __syncthreads();
      store(h++);
      window_end += PoolH::kStride;
    }
  }
};

template <class P>
INLINE void conv_wgmma_stem(const P& p) {
  WgmmaStem<P>{p}.run();
}

}  // namespace burnish::kernel
