// An implicit GEMM on mma.sync, for any chip and any window: pixels on M, filters on N, and the taps' pieces of
// channels, one after another, on K. Tiles pass through a ring of stages in shared memory.
#pragma once

#include "mma.cuh"
#include "window.cuh"

namespace burnish::kernel {

template <class P>
struct Tiles {
  static constexpr int kPassRows = P::kThreads / P::kStagePieces, kRowBytes = P::kStagePieces * 16;
  static constexpr int kInputBytes = P::kTileRows * kRowBytes, kStageBytes = kInputBytes + P::kTileFilters * kRowBytes;
  static_assert(P::kStages * kStageBytes <= P::kSharedBytes);

  /// Swizzled, so that one piece of eight neighbouring rows covers all the banks.
  static INLINE int offset(int row, int piece) {
    return row * kRowBytes + (piece ^ row / (8 / P::kStagePieces) % P::kStagePieces) * 16;
  }
  /// The filter in a tile's row, dealt so that a lane ends up with the sums of eight neighbouring filters.
  static INLINE int filter(int row) { return row / 32 * 32 + row % 8 / 2 * 8 + row / 8 % 4 * 2 + row % 2; }
};

/// Copies one input's tiles and its weights'. A thread has one piece of K in each of a few rows.
template <class P, class Window, class X, class W>
struct TileLoader {
  using T = Tiles<P>;
  static constexpr int kTapPieces = W::kColumns / Window::kTaps / kPiece<W>;
  static constexpr int kPieces = Window::kTaps * kTapPieces, kStages = ceil_div(kPieces, P::kStagePieces);
  static constexpr int kPasses = ceil_div(P::kTileRows, T::kPassRows);

  const int own_row = threadIdx.x / P::kStagePieces, own_piece = threadIdx.x % P::kStagePieces;
  Position origins[kPasses];

  INLINE TileLoader(const P& p, Index first_row) {
    UNROLL for (int pass = 0; pass < kPasses; ++pass) origins[pass] =
        Window::origin(min(first_row + pass * T::kPassRows + own_row, p.rows - 1));
  }

  INLINE void load(const X& x, const W& w, char* stage, int index, int first_filter) const {
    const unsigned wanted = index * P::kStagePieces + own_piece;
    const bool real = kPieces % P::kStagePieces == 0 || wanted < kPieces;
    const unsigned piece = real ? wanted : 0, channel = P::first_channel(first_filter) + piece % kTapPieces * kPiece<X>;
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const int row = pass * T::kPassRows + own_row;
      if (P::kTileRows % T::kPassRows != 0 && row >= P::kTileRows) break;
      const Position at = Window::tap(origins[pass], piece / kTapPieces);
      const bool inside = real && Window::contains(at);
      copy_piece(stage + T::offset(row, own_piece), x.at(inside ? X::offset(at.row, channel) : 0),
                 inside ? real_bytes<X>(channel) : 0);
    }
    UNROLL for (int pass = 0; pass < ceil_div(P::kTileFilters, T::kPassRows); ++pass) {
      const int row = pass * T::kPassRows + own_row;
      if (P::kTileFilters % T::kPassRows != 0 && row >= P::kTileFilters) break;
      const int filter = min(first_filter + T::filter(row), P::kFilters - 1);
      copy_piece(stage + T::kInputBytes + T::offset(row, own_piece), w.at(W::offset(filter, piece * kPiece<W>)),
                 real ? 16 : 0);
    }
  }
};

template <class P>
INLINE void conv_tiled(const P& p) {
  using T = Tiles<P>;
  constexpr int kRowTiles = P::kTileRows / P::kRowWarps / 16, kFilterTiles = P::kTileFilters / P::kFilterWarps / 8;
  constexpr int kFilterBlocks = ceil_div(P::kFilters, P::kTileFilters);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int warp_row = warp / P::kFilterWarps * kRowTiles * 16, warp_filter = warp % P::kFilterWarps * kFilterTiles * 8;
  const int first_filter = own_block() % kFilterBlocks * P::kTileFilters;
  const Index first_row = Index(own_block() / kFilterBlocks) * P::kTileRows;

  using Main = TileLoader<P, typename P::Main, decltype(p.x), decltype(p.w)>;
  const Main main(p, first_row);
  auto load = [&](int index, int stage) {
    char* to = shared + stage * T::kStageBytes;
    if (index < Main::kStages) {
      main.load(p.x, p.w, to, index, first_filter);
    } else if (index < P::kTileStages) {
      if constexpr (P::kJoined)
        TileLoader<P, typename P::Main2, decltype(p.x2), decltype(p.w2)>(p, first_row)
            .load(p.x2, p.w2, to, index - Main::kStages, first_filter);
    }
    commit_copies();
  };

  await_inputs();
  UNROLL for (int i = 0; i < P::kStages - 1; ++i) load(i, i);
  using X = ElementOf<decltype(p.x)>;
  SumOf<decltype(p.w)> sums[kRowTiles][kFilterTiles][4] = {};
  int stage = 0, free_stage = P::kStages - 1;
  _Pragma("unroll 1") for (int i = 0; i < P::kTileStages; ++i) {
    await_copies<P::kStages - 2>();
    __syncthreads();  // this stage has arrived for everyone, and the last one is free
    load(i + P::kStages - 1, free_stage);
    const char* tile = shared + stage * T::kStageBytes;
    UNROLL for (int k = 0; k < P::kStagePieces; k += 2) {
      Piece a[kRowTiles], b[kFilterTiles / 2];
      UNROLL for (int m = 0; m < kRowTiles; ++m) a[m] =
          as_factor<X>(load_matrices(tile + T::offset(warp_row + lane % 16, k + lane / 16) + m * 16 * T::kRowBytes));
      UNROLL for (int n = 0; n < kFilterTiles / 2; ++n) b[n] =
          load_matrices(tile + T::kInputBytes + T::offset(warp_filter + lane / 16 * 8 + lane % 8, k + lane / 8 % 2) +
                        n * 16 * T::kRowBytes);
      UNROLL for (int m = 0; m < kRowTiles; ++m) {
        UNROLL for (int n = 0; n < kFilterTiles; ++n) mma<X, ElementOf<decltype(p.w)>>(
            sums[m][n], a[m], b[n / 2].words[n % 2 * 2], b[n / 2].words[n % 2 * 2 + 1]);
      }
    }
    free_stage = stage;
    stage = stage + 1 == P::kStages ? 0 : stage + 1;
  }

  UNROLL for (int n = 0; n < kFilterTiles; n += 4) {
    const int column = first_filter + warp_filter + n * 8 + lane % 4 * 8;
    if (column >= P::kFilters) break;
    auto row = [&](int m) { return first_row + warp_row + m * 8 + lane / 4; };
    Extras<P, 8> extras[2 * kRowTiles];  // fetched together, since a store would hold up the loads after it
    UNROLL for (int m = 0; m < 2 * kRowTiles; ++m) extras[m] = fetch_extras<8>(p, min(row(m), p.rows - 1), column);
    UNROLL for (int m = 0; m < 2 * kRowTiles; ++m) {
      float eight[8];
      UNROLL for (int i = 0; i < 8; ++i) eight[i] = sums[m / 2][n + i / 2][m % 2 * 2 + i % 2];
      if (row(m) < p.rows) p.y.store(row(m), column, p.compute(eight, extras[m]));
    }
  }
}

}  // namespace burnish::kernel
