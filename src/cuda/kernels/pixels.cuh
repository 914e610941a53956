// For kernels in which a thread makes a few channels of one pixel from a weighted sum of other pixels.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

struct Channels {
  Index row, column;
};

/// This thread's part of `y`. With kRowRun > 1, neighbouring threads take neighbouring pixels, which suits planes.
template <class P>
INLINE Channels own_channels() {
  const Index vectors = ceil_div(decltype(P::y)::kColumns, P::kVector);
  const Unsigned run = thread_index() / P::kRowRun;
  return {Index(run / vectors * P::kRowRun + thread_index() % P::kRowRun), Index(run % vectors * P::kVector)};
}

template <class P, class T, int V>
INLINE void add_pixel(const P& p, T (&sums)[V], Index row, Index column, T weight) {
  const auto pixel = p.x.template load<V>(row, column);
  UNROLL for (int i = 0; i < V; ++i) sums[i] += weight * pixel[i];
}

template <class P, class T, int V>
INLINE void store_channels(const P& p, const Channels& at, const T (&values)[V]) {
  p.y.store(at.row, at.column, Vec<typename decltype(p.y)::Element, V>::of(values));
}

}  // namespace burnish::kernel
