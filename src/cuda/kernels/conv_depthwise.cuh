// A depthwise convolution, whose threads read their tiles straight from memory.
#pragma once

#include "depthwise_tile.cuh"

namespace burnish::kernel {

template <class P>
INLINE void conv_depthwise(const P& p) {
  using H = typename P::Main::H;
  using W = typename P::Main::W;
  constexpr int V = P::kVector, kVectors = ceil_div(P::kFilters, V);
  const int across = ceil_div(W::kOut, P::kTileWidth), down = ceil_div(H::kOut, P::kTileHeight);
  const Unsigned index = thread_index() / kVectors;
  const int left = index % across * P::kTileWidth, top = index / across % down * P::kTileHeight;
  const Index image = index / (across * down);
  if (image >= p.images) return;

  DepthwiseTile<P> tile(p, thread_index() % kVectors * V);
  const Position origin = P::Main::input(image, 0, H::origin(top), W::origin(left));
  pin(origin.row ^ origin.h ^ origin.w);
  await_inputs();
  tile.run(image, top, left, [&](int h, int w) {
    const bool real = H::within(origin.h + h) && W::within(origin.w + w);
    return real ? p.x.template load<V>(origin.row + h * W::kIn + w, tile.column)
                : Vec<typename decltype(p.x)::Element, V>{};
  });
}

}  // namespace burnish::kernel
