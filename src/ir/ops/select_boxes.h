#pragma once

#include "ir/op.h"

namespace burnish::ir {

/// How four numbers give a box: its low corner and then its high one, any two opposite corners, or its centre and size.
enum class BoxForm { ordered, corners, centred };

/// Thresholding, ranking and `NonMaxSuppression` in one, so that only the scores that pass cost more than a read.
///
/// The inputs are boxes [B, N, 4], lists of their scores [B, C, N], and as i64 scalars the most to keep of a list and
/// how many of the N boxes are real. If `has_least`, a scalar follows that a score must exceed. If `has_labels`, i64
/// labels [B, N] that fit 32 bits come last, and a box hides only those with its label.
///
/// The result is i64 [B * C * room + 1, 4]. Its first three columns hold the image, list and box of each that is kept,
/// list by list in TopK's order, and then zeros. The last column holds how many are kept, in every row.
struct SelectBoxes final : Op {
  enum Input { kBoxes, kScores, kMost, kReal, kLeast };
  enum Column { kImage, kList, kBox, kCount, kColumns };

  /// One size: a bound on what a list keeps.
  Shape room{0};
  double threshold = 0;
  BoxForm form = BoxForm::ordered;
  /// Only this many of a list's best are considered.
  int64_t candidates = INT64_MAX;
  bool has_least = false, has_labels = false;

  /// Writes only the rows of those that are kept, or else the first, and gives how many are kept.
  int64_t list_kept(std::span<const Tensor> inputs, const Tensor& table) const;

  BURNISH_OP(SelectBoxes);
};

}  // namespace burnish::ir
