// The teams of wgmma_teams.cuh for pixels on M and filters on N, with any epilogue.
#pragma once

#include "packed_max.cuh"
#include "wgmma_box.cuh"
#include "wgmma_teams.cuh"

namespace burnish::kernel {

/// L also says how to `multiply` a tile. Its `Strip` is the 16 rows of a tile from some offset on.
template <class P, class L>
struct Multiplier : TeamWarp<P, L> {
  using Base = TeamWarp<P, L>;
  using Base::lane;
  using Base::warp;
  using Strip = typename L::Strip;
  /// A warp holds 16 rows in each of its warpgroup's slabs of 64, and stages them in boxes.
  static constexpr int kSlabs = P::kTileRows * P::kTeams / 128,
                       kBoxesAcross = ceil_div(P::kTileFilters, P::kBoxColumns);
  using B = Box<P::kRun, P::kBoxColumns * sizeof(ElementOf<decltype(P::y)>)>;
  static constexpr int kWarpBytes = P::kStagesOutput ? kSlabs * kBoxesAcross * B::kBytes : 0;
  static constexpr int kBoxesOffset = ceil_div(L::kEnd, 1024) * 1024;
  static_assert(kBoxesOffset + 8 * kWarpBytes <= L::kBarrierOffset);

  /// Each warp waits for its own boxes of the residual.
  static INLINE Barrier& residual(int warp) { return L::barriers().spare[2 + warp]; }

  static INLINE void init() {
    Base::init();
    for (int warp = 0; warp < 8; ++warp) residual(warp).init(1);
  }

  const int first_slab = warp % Base::kTeamWarps / 4 * kSlabs;
  char* const boxes = shared + kBoxesOffset + warp * kWarpBytes;
  typename L::Sum sums[kSlabs][P::kTileFilters / 2];

  INLINE Strip strip(int tile, int slab) const { return {tile, (first_slab + slab) * 64 + warp % 4 * 16}; }
  INLINE char* box(int slab, int across) const { return boxes + (slab * kBoxesAcross + across) * B::kBytes; }

  INLINE void request_residual(const P& p, int tile) {
    if (lane == 0) {
      await_stores();
      residual(warp).arrive_expecting(kWarpBytes);
      UNROLL for (int i = 0; i < kSlabs * kBoxesAcross; ++i) {
        const int slab = i / kBoxesAcross, across = i % kBoxesAcross;
        strip(tile, slab)
            .load(p.residual_map, box(slab, across), residual(warp), L::first_filter(tile) + across * P::kBoxColumns);
      }
    }
    __syncwarp();
  }

  /// For a strip of two lines of 8 pixels. Of the two lanes that hold a window, each ends up with one run of it.
  INLINE auto pool(const P& p, const Strip& rows, Piece piece) const {
    using Y = ElementOf<decltype(P::y)>;
    UNROLL for (int i = 0; i < 4; ++i) if (!rows.has(p, B::line(i))) piece.words[i] = kLowest<Y>;
    const unsigned first = packed_max<Y>(piece.words[0], piece.words[1]),
                   second = packed_max<Y>(piece.words[2], piece.words[3]);
    const bool is_odd = lane / 4 % 2;
    Vec<Y, P::kRun> result;
    bit_copy(result, packed_max<Y>(is_odd ? second : first, __shfl_xor_sync(~0u, is_odd ? first : second, 4)));
    return result;
  }

  template <int Slab, int Across>
  INLINE void finish_box(const P& p, int tile) {
    constexpr int kColumn = Across * P::kBoxColumns, kFilters = P::kFilters % P::kTileFilters ? P::kFilters : 0;
    const Strip rows = strip(tile, Slab);
    const int first = L::first_filter(tile) + kColumn;
    auto store = [&](Index row, int group, int i, const auto& result) {
      if (const int column = first + B::column(group, i); kFilters == 0 || column < kFilters)
        p.y.store(row, column, result);
    };
    auto use = [&](int group, const auto& results) {
      if constexpr (P::kStagesOutput) {
        store_matrices(B::matrices(box(Slab, Across), group), B::as_piece(results));
      } else if constexpr (P::kPools) {
        const auto pooled = pool(p, rows, B::as_piece(results));
        if (const Index row = rows.pooled_row(p, lane / 4); row >= 0) store(row, group, lane / 4 % 2 * 2, pooled);
      } else {
        UNROLL for (int i = 0; i < 4; ++i) if (rows.has(p, B::line(i)))
            store(rows.row(p, B::line(i)), group, i, results[i]);
      }
    };
    B::template finish<least(P::kBoxColumns, P::kTileFilters - kColumn), kFilters, P::kStagesResidual>(
        p, sums[Slab] + kColumn / 2, box(Slab, Across), first, [&](int line) { return rows.row(p, line); }, use);
    if constexpr (P::kStagesOutput) {
      publish_shared();
      __syncwarp();
      if (lane == 0) {
        rows.store(p.y_map, box(Slab, Across), first);
        commit_stores();
      }
    }
  }

  template <int I = 0>
  INLINE void finish_boxes(const P& p, int tile) {
    finish_box<I / kBoxesAcross, I % kBoxesAcross>(p, tile);
    if constexpr (I + 1 < kSlabs * kBoxesAcross) finish_boxes<I + 1>(p, tile);
  }

  INLINE void run(const P& p, const OwnTiles<P>& own) {
    auto start = [&](int i) {
      if constexpr (P::kStagesResidual) request_residual(p, own[i]);
    };
    auto multiply = [&](auto& cursor, const auto& issued) {
      L::multiply(sums, first_slab, P::kTileStages, cursor, issued);
    };
    auto finish = [&](unsigned i) {
      if constexpr (P::kStagesResidual) {
        residual(warp).wait(i / P::kTeams % 2);
      } else if constexpr (P::kStagesOutput) {
        await_stores();
        __syncwarp();
      }
      finish_boxes(p, own[i]);
    };
    L::await_weights();
    this->take_turns(own, start, multiply, finish);
    await_stores();
  }
};

template <class L, class P>
INLINE void run_persistent(const P& p) {
  run_teams<L, Multiplier<P, L>>(p);
}

}  // namespace burnish::kernel
