// The wgmma pipeline for problems with too few tiles to fill the GPU. A cluster makes one tile, and its blocks split
// the sum. Each block then finishes its share of the columns, adding the parts in a fixed order. The last warp feeds.
#pragma once

#include "wgmma_pipeline.cuh"

namespace burnish::kernel {

template <class P>
INLINE void conv_wgmma_split(const P& p) {
  using L = Pipeline<P>;
  constexpr int kMultipliers = P::kThreads - 32, kSlabs = P::kTileRows * 2 / kMultipliers;
  // A unit is 8 columns of a slab, in which a thread holds two pairs, 8 rows apart.
  constexpr int kSlabUnits = P::kTileFilters / 8, kOwnUnits = kSlabs * kSlabUnits / P::kCluster;
  constexpr int kPartsBytes = P::kCluster > 1 ? P::kTileRows * P::kTileFilters * 4 : 0;
  constexpr int kShare = ceil_div(P::kTileStages, P::kCluster);
  static_assert(L::kEnd + kPartsBytes <= L::kBarrierOffset);
  // Counts the bytes of the parts that the cluster sends to this block. The multiplying warps wait on it.
  Barrier& delivered = L::barriers().spare[0];

  if (threadIdx.x == 0) {
    L::init(p, kMultipliers / 32);
    delivered.init(1);
    delivered.arrive_expecting(kPartsBytes);
    publish_barriers();
  }
  __syncthreads();
  if constexpr (P::kCluster > 1) {
    cluster_arrive();
    cluster_wait();  // now every block is running, with its barrier ready
  }
  const int rank = blockIdx.x % P::kCluster, tile = blockIdx.x / P::kCluster;
  const int first = rank * kShare, count = min(kShare, P::kTileStages - first);
  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0), first_slab = warp / 4 * kSlabs;
  typename L::Cursor cursor;
  if (warp == kMultipliers / 32) return typename L::Feeder{p, tile}.open(first, first + count, cursor);

  auto row = [&](int pair) {
    const int slab = first_slab + (kSlabs > 1 ? (rank * kOwnUnits + pair / 2) / kSlabUnits : 0);
    return L::first_row(tile) + slab * 64 + warp % 4 * 16 + lane / 4 + pair % 2 * 8;
  };
  auto column = [&](int pair) {
    return L::first_filter(tile) + (rank * kOwnUnits + pair / 2) % kSlabUnits * 8 + lane % 4 * 2;
  };
  auto is_column = [&](int pair) { return P::kFilters % P::kTileFilters == 0 || column(pair) < P::kFilters; };
  Extras<P, 2> extras[2 * kOwnUnits];
  auto for_each_pair = [&](auto use) {
    UNROLL for (int pair = 0; pair < 2 * kOwnUnits; ++pair)
        use(extras[pair], min(row(pair), int(p.rows) - 1), is_column(pair) ? column(pair) : 0);
  };
  for_each_pair([&](auto& to, int at, int across) { p.fetch_constants(to, at, across); });
  await_inputs();
  for_each_pair([&](auto& to, int at, int across) { p.fetch_activations(to, at, across); });

  typename L::Sum sums[kSlabs][P::kTileFilters / 2];
  L::multiply(sums, first_slab, count, cursor, [] {});

  // A part goes to the thread of the same number in the block that owns its unit.
  auto* const parts = reinterpret_cast<Vec<float, 4>*>(shared + L::kEnd) + threadIdx.x;
  if constexpr (P::kCluster > 1) {
    UNROLL for (int unit = 0; unit < kSlabs * kSlabUnits; ++unit) {
      const auto* held = sums[unit / kSlabUnits] + unit % kSlabUnits * 4;
      const float part[] = {float(held[0]), float(held[1]), float(held[2]), float(held[3])};
      send(remote_address(parts + rank * kOwnUnits * kMultipliers, unit / kOwnUnits) +
               unit % kOwnUnits * kMultipliers * 16,
           part, remote_address(&delivered, unit / kOwnUnits));
    }
    delivered.wait(0);
  }
  UNROLL for (int unit = 0; unit < kOwnUnits; ++unit) {
    float total[2][2];
    if constexpr (P::kCluster > 1) {
      UNROLL for (int from = 0; from < P::kCluster; ++from) {
        const Vec<float, 4> part = parts[(from * kOwnUnits + unit) * kMultipliers];
        UNROLL for (int i = 0; i < 4; ++i) total[i / 2][i % 2] = from ? total[i / 2][i % 2] + part[i] : part[i];
      }
    } else {
      UNROLL for (int i = 0; i < 4; ++i) total[i / 2][i % 2] = sums[unit / kSlabUnits][unit % kSlabUnits * 4 + i];
    }
    UNROLL for (int pair = 2 * unit; pair < 2 * unit + 2; ++pair) {
      const auto result = settled(p.compute(total[pair % 2], extras[pair]));
      if (row(pair) < p.rows && is_column(pair)) p.y.store(row(pair), column(pair), result);
    }
  }
}

}  // namespace burnish::kernel
