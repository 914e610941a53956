// A bound on what a model may ask for while it is imported and optimised. Without one, a few bytes could spell a
// constant of any size, or any number of nodes. docs/limits.md states it.
#pragma once

#include <cstddef>

namespace burnish {

/// While one lives, the host tensors that its thread makes are counted against it, as are the nodes and arithmetic that
/// callers report. All are in bytes, and nothing is given back. An inner one stands in for the outer.
class Allowance {
 public:
  /// What a node of a graph counts as, for the time that every pass spends on it as well as its memory.
  static constexpr double kNodeBytes = 4096;

  /// For a model whose files and weights come to `stored_bytes`.
  explicit Allowance(size_t stored_bytes);
  ~Allowance();
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  /// Comes before the work, and throws if that would pass the bound.
  static void spend(double bytes);
  /// For work that can be done without. It leaves half of the bound for work that cannot.
  static bool affords(double bytes);
  /// Whether `spend` has thrown, after which it always will.
  static bool is_exceeded();

 private:
  Allowance* outer_;
  size_t stored_bytes_;
  double limit_, spent_ = 0;
};

}  // namespace burnish
