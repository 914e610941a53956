// Two pointwise convolutions as conv_resident.cuh does each, with no wait between them. A cluster takes a tile of
// pixels through both. Each block makes its share of the first one's filters, which is then its share of the second
// one's sum.
#pragma once

#include "conv_resident.cuh"

namespace burnish::kernel {

/// The first convolution, whose results go where the second would have loaded them to.
template <class P>
struct Handing : decltype(P::first) {
  using First = decltype(P::first);
  using Into = typename decltype(P::second)::Main;

  struct Results {
    decltype(First::y) kept;

    template <class T, int V>
    INLINE void store(Index row, int column, const Vec<T, V>& value) const {
      const int pixel = row - Index(blockIdx.z) * First::kTileImages;
      *reinterpret_cast<Vec<T, V>*>(shared + Into::kSharedOffset + pixel * Into::kPitch +
                                    unsigned(column) % Place<First>::kBlockFilters * sizeof(T)) = value;
      if constexpr (P::kKeepsFirst) kept.store(row, column, value);
    }
  } y;
};

template <class P>
INLINE void conv_resident_pair(const P& p) {
  using Second = decltype(P::second);
  using O = Outputs<Second>;
  const Place<Second> place;
  if constexpr (Second::kCluster > 1) {
    if (threadIdx.x == 0) {
      O::delivered().init(1);
      O::delivered().arrive_expecting(O::kParts * O::kOwnPixels * O::kFilters * 4);
      publish_barriers();
    }
    __syncwarp();
    cluster_arrive();
  }
  Factor<Second, typename Second::Main, decltype(Second::x)> factor(p.second, place, p.second.x, p.second.w.data);
  O outputs(p.second, place);
  if constexpr (Second::kCluster > 1) cluster_wait();

  conv_resident(Handing<P>{p.first, {p.first.y}});
  outputs.fetch(p.second);
  __syncthreads();
  Products<Second> products = {};
  factor.multiply(products);
  UNROLL for (int i = 0; i < (kSets<Second> - 1) * Second::kPixelTiles * Second::kFilterTiles * 4;
              ++i)(&products[0][0][0][0])[i] += (&products[kSets<Second> - 1][0][0][0])[i];
  outputs.finish(p.second, place, products[0]);
}

}  // namespace burnish::kernel
