// The implicit GEMM of wgmma_pipeline.cuh for large problems, with one persistent block on each multiprocessor.
#pragma once

#include "wgmma_persistent.cuh"
#include "wgmma_pipeline.cuh"

namespace burnish::kernel {

/// Tiles of neighbouring rows.
template <class P>
struct RowTiles : Pipeline<P> {
  using L = Pipeline<P>;

  static INLINE int tiles(const P& p) { return ceil_div(int(p.rows), P::kTileRows * P::kSharers) * L::kFilterTiles; }

  struct Strip {
    int first;

    INLINE Strip(int tile, int offset) : first(L::first_row(tile) + offset) {}
    INLINE bool has(const P& p, int i) const { return first + i < p.rows; }
    INLINE Index row(const P& p, int i) const { return min(first + i, int(p.rows) - 1); }
    INLINE void load(const TensorMap& map, char* to, Barrier& barrier, int column) const {
      map.load(to, barrier, column, first);
    }
    INLINE void store(const TensorMap& map, const char* from, int column) const { map.store(from, column, first); }
  };

  static INLINE void await_weights() {}

  static INLINE void feed(const P& p, const OwnTiles<P>& own) {
    typename L::Cursor cursor;
    typename L::Feeder{p, own[0]}.open(0, P::kTileStages, cursor);
    if (threadIdx.x != 0) return;
    for (int i = 1; own.has(i); ++i) typename L::Feeder{p, own[i]}.feed(0, P::kTileStages, cursor);
    // The other block arrives on these barriers until it has finished too, so they must outlast it.
    if constexpr (P::kSharers == 2)
      for (int i = 0; i < P::kStages; ++i, cursor.advance()) cursor.empty().wait(cursor.parity ^ 1);
  }
};

template <class P>
INLINE void conv_wgmma(const P& p) {
  run_persistent<RowTiles<P>>(p);
}

}  // namespace burnish::kernel
