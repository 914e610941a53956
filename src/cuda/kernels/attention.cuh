// Attention in one pass over the keys, which never stores the scores. A block takes some queries of one head, and its
// warps 16 x kQueryTiles each in each of kRounds rounds; there are several only if all keys stay in shared memory. Keys
// and values pass through shared memory in tiles, and each tile rescales the running sums to the largest score so far.
// It multiplies with mma.sync or, for heads of up to 64, with wgmma.
#pragma once

#include "hopper.cuh"
#include "matrix.cuh"

namespace burnish::kernel {

/// Rows of a matrix in shared memory, filled out with zeros to whole multiplications. wgmma wants them swizzled.
template <class M, int Rows, int Threads, bool Swizzled>
struct RowTile {
  static constexpr int kPieces = Swizzled ? 8 : ceil_div(M::kColumns, 16) * 2;
  static constexpr int kPitch = Swizzled ? 128 : kPieces * 16 + 16, kBytes = Rows * kPitch;

  static INLINE int offset(int row, int piece) { return row * kPitch + (Swizzled ? piece ^ row % 8 : piece) * 16; }

  /// Rows `first` on of the `length` that start at `start`, and lie `pitch` elements apart.
  static INLINE void load(char* to, const M& matrix, Index start, Index pitch, int first, int length) {
    const Index origin = M::offset(start, 0) + first * pitch;
    UNROLL for (int pass = 0; pass < ceil_div(Rows * kPieces, Threads); ++pass) {
      const unsigned i = pass * Threads + threadIdx.x;
      const int row = i / kPieces, column = i % kPieces * 8;
      if (Rows * kPieces % Threads != 0 && row >= Rows) break;
      const bool real = row < length - first && column < M::kColumns;
      copy_piece(to + offset(row, column / 8), matrix.at(real ? origin + row * pitch + column : 0),
                 real ? real_bytes<M>(column) : 0);
    }
  }
};

template <class P>
struct Attention {
  static constexpr int kRoundQueries = P::kThreads / 2 * P::kQueryTiles, kBlockQueries = P::kRounds * kRoundQueries;
  /// Where the length is an argument, there may be any number of tiles, and the last may hold just one key.
  static constexpr int kKeys = constant_or(P::kKeys, P::kStages* P::kTileKeys + 1),
                       kKeyTiles = ceil_div(kKeys, P::kTileKeys);
  using Factor = ElementOf<decltype(P::q)>;
  using Q = RowTile<decltype(P::q), kBlockQueries, P::kThreads, P::kWgmma>;
  using K = RowTile<decltype(P::k), P::kTileKeys, P::kThreads, P::kWgmma>;
  using V = RowTile<decltype(P::v), P::kTileKeys, P::kThreads, P::kWgmma>;
  /// The queries' room takes the results in the end, on their way to whole-vector stores.
  using Y = RowTile<decltype(P::y), kBlockQueries, P::kThreads, P::kWgmma>;
  static constexpr int kQueryPitch = most(Q::kPitch, Y::kPitch), kStageBytes = K::kBytes + V::kBytes;
  static_assert(P::kSharedOffset + kBlockQueries * kQueryPitch + P::kStages * kStageBytes <= P::kSharedBytes);
  /// A lane has two rows of each query tile, and two neighbouring columns of each 8.
  static constexpr int kRows = 2 * P::kQueryTiles, kScoreTiles = P::kTileKeys / 8;
  using Scores = float[P::kQueryTiles][kScoreTiles][4];
  static constexpr float kLog2E = 1.4426950408889634f;
  static constexpr bool kScalesLate = !P::kMasked && P::kScale > 0;

  const P& p;
  const Index head;
  const int first_query;
  int warp_query;
  const int lane = threadIdx.x % 32, queries = P::kQueries, keys = P::kKeys, key_tiles = ceil_div(keys, P::kTileKeys);
  /// The even columns of `totals` are the sum of a row's weights.
  float largest[kRows], totals[P::kQueryTiles][4], sums[P::kQueryTiles][V::kPieces][4];

  INLINE int query(int row) const { return first_query + warp_query + row * 8 + lane / 4; }
  static INLINE char* room() { return shared + P::kSharedOffset; }
  static INLINE char* stage(int tile) { return room() + kBlockQueries * kQueryPitch + tile % P::kStages * kStageBytes; }

  INLINE void load_keys(int tile) const {
    if (const int first = tile * P::kTileKeys; tile < key_tiles) {
      K::load(stage(tile), p.k, head * keys, P::kKeyStride, first, keys);
      V::load(stage(tile) + K::kBytes, p.v, head * keys, P::kValueStride, first, keys);
    }
    commit_copies();
  }

  INLINE void multiply_keys(Scores& scores, int tile) const {
    if constexpr (P::kWgmma) {
      const unsigned long long q = describe_tile(room() + warp_query / 64 * 64 * 128), k = describe_tile(stage(tile));
      begin_wgmma();
      UNROLL for (int step = 0; step < ceil_div(decltype(P::q)::kColumns, 16); ++step)
          P::score(scores[0][0], q + 2 * step, k + 2 * step, step > 0);
      commit_wgmma();
      await_wgmma<0>();
      return fence_registers(scores);
    }
    UNROLL for (int step = 0; step < Q::kPieces; step += 2) {
      Piece q[P::kQueryTiles];
      UNROLL for (int m = 0; m < P::kQueryTiles; ++m) q[m] =
          load_matrices(room() + (warp_query + m * 16 + lane % 16) * Q::kPitch + (step + lane / 16) * 16);
      UNROLL for (int n = 0; n < kScoreTiles; n += 2) {
        const Piece k =
            load_matrices(stage(tile) + (n * 8 + lane / 16 * 8 + lane % 8) * K::kPitch + (step + lane / 8 % 2) * 16);
        UNROLL for (int i = 0; i < 2 * P::kQueryTiles; ++i)
            mma<Factor>(scores[i / 2][n + i % 2], q[i / 2], k.words[i % 2 * 2], k.words[i % 2 * 2 + 1]);
      }
    }
  }

  /// Scores stay in natural units, where a huge negative mask does not overflow. Without a mask, a positive scale
  /// waits for `weight`, which multiplies anyway.
  INLINE void scale_and_mask(Scores& scores, int tile) const {
    UNROLL for (int i = 0; i < kRows * kScoreTiles; ++i) {
      const int row = i % kRows, n = i / kRows, key = tile * P::kTileKeys + n * 8 + lane % 4 * 2;
      float* pair = scores[row / 2][n] + row % 2 * 2;
      // Only these columns of a tile can lie past the last key.
      const bool may_overhang = n * 8 + 8 > kKeys - (kKeyTiles - 1) * P::kTileKeys;
      if constexpr (P::kMasked) {
        const auto mask = p.mask.template load<2>(head * queries + min(query(row), queries - 1),
                                                  may_overhang && key >= keys ? 0 : key);
        UNROLL for (int j = 0; j < 2; ++j) pair[j] = pair[j] * P::kScale + mask[j];
      } else if constexpr (!kScalesLate) {
        UNROLL for (int j = 0; j < 2; ++j) pair[j] *= P::kScale;
      }
      UNROLL for (int j = 0; j < 2; ++j) if (may_overhang && key + j >= keys) pair[j] = -infinity<float>();
    }
  }

  static INLINE float weight(float score, float reference) {
    constexpr float kBits = P::kScale * kLog2E;
    float result = kScalesLate ? score * kBits - reference * kBits : (score - reference) * kLog2E;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(result));
    return result;
  }

  INLINE void exponentiate(Scores& scores) {
    UNROLL for (int row = 0; row < kRows; ++row) {
      auto at = [&](int i) -> float& { return scores[row / 2][i / 2][row % 2 * 2 + i % 2]; };
      float top = largest[row];
      UNROLL for (int i = 0; i < 2 * kScoreTiles; ++i) top = fmaxf(top, at(i));
      UNROLL for (int distance = 1; distance < 4; distance *= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
      const float reference = top == -infinity<float>() ? 0 : top;
      if constexpr (kKeyTiles > 1) {
        const float rescale = weight(largest[row], reference);
        totals[row / 2][row % 2 * 2] *= rescale;
        UNROLL for (int i = 0; i < 2 * V::kPieces; ++i) sums[row / 2][i / 2][row % 2 * 2 + i % 2] *= rescale;
      }
      largest[row] = top;
      UNROLL for (int i = 0; i < 2 * kScoreTiles; ++i) at(i) = weight(at(i), reference);
    }
  }

  INLINE void accumulate(const Scores& weights, int tile) {
    // Two tiles of sums lie in a warp's registers just as one A fragment does.
    Piece fragments[kScoreTiles / 2][P::kQueryTiles];
    UNROLL for (int i = 0; i < 2 * kScoreTiles * P::kQueryTiles; ++i) {
      const int m = i / (2 * kScoreTiles), n = i / 2 % kScoreTiles;
      fragments[n / 2][m].words[i % 4] = Factor::pack(weights[m][n][i % 2 * 2], weights[m][n][i % 2 * 2 + 1]);
    }
    if constexpr (P::kIsEpilogue) {  // then the tensor cores have a queue
      UNROLL for (int row = 0; row < kRows; ++row) {
        float parts[2] = {};
        UNROLL for (int i = 0; i < 2 * kScoreTiles; ++i) parts[i % 2] += weights[row / 2][i / 2][row % 2 * 2 + i % 2];
        float total = parts[0] + parts[1];
        UNROLL for (int distance = 1; distance < 4; distance *= 2) total += __shfl_xor_sync(~0u, total, distance);
        totals[row / 2][row % 2 * 2] += total;
      }
    } else {
      const unsigned ones = Factor::pack(1, 1);
      UNROLL for (int i = 0; i < kScoreTiles / 2 * P::kQueryTiles; ++i)
          mma<Factor>(totals[i % P::kQueryTiles], fragments[i / P::kQueryTiles][i % P::kQueryTiles], ones, ones);
    }
    if constexpr (P::kWgmma) {
      const unsigned long long v = describe_tile(stage(tile) + K::kBytes);
      fence_registers(sums);
      begin_wgmma();
      UNROLL for (int step = 0; step < kScoreTiles / 2; ++step)
          P::weigh(sums[0][0], fragments[step][0], v + step * 128, 1);
      commit_wgmma();
      await_wgmma<0>();
      return fence_registers(sums);
    }
    UNROLL for (int step = 0; step < kScoreTiles; step += 2) {
      const auto& a = fragments[step / 2];
      UNROLL for (int n = 0; n < V::kPieces; n += 2) {
        const Piece v =
            load_matrices<true>(stage(tile) + K::kBytes + (step * 8 + lane % 16) * V::kPitch + (n + lane / 16) * 16);
        UNROLL for (int i = 0; i < 2 * P::kQueryTiles; ++i)
            mma<Factor>(sums[i / 2][n + i % 2], a[i / 2], v.words[i % 2 * 2], v.words[i % 2 * 2 + 1]);
      }
    }
  }

  INLINE void finish() {
    using Element = typename decltype(P::y)::Element;
    constexpr int kColumns = decltype(P::y)::kColumns;
    constexpr bool kStaged = kSame<Element, Factor>;
    if constexpr (kStaged && Q::kPitch != Y::kPitch)
      __syncthreads();  // then a warp's results overwrite others' queries
    UNROLL for (int row = 0; row < kRows; ++row) {
      const float total = totals[row / 2][row % 2 * 2];
      const float scale = P::kZerosEmptyRows && total == 0 ? 0 : __fdividef(1, total);
      UNROLL for (int n = 0; n < V::kPieces; ++n) {
        const auto pair =
            Vec<Element, 2>::of({sums[row / 2][n][row % 2 * 2] * scale, sums[row / 2][n][row % 2 * 2 + 1] * scale});
        if constexpr (kStaged)
          *reinterpret_cast<Vec<Factor, 2>*>(room() + Y::offset(query(row) - first_query, n) + lane % 4 * 4) = pair;
        else if (const int column = n * 8 + lane % 4 * 2; query(row) < queries && column < kColumns)
          p.y.store(head * queries + query(row), column, pair);
      }
    }
    if constexpr (kStaged) {
      __syncwarp();
      UNROLL for (int pass = 0; pass < P::kQueryTiles * Y::kPieces / 2; ++pass) {
        const int row = warp_query + (pass * 32 + lane) / Y::kPieces, piece = (pass * 32 + lane) % Y::kPieces;
        if (first_query + row < queries && piece * 8 < kColumns)
          p.y.store(head * queries + first_query + row, piece * 8,
                    *reinterpret_cast<const Vec<Factor, 8>*>(room() + Y::offset(row, piece)));
      }
    }
  }

  /// With a stage for every tile, all are asked for at once.
  static constexpr int kAhead = P::kStages == kKeyTiles ? P::kStages : P::kStages - 1;
  static_assert(P::kRounds == 1 || (kAhead == kKeyTiles && Q::kPitch == Y::kPitch));

  INLINE void start() {
    UNROLL for (float& value : largest) value = -infinity<float>();
    UNROLL for (int i = 0; i < 4 * P::kQueryTiles; ++i) {
      totals[i / 4][i % 4] = 0;
      UNROLL for (auto& sum : sums[i / 4]) sum[i % 4] = 0;
    }
  }

  /// To a tile of keys that is in shared memory.
  INLINE void attend(int tile) {
    if (first_query + (P::kWgmma ? warp_query / 64 * 64 : warp_query) >= queries) return;
    Scores scores = {};
    multiply_keys(scores, tile);
    if (first_query + warp_query < queries) {  // a warp with no queries still has to join in each wgmma
      scale_and_mask(scores, tile);
      exponentiate(scores);
    }
    accumulate(scores, tile);
  }

  INLINE void run_round(bool is_first) {
    start();
    _Pragma("unroll 1") for (int tile = 0; tile < key_tiles; ++tile) {
      if (is_first) {
        await_copies<kAhead - 1>();
        if constexpr (P::kWgmma) publish_shared();
        __syncthreads();  // this tile has arrived for everyone, and the last one is free
        load_keys(kAhead == kKeyTiles ? kKeyTiles : tile + kAhead);
      }
      attend(tile);
    }
    finish();
  }

  INLINE void run() {
    await_inputs();
    Q::load(room(), p.q, head * queries, P::kQueryStride, first_query, queries);
    UNROLL for (int tile = 0; tile < kAhead; ++tile) load_keys(tile);
    _Pragma("unroll 1") for (int round = 0; round < P::kRounds; ++round, warp_query += kRoundQueries)
        run_round(round == 0);
  }
};

template <class P>
INLINE void attention(const P& p) {
  using A = Attention<P>;
  const int query_blocks = ceil_div(int(P::kQueries), A::kBlockQueries);
  A{p, Index(own_block() / query_blocks), int(own_block() % query_blocks * A::kBlockQueries),
    int(__shfl_sync(~0u, threadIdx.x / 32, 0) * 16 * P::kQueryTiles)}
      .run();
}

}  // namespace burnish::kernel
