// Resizing. The window's sizes are the taps along each axis. `indices` and `weights` list those of every depth, then of
// every height, and then of every width.
#pragma once

#include "pixels.cuh"
#include "window.cuh"

namespace burnish::kernel {

template <class P>
INLINE void resize(const P& p) {
  using Window = typename P::Main;
  using D = typename Window::D;
  using H = typename Window::H;
  using W = typename Window::W;
  constexpr int V = P::kVector;
  const Channels at = own_channels<P>();
  if (at.row >= p.rows) return;
  const Position out = Window::output(at.row);
  const Index heights = Index(D::kOut) * D::kSize, widths = heights + Index(H::kOut) * H::kSize;
  const Index d = Index(out.d) * D::kSize, h = heights + Index(out.h) * H::kSize, w = widths + Index(out.w) * W::kSize;
  const auto source = [&](int a, int b, int c) {
    return Window::input(out.row, D::kIn == 1 ? 0 : p.indices.get(0, d + a), p.indices.get(0, h + b),
                         p.indices.get(0, w + c))
        .row;
  };
  if constexpr (Window::kTaps == 1) {
    const Index row = source(0, 0, 0);
    await_inputs();
    const auto pixel = p.x.template load<V>(row, at.column);
    Wide<typename decltype(p.x)::Element> values[V];
    UNROLL for (int i = 0; i < V; ++i) values[i] = pixel[i];
    store_channels(p, at, values);
  } else {
    using T = typename decltype(p.weights)::Element;
    T sums[V] = {};
    await_inputs();
#pragma unroll 4
    for (int tap = 0; tap < Window::kTaps; ++tap) {
      const int a = tap / (H::kSize * W::kSize), b = tap / W::kSize % H::kSize, c = tap % W::kSize;
      const T weight =
          (D::kSize == 1 ? 1 : p.weights.get(0, d + a)) * p.weights.get(0, h + b) * p.weights.get(0, w + c);
      add_pixel(p, sums, source(a, b, c), at.column, weight);
    }
    store_channels(p, at, sums);
  }
}

}  // namespace burnish::kernel
