// Attention over short sequences, as the epilogue of the product that makes its queries, keys and values. A tile is one
// head of one sequence, so those never leave the multiprocessor. Two teams take turns: while one multiplies, the other
// has the room in which attention.cuh expects its inputs.
#pragma once

#include "attention.cuh"
#include "conv_wgmma.cuh"

namespace burnish::kernel {

template <class P>
struct AttendingWarp : TeamWarp<P, RowTiles<P>> {
  using L = RowTiles<P>;
  using A = Attention<decltype(P::attention)>;
  using B = Box<2, 128>;
  using AttendingWarp::TeamWarp::team;
  using AttendingWarp::TeamWarp::warp;
  static constexpr int kSlabs = ceil_div(P::kTileRows, 64);
  static_assert(L::kEnd <= decltype(P::attention)::kSharedOffset);

  /// Named barriers: a team's own, and the one at which it is given the room.
  INLINE void meet() const { asm volatile("bar.sync %0, 128;" ::"r"(1 + team) : "memory"); }
  INLINE void await_room() const { asm volatile("bar.sync %0, 256;" ::"r"(3 + team) : "memory"); }
  INLINE void give_room() const { asm volatile("bar.arrive %0, 256;" ::"r"(4 - team) : "memory"); }

  float sums[kSlabs][3 * 32];

  INLINE void put_down(const P& p, int first_row, int head) const {
    UNROLL for (int i = 0; i < 3 * kSlabs; ++i) {
      const int slab = i / 3, part = i % 3, line = slab * 64 + warp % 4 * 16;
      if (line >= P::kTileRows) break;
      char* const to = (part == 0 ? A::room() : A::stage(0) + (part - 1) * A::K::kBytes) + line * 128;
      B::template finish<64, 0, false>(
          p.product, sums[slab] + part * 32, nullptr, P::first_column(part) + head * P::kHeadStride,
          [&](int at) { return min(first_row + line + at, int(p.rows) - 1); },
          [&](int group, const auto& results) { store_matrices(B::matrices(to, group), B::as_piece(results)); });
    }
    publish_shared();
    meet();
  }

  INLINE Index head_of(const P& p, int tile) const {
    return Index(min(L::first_row(tile), int(p.rows) - 1) / P::kTileRows) * L::kFilterTiles +
           unsigned(tile) % L::kFilterTiles;
  }

  /// Brings the tile's biases and mask into L1, since what follows the product has no time to wait for them.
  INLINE void warm_cache(const P& p, int tile) const {
    const int part = min(warp % 4, 2),
              column = P::first_column(part) + unsigned(tile) % L::kFilterTiles * P::kHeadStride;
    const float zeros[2] = {};
    unsigned mix = p.product.compute(zeros, fetch_extras<2>(p.product, 0, column + threadIdx.x % 32 * 2)).words[0];
    if constexpr (decltype(P::attention)::kMasked)
      mix ^= __float_as_uint(p.attention.mask.get(head_of(p, tile) * P::kTileRows, threadIdx.x % 128 % P::kTileRows));
    pin(__reduce_xor_sync(~0u, mix));  // a branch that might part the warp would slow the multiplications
  }

  INLINE void run(const P& p, const OwnTiles<P>& own) {
    auto multiply = [&](auto& cursor, const auto& issued) { L::multiply(sums, 0, P::kTileStages, cursor, issued); };
    auto finish = [&](int i) {
      const int first_row = L::first_row(own[i]), head = unsigned(own[i]) % L::kFilterTiles;
      if (i > 0) await_room();
      put_down(p, first_row, head);
      // The second block of a pair may be past the last sequence.
      _Pragma("unroll 1") for (int slab = 0; slab < kSlabs && first_row < p.rows; ++slab) {
        A attention{p.attention, head_of(p, own[i]), 0, slab * 64 + warp % 4 * 16};
        attention.start();
        attention.attend(0);
        attention.finish();
      }
      if (own.has(i + 1)) give_room();
    };
    auto start = [&](int i) {
      warm_cache(p, own[i]);
      // Otherwise the compiler would keep the old sums, in the registers that attention needs.
      UNROLL for (int j = 0; j < kSlabs * 96; ++j) sums[j / 96][j % 96] = 0;
    };
    this->take_turns(own, start, multiply, finish);
  }
};

template <class P>
INLINE void product_attention(const P& p) {
  run_teams<RowTiles<P>, AttendingWarp<P>>(p);
}

}  // namespace burnish::kernel
