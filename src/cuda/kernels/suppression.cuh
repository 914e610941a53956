// Non-maximum suppression of one list, by a block.
#pragma once

#include "ir/scalar.h"
#include "ranking.cuh"

namespace burnish::kernel {

template <class T>
struct Box {
  T corners[4];
  int label;
};

template <class P, class T>
INLINE bool hides(const Box<T>& better, const Box<T>& box) {
  return better.label == box.label &&
         scalar::box_overlap(better.corners, box.corners, T(P::kOffset)) > T(P::kThreshold);
}

/// Of a warp's standing boxes, those that no kept one of its `hiders` hides. Hiders are earlier lanes, so each round
/// settles at least one more lane, and only the answer repeats itself.
INLINE unsigned settle(bool is_standing, unsigned hiders) {
  unsigned kept = 0, before;
  do {
    before = kept;
    kept = __ballot_sync(~0u, is_standing && (hiders & before) == 0);
  } while (kept != before);
  return kept;
}

/// Of `count` places, best first, lists in `kept` the first `most` that stay, and gives their number after a barrier.
///
/// A batch is a box for each thread. It first meets the boxes that earlier batches kept. Then its warps take turns: one
/// settles its own 32, and the later ones meet those that it kept.
template <class P, class IsEligible, class BoxAt>
INLINE Index keep_best(Index count, Index most, int* kept, const IsEligible& is_eligible, const BoxAt& box_at) {
  using B = decltype(box_at(0));
  __shared__ B boxes[P::kThreads];
  __shared__ unsigned kept_lanes[P::kThreads / 32];
  const int thread = threadIdx.x, lane = thread % 32, warp = thread / 32;
  Index found = 0;  // the same in every thread
  for (Index first = 0; first < count && found < most; first += P::kThreads) {
    const Index place = first + thread;
    bool is_standing = place < count && is_eligible(place);
    const B own = box_at(lesser(place, count - 1));
    for (Index start = 0; start < found; start += P::kThreads) {
      const int earlier = lesser(P::kThreads, found - start);
      if (thread < earlier) boxes[thread] = box_at(kept[start + thread]);
      __syncthreads();
      for (int i = 0; i < earlier && is_standing; ++i) is_standing = !hides<P>(boxes[i], own);
      __syncthreads();
    }
    boxes[thread] = own;
    __syncthreads();
    unsigned hiders = 0;
    for (int i = 0; i < lane && is_standing; ++i) hiders |= unsigned(hides<P>(boxes[warp * 32 + i], own)) << i;
    for (int turn = 0; turn < P::kThreads / 32 && first + turn * 32 < count && found < most; ++turn) {
      if (warp == turn) {
        const unsigned lanes = settle(is_standing, hiders);
        const Index slot = found + __popc(lanes & ((1u << lane) - 1));
        if ((lanes >> lane & 1) && slot < most) kept[slot] = place;
        if (lane == 0) kept_lanes[turn] = lanes;
      }
      __syncthreads();
      found += __popc(kept_lanes[turn]);
      if (warp <= turn) continue;
      for (unsigned lanes = kept_lanes[turn]; lanes != 0 && is_standing; lanes &= lanes - 1)
        is_standing = !hides<P>(boxes[turn * 32 + __ffs(lanes) - 1], own);
    }
    __syncthreads();  // before the next batch overwrites the boxes
  }
  return lesser(found, most);
}

}  // namespace burnish::kernel
