// The wgmma pipeline for large problems, with one persistent block on each multiprocessor.
//
// Warpgroup 0 feeds the ring. Warpgroups 1 and 2 multiply, either as one team on one tile, or as two that take turns,
// so that one's epilogue hides behind the other's multiplications.
#pragma once

#include "wgmma_pipeline.cuh"

namespace burnish::kernel {

/// One warp's part of a team's work.
template <class P>
struct Multiplier {
  using L = Pipeline<P>;
  static constexpr int kTeamWarps = 8 / P::kTeams;
  /// A warp holds 16 rows in each of its warpgroup's slabs of 64, and stages them in boxes.
  static constexpr int kSlabs = P::kTileRows * P::kTeams / 128,
                       kBoxesAcross = ceil_div(P::kTileFilters, P::kBoxColumns);
  static constexpr int kResultBytes = sizeof(ElementOf<decltype(P::y)>), kBoxPitch = P::kBoxColumns * kResultBytes;
  static constexpr int kBoxBytes = 16 * kBoxPitch,
                       kWarpBytes = P::kStagesOutput ? kSlabs * kBoxesAcross * kBoxBytes : 0;
  static constexpr int kBoxesOffset = ceil_div(L::kRingBytes, 1024) * 1024;
  static_assert(kBoxesOffset + 8 * kWarpBytes <= L::kBarrierOffset);
  /// A lane's sums come in runs of V neighbouring columns. Staged, a run is a word, and the filters have been dealt so.
  static constexpr int V = P::kStagesOutput ? 4 / kResultBytes : 2;

  /// A team waits on its own, and arrives on the other's once it has issued a tile's multiplications.
  static INLINE Barrier& turn(int team) { return L::barriers().spare[team]; }
  /// Each warp waits for its own boxes of the residual.
  static INLINE Barrier& residual(int warp) { return L::barriers().spare[2 + warp]; }
  static INLINE int tiles(const P& p) { return ceil_div(int(p.rows), P::kTileRows * P::kSharers) * L::kFilterTiles; }
  /// The block's i-th tile.
  static INLINE int own_tile(int i) { return blockIdx.x / P::kSharers + i * (gridDim.x / P::kSharers); }

  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32 - 4, 0);
  const int team = warp / kTeamWarps, first_slab = warp % kTeamWarps / 4 * kSlabs;
  char* const boxes = shared + kBoxesOffset + warp * kWarpBytes;
  typename L::Sum sums[kSlabs][P::kTileFilters / 2];

  INLINE int first_row(int tile, int slab) const {
    return L::first_row(tile) + (first_slab + slab) * 64 + warp % 4 * 16;
  }
  INLINE char* box(int slab, int across) const { return boxes + (slab * kBoxesAcross + across) * kBoxBytes; }

  INLINE void request_residual(const P& p, int tile) {
    if (lane == 0) {
      await_stores();
      residual(warp).arrive_expecting(kWarpBytes);
      UNROLL for (int i = 0; i < kSlabs * kBoxesAcross; ++i) {
        const int slab = i / kBoxesAcross, across = i % kBoxesAcross;
        p.residual_map.load(box(slab, across), residual(warp), L::first_filter(tile) + across * P::kBoxColumns,
                            first_row(tile, slab));
      }
    }
    __syncwarp();
  }

  /// Finishes `Groups` groups of a box from `First` on. A group is 16 rows of 8 V columns, of which a lane holds four
  /// runs, in the order of `load_matrices`.
  template <int Slab, int Across, int First, int Groups>
  INLINE void finish_groups(const P& p, int tile) {
    constexpr int kFirstColumn = Across * P::kBoxColumns + First * 8 * V;
    auto row = [&](int run) { return first_row(tile, Slab) + lane / 4 + run % 2 * 8; };
    auto column = [&](int run) { return L::first_filter(tile) + kFirstColumn + (run / 2 * 4 + lane % 4) * V; };
    auto is_column = [&](int run) { return P::kFilters % P::kTileFilters == 0 || column(run) < P::kFilters; };
    Extras<P, V> extras[4 * Groups];
    UNROLL for (int run = 0; run < 4 * Groups; ++run) extras[run] =
        fetch_extras<V>(p, min(row(run), int(p.rows) - 1), is_column(run) ? column(run) : 0);
    UNROLL for (int group = 0; group < Groups; ++group) {
      const int swizzled = ((First + group) * 2 + lane / 16) ^ lane % 8 * kBoxPitch / 128;
      char* const line = box(Slab, Across) + lane % 16 * kBoxPitch + swizzled * 16;
      Piece piece;
      if constexpr (P::kStagesResidual) piece = load_matrices(line);
      UNROLL for (int i = 0; i < 4; ++i) {
        const int run = group * 4 + i;
        if constexpr (P::kStagesResidual) bit_copy(P::staged(extras[run]), piece.words[i]);
        float values[V];
        UNROLL for (int j = 0; j < V; ++j) {
          const int held = kFirstColumn / 4 + run / 2 * V + j;
          values[j] = sums[Slab][held / 2 * 4 + run % 2 * 2 + held % 2];
        }
        const auto result = p.compute(values, extras[run]);
        if constexpr (P::kStagesOutput)
          bit_copy(piece.words[i], result);
        else if (row(run) < p.rows && is_column(run))
          p.y.store(row(run), column(run), result);
      }
      if constexpr (P::kStagesOutput) store_matrices(line, piece);
    }
  }

  template <int Slab, int Across>
  INLINE void finish_box(const P& p, int tile) {
    // The operands of at most 64 columns are in registers at once.
    constexpr int kGroups = least(P::kBoxColumns, P::kTileFilters - Across * P::kBoxColumns) / (8 * V), kAtOnce = 8 / V;
    finish_groups<Slab, Across, 0, least(kGroups, kAtOnce)>(p, tile);
    if constexpr (kGroups > kAtOnce) finish_groups<Slab, Across, kAtOnce, kGroups - kAtOnce>(p, tile);
    if constexpr (P::kStagesOutput) {
      publish_shared();
      __syncwarp();
      if (lane == 0) {
        p.y_map.store(box(Slab, Across), L::first_filter(tile) + Across * P::kBoxColumns, first_row(tile, Slab));
        commit_stores();
      }
    }
  }

  template <int Box = 0>
  INLINE void finish_boxes(const P& p, int tile) {
    finish_box<Box / kBoxesAcross, Box % kBoxesAcross>(p, tile);
    if constexpr (Box + 1 < kSlabs * kBoxesAcross) finish_boxes<Box + 1>(p, tile);
  }

  INLINE void run(const P& p) {
    typename L::Cursor cursor;
    if (team == 1) cursor.advance(P::kTileStages);
    await_inputs();
    int parity = 0;
    for (int i = team; own_tile(i) < tiles(p); i += P::kTeams, parity ^= 1) {
      const int tile = own_tile(i);
      if constexpr (P::kStagesResidual) request_residual(p, tile);
      if constexpr (P::kTeams == 2) turn(team).wait(parity ^ team ^ 1);
      L::multiply(sums, first_slab, P::kTileStages, cursor, [&] {
        if (P::kTeams == 2 && lane == 0) turn(team ^ 1).arrive();
      });
      if constexpr (P::kTeams == 2) cursor.advance(P::kTileStages);
      if constexpr (P::kStagesResidual) {
        residual(warp).wait(parity);
      } else if constexpr (P::kStagesOutput) {
        await_stores();
        __syncwarp();
      }
      finish_boxes(p, tile);
    }
    await_stores();
  }
};

template <class P>
INLINE void conv_wgmma(const P& p) {
  using L = Pipeline<P>;
  using M = Multiplier<P>;
  if (threadIdx.x == 0) {
    L::init(p, M::kTeamWarps);
    for (int team = 0; team < 2; ++team) M::turn(team).init(M::kTeamWarps);
    for (int warp = 0; warp < 8; ++warp) M::residual(warp).init(1);
    publish_barriers();
  }
  __syncthreads();
  if constexpr (P::kSharers == 2) {
    cluster_arrive();
    cluster_wait();
  }

  if (threadIdx.x < 128) {
    shrink_registers<40>();
    if (threadIdx.x >= 32) return;
    typename L::Cursor cursor;
    typename L::Feeder{p, M::own_tile(0)}.open(0, P::kTileStages, cursor);
    if (threadIdx.x != 0) return;
    for (int i = 1; M::own_tile(i) < M::tiles(p); ++i)
      typename L::Feeder{p, M::own_tile(i)}.feed(0, P::kTileStages, cursor);
    // The other block arrives on these barriers until it has finished too, so they must outlast it.
    if constexpr (P::kSharers == 2)
      for (int i = 0; i < P::kStages; ++i, cursor.advance()) cursor.empty().wait(cursor.parity ^ 1);
  } else {
    grow_registers<232>();
    M().run(p);
  }
}

}  // namespace burnish::kernel
