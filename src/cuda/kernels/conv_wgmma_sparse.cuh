// The persistent implicit GEMM for weights that are 2:4 sparse. Only wgmma's first factor can be sparse, so here
// filters are on M and pixels on N.
//
// What the pipeline takes for a tile's rows of weights is their packed form: each warp's fragments for each of its
// slabs of filters, and after all of those, the positions of the weights that they hold.
#pragma once

#include "conv_wgmma.cuh"

namespace burnish::kernel {

template <class P>
struct SparseMultiplier : TeamWarp<P, RowTiles<P>> {
  using L = RowTiles<P>;
  using Base = TeamWarp<P, L>;
  using Base::kTeamWarps;
  using Base::lane;
  using Base::warp;
  /// A stage takes two multiplications. With factors of 16 bits, half of the lanes hold the positions for each.
  static constexpr int kPositionWords = 2 / sizeof(typename P::Factor);
  /// A lane ends up with V neighbouring filters of kPixels pixels.
  static constexpr int V = 2 * P::kSlabs, kPixels = P::kTileRows / 4;

  const int own_slab = warp % kTeamWarps * P::kSlabs;
  typename L::Sum sums[P::kSlabs][P::kTileRows / 2];

  /// This lane's part of a row of the packed weights, or of four rows for a piece.
  template <class T>
  INLINE T packed(const char* stage, int row) const {
    const unsigned offset = row * 128 + lane * sizeof(T);
    return *reinterpret_cast<const T*>(stage + L::kInputBytes + (offset ^ (offset >> 3 & 0x70)));
  }

  INLINE void issue(const char* stage, bool is_first) {
    await_wgmma<0>();  // the last stage's weights are in these registers
    Piece fragments[2][P::kSlabs];
    unsigned positions[kPositionWords][P::kSlabs];
    UNROLL for (int slab = 0; slab < P::kSlabs; ++slab) {
      UNROLL for (int k = 0; k < 2; ++k) fragments[k][slab] = packed<Piece>(stage, (own_slab + slab) * 8 + k * 4);
      UNROLL for (int k = 0; k < kPositionWords; ++k) positions[k][slab] =
          packed<unsigned>(stage, kTeamWarps * P::kSlabs * 8 + (own_slab + slab) * kPositionWords + k);
    }
    const auto pixels = describe_tile(stage);
    begin_wgmma();
    UNROLL for (int slab = 0; slab < P::kSlabs; ++slab)
        P::template wgmma<0>(sums[slab], fragments[0][slab], pixels, !is_first, positions[0][slab]);
    UNROLL for (int slab = 0; slab < P::kSlabs; ++slab) P::template wgmma<2 - kPositionWords>(
        sums[slab], fragments[1][slab], pixels + 4, true, positions[kPositionWords - 1][slab]);
  }

  INLINE void finish(const P& p, int tile) const {
    const int column = (unsigned(tile) % L::kFilterTiles * kTeamWarps * 8 + warp % kTeamWarps * 8 + lane / 4) * V;
    if (column >= decltype(P::y)::kColumns) return;
    auto row = [first = L::first_row(tile) + lane % 4 * 2](int i) { return first + i / 2 * 8 + i % 2; };
    constexpr int kAtOnce = least(kPixels, 8);
    Extras<P, V> extras[kAtOnce];
    UNROLL for (int i = 0; i < kPixels; ++i) {
      UNROLL for (int j = i; i % kAtOnce == 0 && j < least(i + kAtOnce, kPixels); ++j) extras[j - i] =
          fetch_extras<V>(p, min(row(j), int(p.rows) - 1), column);
      float values[V];
      UNROLL for (int j = 0; j < V; ++j) values[j] = sums[j / 2][i / 2 * 4 + j % 2 * 2 + i % 2];
      if (row(i) < p.rows) p.y.store(row(i), column, p.compute(values, extras[i % kAtOnce]));
    }
  }

  INLINE void run(const P& p, const OwnTiles<P>& own) {
    auto multiply = [&](auto& cursor, const auto& issued) {
      __syncwarp();
      L::consume(sums, P::kTileStages, cursor, [&](int stage) { issue(cursor.start(), stage == 0); }, issued);
    };
    this->take_turns(own, [](int) {}, multiply, [&](int i) { finish(p, own[i]); });
  }
};

template <class P>
INLINE void conv_wgmma_sparse(const P& p) {
  run_teams<RowTiles<P>, SparseMultiplier<P>>(p);
}

}  // namespace burnish::kernel
