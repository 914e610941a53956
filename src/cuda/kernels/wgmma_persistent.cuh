// The skeleton of a wgmma kernel with one persistent block on each multiprocessor.
//
// Warpgroup 0 feeds the ring. Warpgroups 1 and 2 multiply, either as one team on one tile, or as two that take turns,
// so that one's epilogue hides behind the other's multiplications.
#pragma once

#include "packed_max.cuh"
#include "wgmma_ring.cuh"

namespace burnish::kernel {

/// A block's tiles, of `count` in all.
template <class P>
struct OwnTiles {
  int count;

  static INLINE int turn(int i) { return blockIdx.x / P::kSharers + i * (gridDim.x / P::kSharers); }
  INLINE bool has(int i) const { return turn(i) < count; }
  INLINE int operator[](int i) const { return in_order(turn(i), count); }
};

/// One warp's part of a team's work. L is a `Ring` that also says how many `tiles` there are, and how to `feed` and
/// `multiply` them. Its `Strip` is the 16 rows of a tile from some offset on.
template <class P, class L>
struct Multiplier {
  using Strip = typename L::Strip;
  static constexpr int kTeamWarps = 8 / P::kTeams;
  /// A warp holds 16 rows in each of its warpgroup's slabs of 64, and stages them in boxes.
  static constexpr int kSlabs = P::kTileRows * P::kTeams / 128,
                       kBoxesAcross = ceil_div(P::kTileFilters, P::kBoxColumns);
  static constexpr int kResultBytes = sizeof(ElementOf<decltype(P::y)>), kBoxPitch = P::kBoxColumns * kResultBytes;
  static constexpr int kBoxBytes = 16 * kBoxPitch,
                       kWarpBytes = P::kStagesOutput ? kSlabs * kBoxesAcross * kBoxBytes : 0;
  static constexpr int kBoxesOffset = ceil_div(L::kEnd, 1024) * 1024;
  static_assert(kBoxesOffset + 8 * kWarpBytes <= L::kBarrierOffset);
  /// A lane's sums come in runs of V neighbouring columns. Staged or pooled, a run is a word, and the filters have been
  /// dealt so.
  static constexpr int V = P::kRun;

  /// A team waits on its own, and arrives on the other's once it has issued a tile's multiplications.
  static INLINE Barrier& turn(int team) { return L::barriers().spare[team]; }
  /// Each warp waits for its own boxes of the residual.
  static INLINE Barrier& residual(int warp) { return L::barriers().spare[2 + warp]; }

  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32 - 4, 0);
  const int team = warp / kTeamWarps, first_slab = warp % kTeamWarps / 4 * kSlabs;
  char* const boxes = shared + kBoxesOffset + warp * kWarpBytes;
  typename L::Sum sums[kSlabs][P::kTileFilters / 2];

  INLINE Strip strip(int tile, int slab) const { return {tile, (first_slab + slab) * 64 + warp % 4 * 16}; }
  INLINE char* box(int slab, int across) const { return boxes + (slab * kBoxesAcross + across) * kBoxBytes; }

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
    UNROLL for (int i = 0; i < 4; ++i) if (!rows.has(p, lane / 4 + i % 2 * 8)) piece.words[i] = kLowest<Y>;
    const unsigned first = packed_max<Y>(piece.words[0], piece.words[1]),
                   second = packed_max<Y>(piece.words[2], piece.words[3]);
    const bool is_odd = lane / 4 % 2;
    Vec<Y, V> result;
    bit_copy(result, packed_max<Y>(is_odd ? second : first, __shfl_xor_sync(~0u, is_odd ? first : second, 4)));
    return result;
  }

  /// Finishes `Groups` groups of a box from `First` on. A group is 16 rows of 8 V columns, of which a lane holds four
  /// runs, in the order of `load_matrices`.
  template <int Slab, int Across, int First, int Groups>
  INLINE void finish_groups(const P& p, int tile) {
    constexpr int kFirstColumn = Across * P::kBoxColumns + First * 8 * V;
    const Strip rows = strip(tile, Slab);
    auto line_of = [&](int run) { return lane / 4 + run % 2 * 8; };
    auto column = [&](int run) { return L::first_filter(tile) + kFirstColumn + (run / 2 * 4 + lane % 4) * V; };
    auto is_column = [&](int run) { return P::kFilters % P::kTileFilters == 0 || column(run) < P::kFilters; };
    Extras<P, V> extras[4 * Groups];
    UNROLL for (int run = 0; run < 4 * Groups; ++run) extras[run] =
        fetch_extras<V>(p, rows.row(p, line_of(run)), is_column(run) ? column(run) : 0);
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
        if constexpr (P::kStagesOutput || P::kPools)
          bit_copy(piece.words[i], result);
        else if (rows.has(p, line_of(run)) && is_column(run))
          p.y.store(rows.row(p, line_of(run)), column(run), result);
      }
      if constexpr (P::kStagesOutput) store_matrices(line, piece);
      if constexpr (P::kPools) {
        const int run = group * 4 + lane / 4 % 2 * 2;
        const auto pooled = pool(p, rows, piece);
        if (const Index row = rows.pooled_row(p, lane / 4); row >= 0 && is_column(run))
          p.y.store(row, column(run), pooled);
      }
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
        strip(tile, Slab).store(p.y_map, box(Slab, Across), L::first_filter(tile) + Across * P::kBoxColumns);
        commit_stores();
      }
    }
  }

  template <int Box = 0>
  INLINE void finish_boxes(const P& p, int tile) {
    finish_box<Box / kBoxesAcross, Box % kBoxesAcross>(p, tile);
    if constexpr (Box + 1 < kSlabs * kBoxesAcross) finish_boxes<Box + 1>(p, tile);
  }

  INLINE void run(const P& p, const OwnTiles<P>& own) {
    typename L::Cursor cursor;
    if (team == 1) cursor.advance(P::kTileStages);
    L::await_weights();
    await_inputs();
    int parity = 0;
    for (int i = team; own.has(i); i += P::kTeams, parity ^= 1) {
      const int tile = own[i];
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

template <class L, class P>
INLINE void run_persistent(const P& p) {
  using M = Multiplier<P, L>;
  const OwnTiles<P> own{L::tiles(p)};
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
    if (threadIdx.x < 32) L::feed(p, own);
  } else {
    grow_registers<232>();
    M().run(p, own);
  }
}

}  // namespace burnish::kernel
