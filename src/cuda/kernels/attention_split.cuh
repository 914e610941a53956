// Attention for problems with too few queries to fill the GPU. A block takes 16 x kQueryTiles queries of one head, and
// each of its warps one tile of the keys, as attention.cuh would. Their sums are then rescaled and added in order.
#pragma once

#include "attention.cuh"

namespace burnish::kernel {

template <class P>
struct OneWarp : P {
  static constexpr int kThreads = 32;
};

template <class P, class M, int Rows>
using BlockTile = RowTile<M, Rows, P::kThreads, false>;

template <class P>
INLINE void attention_split(const P& p) {
  using A = Attention<OneWarp<P>>;
  constexpr int kWarps = A::kKeyTiles, kColumns = A::V::kPieces * 8;
  /// What a warp leaves for each query, in the place of its keys and values.
  struct alignas(16) Part {
    float sums[kColumns], largest, total, padding[6];
  };
  static_assert(A::kBlockQueries * sizeof(Part) <= A::kStageBytes);
  auto part = [](int warp, int row) -> Part& { return reinterpret_cast<Part*>(A::stage(warp))[row]; };

  const OneWarp<P> parameters{p};
  constexpr int kQueryBlocks = ceil_div(int(P::kQueries), A::kBlockQueries);
  A a{parameters, Index(blockIdx.x / kQueryBlocks), int(blockIdx.x % kQueryBlocks * A::kBlockQueries), 0};
  const int warp = threadIdx.x / 32;
  a.start();
  await_inputs();
  BlockTile<P, decltype(p.q), A::kBlockQueries>::load(A::room(), p.q, a.head * a.queries, P::kQueryStride,
                                                      a.first_query, a.queries);
  UNROLL for (int tile = 0; tile < kWarps; ++tile) {
    const int first = tile * P::kTileKeys;
    BlockTile<P, decltype(p.k), P::kTileKeys>::load(A::stage(tile), p.k, a.head * a.keys, P::kKeyStride, first, a.keys);
    BlockTile<P, decltype(p.v), P::kTileKeys>::load(A::stage(tile) + A::K::kBytes, p.v, a.head * a.keys,
                                                    P::kValueStride, first, a.keys);
  }
  commit_copies();
  // The mask is fetched while those are on their way.
  typename A::Scores added = {}, scores = {};
  a.scale_and_mask(added, warp);
  await_copies<0>();
  __syncthreads();

  a.multiply_keys(scores, warp);
  UNROLL for (int i = 0; i < P::kQueryTiles * A::kScoreTiles * 4; ++i) {
    float& score = (&scores[0][0][0])[i];
    score = score * (A::kScalesLate ? 1 : P::kScale) + (&added[0][0][0])[i];
  }
  a.exponentiate(scores);
  a.accumulate(scores, warp);
  __syncwarp();
  UNROLL for (int row = 0; row < A::kRows; ++row) {
    Part& own = part(warp, row * 8 + a.lane / 4);
    UNROLL for (int n = 0; n < A::V::kPieces; ++n) {
      const float* pair = a.sums[row / 2][n] + row % 2 * 2;
      *reinterpret_cast<Vec<float, 2>*>(own.sums + n * 8 + a.lane % 4 * 2) = {pair[0], pair[1]};
    }
    if (a.lane % 4 == 0) own.largest = a.largest[row], own.total = a.totals[row / 2][row % 2 * 2];
  }
  __syncthreads();

  constexpr int V = 4, kItems = A::kBlockQueries * kColumns / V;
  UNROLL for (int pass = 0; pass < ceil_div(kItems, P::kThreads); ++pass) {
    const int item = min(pass * P::kThreads + threadIdx.x, kItems - 1);
    const int row = item / (kColumns / V), column = item % (kColumns / V) * V;
    float top = -infinity<float>(), total = 0, sums[V] = {};
    UNROLL for (int w = 0; w < kWarps; ++w) top = fmaxf(top, part(w, row).largest);
    UNROLL for (int w = 0; w < kWarps; ++w) {
      const float weight = A::weight(part(w, row).largest, top == -infinity<float>() ? 0 : top);
      const auto more = *reinterpret_cast<const Vec<float, V>*>(part(w, row).sums + column);
      total += weight * part(w, row).total;
      UNROLL for (int i = 0; i < V; ++i) sums[i] += weight * more[i];
    }
    const float scale = P::kZerosEmptyRows && total == 0 ? 0 : __fdividef(1, total);
    UNROLL for (float& sum : sums) sum *= scale;
    if (a.first_query + row < a.queries && column < decltype(p.y)::kColumns)
      p.y.store(a.head * a.queries + a.first_query + row, column, Vec<ElementOf<decltype(p.y)>, V>::of(sums));
  }
}

}  // namespace burnish::kernel
