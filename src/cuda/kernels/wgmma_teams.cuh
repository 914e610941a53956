// The skeleton of a wgmma kernel with one persistent block on each multiprocessor.
//
// Warpgroup 0 feeds the ring. Warpgroups 1 and 2 multiply, either as one team on one tile, or as two that take turns,
// so that one's epilogue hides behind the other's multiplications.
#pragma once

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

/// A multiplying warp. L is a `Ring` that also says how many `tiles` there are, and how to `feed` them.
template <class P, class L>
struct TeamWarp {
  static constexpr int kTeamWarps = 8 / P::kTeams;

  /// A team waits on its own, and arrives on the other's once it has issued a tile's multiplications.
  static INLINE Barrier& turn(int team) { return L::barriers().spare[team]; }
  static INLINE void init() {
    for (int team = 0; team < 2; ++team) turn(team).init(kTeamWarps);
  }

  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32 - 4, 0), team = warp / kTeamWarps;

  /// For each i of the team's tiles, calls `start(i)`, then in its turn `multiply(cursor, issued)`, and `finish(i)`.
  template <class Start, class Multiply, class Finish>
  INLINE void take_turns(const OwnTiles<P>& own, const Start& start, const Multiply& multiply,
                         const Finish& finish) const {
    typename L::Cursor cursor;
    if (team == 1) cursor.advance(P::kTileStages);
    await_inputs();
    int parity = 0;
    for (int i = team; own.has(i); i += P::kTeams, parity ^= 1) {
      start(i);
      if constexpr (P::kTeams == 2) turn(team).wait(parity ^ team ^ 1);
      multiply(cursor, [&] {
        if (P::kTeams == 2 && lane == 0) turn(team ^ 1).arrive();
      });
      if constexpr (P::kTeams == 2) cursor.advance(P::kTileStages);
      finish(i);
    }
  }
};

/// M is a `TeamWarp` that can `run`.
template <class L, class M, class P>
INLINE void run_teams(const P& p) {
  const OwnTiles<P> own{L::tiles(p)};
  if (threadIdx.x == 0) {
    L::init(p, M::kTeamWarps);
    M::init();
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
