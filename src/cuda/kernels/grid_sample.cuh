// Samples images at the coordinates in each row of `grid`.
#pragma once

#include "ir/sampling.h"
#include "pixels.cuh"

namespace burnish::kernel {

template <class P>
INLINE void grid_sample(const P& p) {
  using T = typename P::Real;
  constexpr int kAxes = P::kAxes;
  const Channels at = own_channels<P>();
  if (at.row >= p.rows) return;
  const int extents[] = {int(P::kDepth), int(P::kHeight), int(P::kWidth)};
  const int* sizes = extents + 3 - kAxes;
  await_inputs();
  sampling::Taps<T, P::kTaps> taps[kAxes];
  UNROLL for (int axis = 0; axis < kAxes; ++axis) {
    taps[axis] = sampling::grid_taps<P::kTaps>(T(p.grid.get(at.row, kAxes - 1 - axis)), sizes[axis],
                                               sampling::Border(P::kBorder), P::kAlignCorners);
  }
  T sums[P::kVector] = {};
  sampling::visit_taps<kAxes>(taps, sizes, Index(at.row / P::kPixels), T(1),
                              [&](Index row, T weight) { add_pixel(p, sums, row, at.column, weight); });
  store_channels(p, at, sums);
}

}  // namespace burnish::kernel
