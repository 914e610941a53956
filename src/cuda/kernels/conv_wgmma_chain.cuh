// A product and the pointwise one that reads it, as at the join of two bottlenecks or in a narrow MLP. The wide tensor
// between them is never read back, and is not even written unless something else needs it.
//
// A block keeps a tile of 128 rows of the input in shared memory, and makes the wide tensor in chunks of 128 bytes a
// row. A finished chunk lies in a warp's registers just as an A operand does, and goes straight into the second sum.
// Warps 0 to 2 feed the inputs and the two sets of weights. Warpgroups 1 and 2 each take 64 rows, and one's epilogue
// hides behind the other's multiplications.
#pragma once

#include "wgmma_box.cuh"
#include "window.cuh"

namespace burnish::kernel {

/// Buffers that are filled and read in turn. Its functions take the number of the turn.
template <int Count, int Bytes, int Offset>
struct Turns {
  static constexpr int kEnd = Offset + Count * Bytes;
  static_assert(Bytes % 1024 == 0);
  /// The copy engine completes `full`, which the multiplying warps wait on. They arrive on `empty`, for the feeder.
  Barrier full[Count], empty[Count];

  static INLINE char* buffer(unsigned turn) { return shared + Offset + turn % Count * Bytes; }
  INLINE void init() {
    for (int i = 0; i < Count; ++i) full[i].init(1), empty[i].init(8);
  }
  INLINE Barrier& claim(unsigned turn) {
    empty[turn % Count].wait(turn / Count % 2 ^ 1);
    full[turn % Count].arrive_expecting(Bytes);
    return full[turn % Count];
  }
  INLINE void await(unsigned turn) { full[turn % Count].wait(turn / Count % 2); }
  INLINE void release(unsigned turn) {
    if (threadIdx.x % 32 == 0) empty[turn % Count].arrive();
  }
};

template <class P>
struct Chain {
  using Sum = If<kByte<typename P::Factor>, int, float>;
  static constexpr int kElement = sizeof(typename P::Factor), V = 4 / kElement, kChunk = P::kTileFilters;
  static constexpr int kChunks = ceil_div(P::kFilters, kChunk), kStageChannels = P::kRowBytes / kElement;
  static constexpr int kMainStages = ceil_div(P::kChannels, kStageChannels);
  using Inputs = Turns<P::kInputTurns, P::kTileStages * 128 * P::kRowBytes, 0>;
  using FirstWeights = Turns<P::kWeightTurns, P::kTileStages * kChunk * P::kRowBytes, Inputs::kEnd>;
  using SecondWeights = Turns<P::kWeightTurns, P::kSecondTile * 128, FirstWeights::kEnd>;

  /// Residuals arrive in a warp's own ring of boxes, and results leave from it. A tile's items are the chunks, if they
  /// need a box, and then the boxes of the second result.
  using FirstBox = Box<V, 128>;
  using SecondBox = Box<V, P::kBoxColumns * kElement>;
  static constexpr int kFirstItems = P::kStoresFirst || P::kFirstResidual ? kChunks : 0;
  static constexpr int kItems = kFirstItems + ceil_div(P::kSecondTile, P::kBoxColumns);

  struct Barriers {
    Inputs inputs;
    FirstWeights first;
    SecondWeights second;
    /// A warp's box is free, and holds its residual if it has one. Only that warp arrives and waits.
    Barrier boxes[8][P::kBoxes];
  };
  static_assert(SecondWeights::kEnd + 8 * P::kBoxes * FirstBox::kBytes + sizeof(Barriers) <= P::kSharedBytes);

  const P& p;
  Barriers& barriers = *reinterpret_cast<Barriers*>(shared + P::kSharedBytes - sizeof(Barriers));
  const int all_tiles = ceil_div(int(p.rows), 128), tiles = ceil_div(all_tiles - int(blockIdx.x), int(gridDim.x));
  const int lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0) - 4;

  INLINE int first_row(int tile) const { return in_order(blockIdx.x + tile * gridDim.x, all_tiles) * 128; }

  INLINE void init() const {
    if (shared_address(shared) % 1024 != 0) __trap();
    barriers.inputs.init(), barriers.first.init(), barriers.second.init();
    for (int i = 0; i < 8 * P::kBoxes; ++i) barriers.boxes[i / P::kBoxes][i % P::kBoxes].init(1);
    publish_barriers();
  }

  INLINE void feed_inputs() const {
    await_inputs();
    for (int tile = 0; tile < tiles; ++tile) {
      Barrier& full = barriers.inputs.claim(tile);
      const int row = first_row(tile);
      UNROLL for (int stage = 0; stage < P::kTileStages; ++stage) {
        char* const to = Inputs::buffer(tile) + stage * 128 * P::kRowBytes;
        const int joined = (stage - kMainStages) * kStageChannels;
        if (stage < kMainStages) {
          p.x_map.load(to, full, stage * kStageChannels, row);
        } else if constexpr (P::kJoined) {
          using W = typename P::Main2;
          const Position out = W::output(row);
          if constexpr (P::kPointwise2)
            p.x2_map.load(to, full, joined, row);
          else
            p.x2_map.load_tap(to, full, joined, W::W::origin(out.w), W::H::origin(out.h), out.row, 0, 0);
        }
      }
    }
  }

  INLINE void feed_first_weights() const {
    for (unsigned turn = 0; turn < tiles * kChunks; ++turn) {
      Barrier& full = barriers.first.claim(turn);
      UNROLL for (int stage = 0; stage < P::kTileStages; ++stage) {
        char* const to = FirstWeights::buffer(turn) + stage * kChunk * P::kRowBytes;
        if (stage < kMainStages)
          p.w_map.load(to, full, stage * kStageChannels, turn % kChunks * kChunk);
        else if constexpr (P::kJoined)
          p.w2_map.load(to, full, (stage - kMainStages) * kStageChannels, turn % kChunks * kChunk);
      }
    }
  }

  INLINE void feed_second_weights() const {
    for (unsigned turn = 0; turn < tiles * kChunks; ++turn)
      p.second_w_map.load(SecondWeights::buffer(turn), barriers.second.claim(turn), turn % kChunks * kChunk, 0);
  }

  INLINE char* box(unsigned item) const {
    return shared + SecondWeights::kEnd + (warp * P::kBoxes + item % P::kBoxes) * FirstBox::kBytes;
  }

  /// By lane 0, once the item's box is free.
  INLINE void request(unsigned item) const {
    const int tile = item / kItems, index = item % kItems;
    if (tile >= tiles) return;
    Barrier& ready = barriers.boxes[warp][item % P::kBoxes];
    const bool is_first = index < kFirstItems;
    ready.arrive_expecting(is_first ? P::kFirstResidual * FirstBox::kBytes : P::kStagesResidual * SecondBox::kBytes);
    const int row = first_row(tile) + warp * 16;
    if constexpr (P::kFirstResidual)
      if (is_first) p.first_residual_map.load(box(item), ready, index * kChunk, row);
    if constexpr (P::kStagesResidual)
      if (!is_first) p.residual_map.load(box(item), ready, (index - kFirstItems) * P::kBoxColumns, row);
  }

  INLINE void await_box(unsigned item) const { barriers.boxes[warp][item % P::kBoxes].wait(item / P::kBoxes % 2); }

  /// Has lane 0 `store` the item, and then use the box of the one before for a later one.
  template <class Store>
  INLINE void send_box(unsigned& item, const Store& store) const {
    publish_shared();
    __syncwarp();
    if (lane == 0) {
      store();
      commit_stores();
      asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
      request(item + P::kBoxes - 1);
    }
    __syncwarp();
    ++item;
  }

  INLINE void multiply_first(Sum (&sums)[kChunk / 2], int tile, unsigned turn) const {
    barriers.first.await(turn);
    const auto a = describe_tile<P::kRowBytes>(Inputs::buffer(tile) + warp / 4 * 64 * P::kRowBytes);
    const auto b = describe_tile<P::kRowBytes>(FirstWeights::buffer(turn));
    begin_wgmma();
    UNROLL for (int i = 0; i < P::kTileStages * P::kStageSteps; ++i) {
      const int stage = i / P::kStageSteps, k = i % P::kStageSteps;
      P::wgmma(sums, a + stage * 8 * P::kRowBytes + 2 * k, b + stage * kChunk * P::kRowBytes / 16 + 2 * k, i > 0);
    }
    commit_wgmma();
    await_wgmma<0>();  // and so has the second product of the chunk before
    fence_registers(sums);
    barriers.first.release(turn);
  }

  template <int Across = 0, class Row>
  INLINE void finish_second(const Sum* sums, unsigned& item, int first, const Row& row) const {
    constexpr int kColumn = Across * P::kBoxColumns;
    await_box(item);
    char* const to = box(item);
    SecondBox::template finish<least(P::kBoxColumns, P::kSecondTile - kColumn), P::kSecondFilters, P::kStagesResidual>(
        p, sums + kColumn / 2, to, kColumn, row, [&](int group, const auto& results) {
          store_matrices(SecondBox::matrices(to, group), SecondBox::as_piece(results));
        });
    send_box(item, [&] { p.y_map.store(to, kColumn, first); });
    if constexpr (kColumn + P::kBoxColumns < P::kSecondTile) finish_second<Across + 1>(sums, item, first, row);
  }

  INLINE void multiply() const {
    await_inputs();
    if (lane == 0)
      for (int item = 0; item < P::kBoxes - 1; ++item) request(item);
    __syncwarp();
    unsigned item = 0, turn = 0;
    for (int tile = 0; tile < tiles; ++tile) {
      const int first = first_row(tile) + warp * 16;
      auto row = [&](int line) { return min(first + line, int(p.rows) - 1); };
      Sum totals[P::kSecondTile / 2];
      barriers.inputs.await(tile);
      _Pragma("unroll 1") for (int chunk = 0; chunk < kChunks; ++chunk, ++turn) {
        Sum sums[kChunk / 2];
        multiply_first(sums, tile, turn);
        if (chunk > 0) barriers.second.release(turn - 1);
        if (chunk == kChunks - 1) barriers.inputs.release(tile);

        if constexpr (kFirstItems > 0) await_box(item);
        char* const to = box(item);
        Piece made[4];
        FirstBox::template finish<kChunk, P::kFilters % kChunk ? P::kFilters : 0, P::kFirstResidual>(
            p.first, sums, to, chunk * kChunk, row, [&](int group, const auto& results) {
              const Piece piece = FirstBox::as_piece(results);
              if constexpr (P::kStoresFirst) store_matrices(FirstBox::matrices(to, group), piece);
              made[group] = as_factor<typename P::Factor>(piece);
            });

        barriers.second.await(turn);
        const auto b = describe_tile(SecondWeights::buffer(turn));
        begin_wgmma();
        UNROLL for (int k = 0; k < 4; ++k) P::second_wgmma(totals, made[k], b + 2 * k, chunk > 0 || k > 0);
        commit_wgmma();
        if constexpr (kFirstItems > 0)
          send_box(item, [&] {
            if constexpr (P::kStoresFirst) p.first_y_map.store(to, chunk * kChunk, first);
          });
      }
      await_wgmma<0>();
      fence_registers(totals);
      barriers.second.release(turn - 1);
      finish_second(totals, item, first, row);
    }
    await_stores();
  }
};

template <class P>
INLINE void conv_wgmma_chain(const P& p) {
  const Chain<P> chain{p};
  if (threadIdx.x == 0) chain.init();
  __syncthreads();
  if (threadIdx.x < 128) {
    shrink_registers<40>();
    if (threadIdx.x == 0) chain.feed_inputs();
    if (threadIdx.x == 32) chain.feed_first_weights();
    if (threadIdx.x == 64) chain.feed_second_weights();
  } else {
    grow_registers<232>();
    chain.multiply();
  }
}

}  // namespace burnish::kernel
