// The epilogue of a warp's 16 rows of wgmma sums.
#pragma once

#include "hopper.cuh"
#include "matrix.cuh"

namespace burnish::kernel {

/// A lane's sums come in runs of V neighbouring columns, for which the filters have been dealt. A group is 16 rows of
/// 8 V columns, of which a lane holds four runs, in the order of `load_matrices`. Where a run is a word, groups pass
/// through a box in shared memory, with swizzled rows of `Pitch` bytes.
template <int V, int Pitch>
struct Box {
  static constexpr int kBytes = 16 * Pitch;

  static INLINE int lane() { return threadIdx.x % 32; }
  /// Of a lane's i-th run in a group.
  static INLINE int line(int i) { return lane() / 4 + i % 2 * 8; }
  static INLINE int column(int group, int i) { return ((group * 2 + i / 2) * 4 + lane() % 4) * V; }
  /// The address that this lane gives for moving a group.
  static INLINE char* matrices(char* box, int group) {
    return box + lane() % 16 * Pitch + ((group * 2 + lane() / 16) ^ lane() % 8 * Pitch / 128) * 16;
  }

  /// Calls `use(group, results)` for `Columns` columns from `first` on, whose sums start at `sums`. The epilogue `e`
  /// has `Filters` columns, or 0 if no tile overhangs them, and takes its staged operand from `box`, if `Staged`. `row`
  /// gives a real row for each line.
  template <int Columns, int Filters, bool Staged, class E, class Sum, class Row, class Use>
  static INLINE void finish(const E& e, const Sum* sums, char* box, int first, const Row& row, const Use& use) {
    // The operands of at most 64 columns are in registers at once.
    constexpr int kGroups = Columns / (8 * V), kAtOnce = least(kGroups, 8 / V);
    Extras<E, V> extras[4 * kAtOnce];
    UNROLL for (int group = 0; group < kGroups; ++group) {
      UNROLL for (int i = 0; i < 4 * kAtOnce; ++i) {
        if (group % kAtOnce != 0 || group + i / 4 >= kGroups) break;
        const int at = first + column(group + i / 4, i % 4);
        extras[i] = fetch_extras<V>(e, row(line(i)), Filters == 0 || at < Filters ? at : 0);
      }
      Piece staged;
      if constexpr (Staged) staged = load_matrices(matrices(box, group));
      float values[V];
      decltype(e.compute(values, extras[0])) results[4];
      UNROLL for (int i = 0; i < 4; ++i) {
        auto& own = extras[group % kAtOnce * 4 + i];
        if constexpr (Staged) bit_copy(E::staged(own), staged.words[i]);
        UNROLL for (int j = 0; j < V; ++j) {
          const int held = (group * 2 + i / 2) * V + j;
          values[j] = sums[held / 2 * 4 + i % 2 * 2 + held % 2];
        }
        results[i] = e.compute(values, own);
      }
      use(group, results);
    }
  }

  template <class Results>
  static INLINE Piece as_piece(const Results& results) {
    Piece piece;
    UNROLL for (int i = 0; i < 4; ++i) bit_copy(piece.words[i], results[i]);
    return piece;
  }
};

}  // namespace burnish::kernel
