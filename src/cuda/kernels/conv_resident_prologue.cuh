// The convolution of conv_resident.cuh, for an input that an elementwise expression makes. Each block computes the tile
// that it would have copied, which saves a kernel and a trip through the cache.
#pragma once

#include "conv_resident.cuh"

namespace burnish::kernel {

template <class P>
struct Computing : P {};

/// A thread takes the same piece of each of its pixels, so it holds that piece's constants before the input exists.
template <class P, class S, class X>
struct StagedInput<Computing<P>, S, X> : StagedInput<P, S, X> {
  using Tile = StagedInput<P, S, X>;
  using H = typename Tile::H;
  using W = typename Tile::W;
  static constexpr int V = kPiece<X>, kPassPixels = P::kThreads / S::kPieces;
  static constexpr int kPasses = ceil_div(Tile::kPixels, kPassPixels);

  const P& p;
  const int first_pixel = threadIdx.x / S::kPieces, piece_index = threadIdx.x % S::kPieces;
  const int column, to = S::kSharedOffset + piece_index * 16;
  /// The blocks of the first filters store what they compute, if anything else reads it.
  const bool keeps;
  /// Negative in the padding.
  Index rows[kPasses];
  Extras<decltype(P::prologue), V> extras[kPasses];

  /// A thread with no pixel left repeats another's work. Behind a branch, its loads would go out one after another.
  INLINE unsigned pixel(int pass) const { return min(pass * kPassPixels + first_pixel, Tile::kPixels - 1); }

  INLINE StagedInput(const P& p, const Place<Computing<P>>& place)
      : Tile(p, Place<P>{}), p(p), column((place.rank * S::kPieces + piece_index) * V), keeps(place.filter_block == 0) {
    unsigned mix = to;
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const unsigned i = pixel(pass);
      const Index image = place.first_image + i / (Tile::kHeight * Tile::kWidth);
      const Position at =
          S::Window::input(image, 0, H::origin(place.top) + i / Tile::kWidth % Tile::kHeight * Tile::kSkipH,
                           W::origin(place.left) + i % Tile::kWidth * Tile::kSkipW);
      mix ^= rows[pass] = image < p.images && H::within(at.h) && W::within(at.w) ? at.row : -1;
      p.prologue.fetch_constants(extras[pass], max(rows[pass], Index(0)), column);
    }
    pin(mix);
  }

  INLINE void load(const X&, int) {
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      p.prologue.fetch_activations(extras[pass], max(rows[pass], Index(0)), column);
    }
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const float no_sums[V] = {};
      const auto values = settled(p.prologue.compute(no_sums, extras[pass]));
      if constexpr (P::kKeepsInput)
        if (keeps && rows[pass] >= 0) p.kept.store(rows[pass], column, values);
      Piece piece;
      bit_copy(piece, values);
      UNROLL for (int i = 0; i < 4; ++i) {
        const int bits = 8 * (real_bytes<X>(column) - 4 * i);
        piece.words[i] &= rows[pass] < 0 || bits <= 0 ? 0 : bits < 32 ? (1u << bits) - 1 : ~0u;
      }
      *reinterpret_cast<Piece*>(shared + to + pixel(pass) * S::kPitch) = piece;
    }
  }
};

template <class P>
INLINE void conv_resident_prologue(const P& p) {
  conv_resident(Computing<P>{p});
}

}  // namespace burnish::kernel
