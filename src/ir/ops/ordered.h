// Operators whose result depends on the order of the elements along an axis.
#pragma once

#include "ir/op.h"

namespace burnish::ir {

/// The i64 positions along `axis` of the `count` largest elements, or else the smallest, best first. Equal elements
/// keep their order, and NaN is larger than any number.
struct TopK final : Op {
  int64_t axis;
  /// One size, as a list because attributes hold no single Dim.
  Shape count;
  bool largest;

  explicit TopK(int64_t axis = 0, Dim count = 0, bool largest = true)
      : axis(axis), count{std::move(count)}, largest(largest) {}
  BURNISH_OP(TopK);
};

/// Boxes [..., N, 4], best first, and which of them are eligible [..., N] give which are kept [..., N]: each eligible
/// one whose intersection over union with every kept box before it is at most `threshold`.
///
/// A box is its low corner and then its high one. `offset` is added to the length of each side, and is 1 where
/// coordinates name whole pixels. Boxes that are apart, or whose corners are the wrong way round, do not overlap.
struct NonMaxSuppression final : Op {
  double threshold, offset;

  explicit NonMaxSuppression(double threshold = 0, double offset = 0) : threshold(threshold), offset(offset) {}
  BURNISH_OP(NonMaxSuppression);
};

/// For a boolean vector, the i64 positions at which it is true, ascending, and then zeros up to its length.
struct FindTrue final : Op {
  BURNISH_OP(FindTrue);
};

/// Each element is the sum of those along `axis` up to and including it.
struct CumSum final : Op {
  int64_t axis;

  explicit CumSum(int64_t axis = 0) : axis(axis) {}
  BURNISH_OP(CumSum);
};

}  // namespace burnish::ir
