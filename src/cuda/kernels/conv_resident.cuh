// A convolution for small problems, where latency is all that counts.
//
// A block makes a tile of pixels for a few filters. It loads its weights into registers and works out every address
// while the layer before it is still running, so that afterwards it only loads, multiplies and stores. Filters are on
// the MMA's M side and pixels on its N side. The warps split filters, pixels and the sum; the blocks of a cluster split
// the sum further, by channel.
#pragma once

#include "hopper.cuh"
#include "window.cuh"

namespace burnish::kernel {

/// One input's part of the sum. A block covers `Pieces` pieces of channels at each tap. In a step a warp takes four
/// pieces, one for each `lane % 4`, and does `Steps` of them in a round. A staged pixel takes `Pitch` bytes.
template <class Window_, int Pieces, int Steps, int Pitch, int SharedOffset>
struct Share {
  using Window = Window_;
  static constexpr int kPieces = Pieces, kSteps = Steps, kPitch = Pitch, kSharedOffset = SharedOffset;
};

/// A thread's place in the grid.
template <class P>
struct Place {
  static constexpr int kTilePixels = P::kTileImages * P::kTileHeight * P::kTileWidth;
  static constexpr int kBlockFilters = P::kFilterWarps * P::kFilterTiles * 16;
  using Window = typename P::Main::Window;

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int sum_warp = warp % P::kSumWarps, filter_warp = warp / P::kSumWarps % P::kFilterWarps;
  const int first_pixel = warp / (P::kSumWarps * P::kFilterWarps) * P::kPixelTiles * 8;
  const int rank = blockIdx.x % P::kCluster, filter_block = blockIdx.x / P::kCluster;
  const int tiles_across = ceil_div(Window::W::kOut, P::kTileWidth);
  const int top = blockIdx.y / tiles_across * P::kTileHeight, left = blockIdx.y % tiles_across * P::kTileWidth;
  const int first_channel = P::first_channel(filter_block * kBlockFilters);
  const int first_image = blockIdx.z * P::kTileImages;

  /// The coordinates of the tile's i-th pixel within the tile, with its image as `row`.
  static INLINE Position in_tile(unsigned i) {
    return {Index(i / (P::kTileHeight * P::kTileWidth)), 0, int(i / P::kTileWidth % P::kTileHeight),
            int(i % P::kTileWidth)};
  }
  /// The output row of the tile's i-th pixel, or -1 if there is none.
  INLINE Index row(const P& p, int i) const {
    const Position at = in_tile(i);
    const Index image = first_image + at.row;
    const bool real =
        i < kTilePixels && image < p.images && top + at.h < Window::H::kOut && left + at.w < Window::W::kOut;
    return real ? (image * Window::H::kOut + top + at.h) * Window::W::kOut + left + at.w : -1;
  }
  /// The pixel that this lane supplies to the warp's n-th multiplication.
  INLINE int supplied_pixel(int n) const { return min(first_pixel + n * 8 + lane / 4, kTilePixels - 1); }
  /// This lane's piece in step 0. Each step moves on by kStepPieces.
  INLINE int first_piece() const { return sum_warp * 4 + lane % 4; }
  static constexpr int kStepPieces = P::kSumWarps * 4;
};

/// An input whose tile and halo are copied to shared memory once, for all taps and warps.
template <class P, class S, class X>
struct StagedInput {
  using H = typename S::Window::H;
  using W = typename S::Window::W;
  // Along an axis with one tap, the pixels that a stride skips are not copied.
  static constexpr int kSkipH = H::kSize == 1 ? H::kStride : 1, kSkipW = W::kSize == 1 ? W::kStride : 1;
  static constexpr int kHeight = H::kSize == 1 ? P::kTileHeight : H::span(P::kTileHeight);
  static constexpr int kWidth = W::kSize == 1 ? P::kTileWidth : W::span(P::kTileWidth);
  static constexpr int kPixels = P::kTileImages * kHeight * kWidth;
  static constexpr int lanes(int n) {
    const bool worth_doubling = n < 8 ? n < S::kPieces : 2 * n <= S::kPieces && 2 * n * kPixels <= P::kThreads;
    return worth_doubling && P::kThreads % (2 * n) == 0 ? lanes(2 * n) : n;
  }
  // kLanes threads copy a pixel, so that a thread needs only one address in each pass.
  static constexpr int kLanes = lanes(1), kPassPixels = P::kThreads / kLanes, kPasses = ceil_div(kPixels, kPassPixels);
  // Then a step never straddles two taps, and its offset is a constant.
  static constexpr bool kRegular = S::kPieces % Place<P>::kStepPieces == 0;

  const int own_pixel = threadIdx.x / kLanes, own_piece = threadIdx.x % kLanes;
  int channel, to;
  Index from[kPasses];
  int pixel_at[P::kPixelTiles], piece_at[S::kSteps];

  static INLINE int piece_offset(unsigned piece) {
    piece = min(piece, S::Window::kTaps * S::kPieces - 1);  // the weights are zero past the end
    const int tap = piece / S::kPieces;
    return (tap / W::kSize * H::kDilation * kWidth + tap % W::kSize * W::kDilation) * S::kPitch +
           piece % S::kPieces * 16;
  }

  INLINE StagedInput(const P& p, const Place<P>& place) {
    channel = place.first_channel + (place.rank * S::kPieces + own_piece) * kPiece<X>;
    to = S::kSharedOffset + own_pixel * S::kPitch + own_piece * 16;
    unsigned mix = to;
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const unsigned i = pass * kPassPixels + own_pixel;
      const Position at = S::Window::input(place.first_image + i / (kHeight * kWidth), 0,
                                           H::origin(place.top) + i / kWidth % kHeight * kSkipH,
                                           W::origin(place.left) + i % kWidth * kSkipW);
      const bool real = place.first_image + i / (kHeight * kWidth) < p.images && H::within(at.h) && W::within(at.w);
      mix ^= from[pass] = real ? X::offset(at.row, channel) : -1;
    }
    UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
      const Position at = place.in_tile(place.supplied_pixel(n));
      const int pixel = (at.row * kHeight + at.h * H::kStride / kSkipH) * kWidth + at.w * W::kStride / kSkipW;
      mix ^= pixel_at[n] = S::kSharedOffset + pixel * S::kPitch + (kRegular ? place.first_piece() * 16 : 0);
    }
    UNROLL for (int step = 0; step < S::kSteps; ++step) {
      piece_at[step] = piece_offset(step * Place<P>::kStepPieces + (kRegular ? 0 : place.first_piece()));
      mix ^= piece_at[step];
    }
    pin(mix);
  }

  INLINE void load(const X& x, int) const {
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      if ((pass + 1) * kPassPixels > kPixels && pass * kPassPixels + own_pixel >= kPixels) break;
      const auto* pixel = x.at(max(from[pass], Index(0)));
      UNROLL for (int i = 0; i < S::kPieces; i += kLanes) {
        if (i + kLanes > S::kPieces && i + own_piece >= S::kPieces) break;
        copy_piece(shared + to + pass * kPassPixels * S::kPitch + i * 16, pixel + i * kPiece<X>,
                   from[pass] < 0 ? 0 : real_bytes<X>(channel + i * kPiece<X>));
      }
    }
  }

  INLINE Piece piece(int step, int n) const {
    return *reinterpret_cast<const Piece*>(shared + pixel_at[n] + piece_at[step]);
  }
};

/// An input with one tap and no padding, which each warp loads straight into registers.
template <class P, class S, class X>
struct DirectInput {
  static constexpr bool kExact = S::kPieces == P::kRounds * S::kSteps * Place<P>::kStepPieces;
  int first_piece;
  Index from[P::kPixelTiles];
  Piece pieces[S::kSteps][P::kPixelTiles];

  INLINE DirectInput(const P& p, const Place<P>& place) : first_piece(place.first_piece()) {
    unsigned mix = 0;
    UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
      const Index row = S::Window::origin(max(place.row(p, place.supplied_pixel(n)), Index(0))).row;
      mix ^= from[n] = X::offset(row, place.first_channel + (place.rank * S::kPieces + first_piece) * kPiece<X>);
    }
    pin(mix);
  }

  INLINE void load(const X& x, int round) {
    UNROLL for (int step = 0; step < S::kSteps; ++step) {
      const int ahead = (round * S::kSteps + step) * Place<P>::kStepPieces;
      UNROLL for (int n = 0; n < P::kPixelTiles; ++n) {
        const bool real = kExact || first_piece + ahead < S::kPieces;
        pieces[step][n] = real ? *reinterpret_cast<const Piece*>(x.at(from[n]) + ahead * kPiece<X>) : Piece{};
      }
    }
  }

  INLINE Piece piece(int step, int n) const { return pieces[step][n]; }
};

/// With few tiles, alternate multiplications go to two sets of sums, so that each need not wait for the last.
template <class P>
constexpr int kSets = P::kFilterTiles * P::kPixelTiles <= 2 ? 2 : 1;
template <class P>
using Products = SumOf<decltype(P::w)>[kSets<P>][P::kPixelTiles][P::kFilterTiles][4];

/// One input and its weights.
template <class P, class S, class X>
struct Factor {
  const X& x;
  const void* weights;
  int first;
  Piece filters[2 * S::kSteps][P::kFilterTiles];
  If<P::kDirect, DirectInput<P, S, X>, StagedInput<P, S, X>> input;

  INLINE Factor(const P& p, const Place<P>& place, const X& x, const void* weights)
      : x(x), weights(weights), first(start(place)), input(p, place) {}

  /// Starts the first round's weights on their way, and gives the index of the warp's first multiplication.
  INLINE int start(const Place<P>& place) {
    const int group = place.filter_block * P::kFilterWarps + place.filter_warp;
    const int index = ((group * P::kCluster + place.rank) * P::kSumWarps + place.sum_warp) * P::kRounds * 2 * S::kSteps;
    load_filters(filters, weights, index);
    return index;
  }

  INLINE void load(int round) {
    if (round > 0) load_filters(filters, weights, first + round * 2 * S::kSteps);
    input.load(x, round);
  }

  INLINE void multiply(Products<P>& products) const {
    UNROLL for (int step = 0; step < S::kSteps; ++step) {
      Piece b[P::kPixelTiles];
      UNROLL for (int n = 0; n < P::kPixelTiles; ++n) b[n] = as_factor<ElementOf<X>>(input.piece(step, n));
      UNROLL for (int h = 0; h < 2; ++h) {
        UNROLL for (int i = 0; i < P::kPixelTiles * P::kFilterTiles; ++i) {
          const int n = i / P::kFilterTiles, m = i % P::kFilterTiles;
          mma<ElementOf<decltype(P::w)>, ElementOf<X>>(products[h % kSets<P>][n][m], filters[2 * step + h][m],
                                                       b[n].words[2 * h], b[n].words[2 * h + 1]);
        }
      }
    }
  }
};

struct NoFactor {
  INLINE void load(int) {}
  template <class T>
  INLINE void multiply(T&) const {}
};

template <class P>
INLINE auto joined_factor(const P& p, const Place<P>& place) {
  if constexpr (P::kJoined)
    return Factor<P, typename P::Joined, decltype(p.x2)>(p, place, p.x2, p.w2.data);
  else
    return NoFactor{};
}

/// The outputs that a thread finishes. Where the sum is split, every part goes to the shared memory of the block that
/// owns its pixel, and is added there in a fixed order.
template <class P>
struct Outputs {
  static constexpr int kParts = P::kSumWarps * P::kCluster, kFilters = Place<P>::kBlockFilters;
  static constexpr int kOwnPixels = P::kPixelWarps * P::kPixelTiles * 8 / P::kCluster, kPitch = (kFilters + 4) * 4;
  static constexpr int kRealPixels = ceil_div(Place<P>::kTilePixels, P::kCluster);
  static constexpr int kHeld = 2 * P::kFilterTiles;
  static constexpr int V = kParts == 1 ? kHeld : kRealPixels * kFilters <= 2 * P::kThreads ? 2 : 4;
  static constexpr int kItems = kParts == 1 ? 2 * P::kPixelTiles : ceil_div(kRealPixels * kFilters / V, P::kThreads);
  static_assert(kParts == 1 || P::kPartsOffset + kParts * kOwnPixels * kPitch + sizeof(Barrier) <= P::kSharedBytes);

  Index rows[kItems];
  int columns[kItems], read_at[kItems], write_at;
  Extras<P, V> extras[kItems];

  /// Counts the bytes of the parts that the cluster sends to this block. Every thread of the block waits on it.
  static INLINE Barrier& delivered() { return *reinterpret_cast<Barrier*>(shared + P::kSharedBytes - sizeof(Barrier)); }

  INLINE Outputs(const P& p, const Place<P>& place) {
    const int held_column = (place.filter_warp * 8 + place.lane / 4) * kHeld;
    write_at = P::kPartsOffset + (place.rank * P::kSumWarps + place.sum_warp) * kOwnPixels * kPitch + held_column * 4;
    if (P::kCluster == 1) write_at += held_pixel(place, 0) * kPitch;
    unsigned mix = write_at;
    UNROLL for (int i = 0; i < kItems; ++i) {
      const int item = i * P::kThreads + threadIdx.x, own_pixel = item / (kFilters / V);
      const int column =
          kParts == 1 ? held_column : (P::kThreads % (kFilters / V) ? item : threadIdx.x) % (kFilters / V) * V;
      rows[i] = place.row(p, kParts == 1 ? held_pixel(place, i) : own_pixel * P::kCluster + place.rank);
      columns[i] = place.filter_block * kFilters + column;
      if (P::kFilters % kFilters != 0 && columns[i] >= P::kFilters) rows[i] = -1, columns[i] = 0;
      read_at[i] = P::kPartsOffset + min(own_pixel, kOwnPixels - 1) * kPitch + column * 4;
      p.fetch_constants(extras[i], max(rows[i], Index(0)), columns[i]);
      mix ^= rows[i] ^ columns[i] ^ (kParts > 1 ? read_at[i] : 0);
    }
    pin(mix);
  }

  static INLINE int held_pixel(const Place<P>& place, int i) {
    return place.first_pixel + i / 2 * 8 + place.lane % 4 * 2 + i % 2;
  }

  INLINE void fetch(const P& p) {
    UNROLL for (int i = 0; i < kItems; ++i) p.fetch_activations(extras[i], max(rows[i], Index(0)), columns[i]);
  }

  INLINE void store(const P& p, int i, const float (&sums)[V]) const {
    const auto result = settled(p.compute(sums, extras[i]));
    if (rows[i] >= 0) p.y.store(rows[i], columns[i], result);
  }

  INLINE void finish(const P& p, const Place<P>& place,
                     const SumOf<decltype(P::w)> (&products)[P::kPixelTiles][P::kFilterTiles][4]) const {
    UNROLL for (int i = 0; i < 2 * P::kPixelTiles; ++i) {
      float sums[kHeld];
      filter_sums(sums, products[i / 2], i % 2);
      if constexpr (kParts == 1) {
        store(p, i, sums);
      } else if constexpr (P::kCluster == 1) {
        *reinterpret_cast<Vec<float, kHeld>*>(shared + write_at + (i / 2 * 8 + i % 2) * kPitch) =
            Vec<float, kHeld>::of(sums);
      } else {
        const int owner = (place.lane % 4 * 2 + i % 2) % P::kCluster;
        const int own_pixel = (place.first_pixel + place.lane % 4 * 2 + i % 2) / P::kCluster;
        send(remote_address(shared + write_at + own_pixel * kPitch, owner) + i / 2 * 8 / P::kCluster * kPitch, sums,
             remote_address(&delivered(), owner));
      }
    }
    if constexpr (kParts > 1) {
      if constexpr (P::kCluster > 1)
        delivered().wait(0);
      else
        __syncthreads();
      UNROLL for (int i = 0; i < kItems; ++i) {
        float sums[V];
        UNROLL for (int part = 0; part < kParts; ++part) {
          const auto v = *reinterpret_cast<const Vec<float, V>*>(shared + read_at[i] + part * kOwnPixels * kPitch);
          UNROLL for (int j = 0; j < V; ++j) sums[j] = part ? sums[j] + v[j] : v[j];
        }
        store(p, i, sums);
      }
    }
  }
};

template <class P>
INLINE void conv_resident(const P& p) {
  const Place<P> place;
  if constexpr (P::kCluster > 1) {
    if (threadIdx.x == 0) {
      using O = Outputs<P>;
      O::delivered().init(1);
      O::delivered().arrive_expecting(O::kParts * O::kOwnPixels * O::kFilters * 4);
      publish_barriers();
    }
    __syncwarp();
    cluster_arrive();
  }
  Factor<P, typename P::Main, decltype(p.x)> main(p, place, p.x, p.w.data);
  auto joined = joined_factor(p, place);
  Outputs<P> outputs(p, place);
  if constexpr (P::kCluster > 1) cluster_wait();  // now every block is running, with its barrier ready

  await_inputs();
  Products<P> products = {};
  _Pragma("unroll 1") for (int round = 0; round < P::kRounds; ++round) {
    main.load(round);
    joined.load(round);
    if (round == 0) outputs.fetch(p);
    if constexpr (!P::kDirect) {
      commit_copies();
      await_copies<0>();
      __syncthreads();
    }
    main.multiply(products);
    joined.multiply(products);
  }
  if constexpr (kSets<P> == 2) {
    UNROLL for (int i = 0; i < P::kPixelTiles * P::kFilterTiles * 4; ++i) {
      const int n = i / 4 / P::kFilterTiles, m = i / 4 % P::kFilterTiles;
      products[0][n][m][i % 4] += products[1][n][m][i % 4];
    }
  }
  outputs.finish(p, place, products[0]);
}

}  // namespace burnish::kernel
