// Sliding windows over a tensor whose rows are its pixels.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <long long In, long long Out, int Size, int Stride, int Dilation, long long Before, long long After>
struct Axis {
  static constexpr int kSize = Size, kStride = Stride, kDilation = Dilation;
  static constexpr auto kIn = size<In, int>();
  static constexpr auto kOut = size<Out, int>();
  static constexpr auto kBefore = size<Before, int>();
  static constexpr auto kAfter = size<After, int>();

  /// The input span of that many neighbouring outputs.
  static constexpr int span(int outputs) { return (outputs - 1) * Stride + (Size - 1) * Dilation + 1; }
  static INLINE int origin(int out) { return out * Stride - kBefore; }
  static INLINE bool within(int i) { return unsigned(i) < unsigned(kIn); }
  /// `within`, for a tap of a real output.
  static INLINE bool contains(int i) { return (Before == 0 && span(kOut) <= kIn) || within(i); }
};

/// A pixel, perhaps in the padding, and the row that it would be.
struct Position {
  Index row;
  int d, h, w;
};

template <class Depth, class Height, class Width>
struct Window {
  using D = Depth;
  using H = Height;
  using W = Width;
  static constexpr int kTaps = D::kSize * H::kSize * W::kSize;

  static INLINE Position input(Index image, int d, int h, int w) {
    return {((image * D::kIn + d) * H::kIn + h) * W::kIn + w, d, h, w};
  }
  /// The coordinates of an output row, with its image as `row`.
  static INLINE Position output(Unsigned row) {
    return {Index(row / (Index(D::kOut) * H::kOut * W::kOut)), int(row / W::kOut / H::kOut % D::kOut),
            int(row / W::kOut % H::kOut), int(row % W::kOut)};
  }
  /// The first tap of an output row.
  static INLINE Position origin(Index row) {
    const Position out = output(row);
    return input(out.row, D::origin(out.d), H::origin(out.h), W::origin(out.w));
  }
  static INLINE Position tap(const Position& origin, unsigned tap) {
    const Position step = input(0, tap / W::kSize / H::kSize % D::kSize * D::kDilation,
                                tap / W::kSize % H::kSize * H::kDilation, tap % W::kSize * W::kDilation);
    return {origin.row + step.row, origin.d + step.d, origin.h + step.h, origin.w + step.w};
  }
  static INLINE bool contains(const Position& at) {
    return D::contains(at.d) && H::contains(at.h) && W::contains(at.w);
  }
};

}  // namespace burnish::kernel
