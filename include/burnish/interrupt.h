#pragma once

#include <cstdint>
#include <exception>
#include <functional>

#include "burnish/error.h"

namespace burnish {

/// Makes this thread's work in Burnish cancellable: reading, building, calibrating, pruning, saving, and running on the
/// CPU. While it lives, `check` is called on this thread about ten times a second, and never during a shorter call. An
/// exception from it stops the work and reaches the caller. Files, caches and engines stay whole.
///
///     const InterruptScope scope([&] { if (token.stop_requested()) throw Cancelled(); });
class BURNISH_API InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  friend void check_interrupt();

  std::function<void()> check_;
  InterruptScope* outer_;
  /// In milliseconds. Zero until the work first asks.
  int64_t due_ = 0;
  std::exception_ptr thrown_;
};

/// Calls the check of this thread's innermost scope, if one is due. Once that has thrown, so does every later call. It
/// takes a few nanoseconds, so any long loop can afford it. Inside an OpenMP region it does nothing.
BURNISH_API void check_interrupt();

}  // namespace burnish
