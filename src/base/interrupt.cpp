#include "burnish/interrupt.h"

#include <omp.h>

#include <ctime>
#include <utility>

namespace burnish {
namespace {

constexpr int64_t kIntervalMilliseconds = 100;

thread_local InterruptScope* innermost = nullptr;

int64_t milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void check_interrupt() {
  InterruptScope* const scope = innermost;
  if (!scope) return;
  const int64_t now = milliseconds_now();
  if (scope->due_ == 0) scope->due_ = now + kIntervalMilliseconds;
  // An exception that left a parallel region would end the process.
  if (now < scope->due_ || omp_get_level() > 0) return;
  if (scope->thrown_) std::rethrow_exception(scope->thrown_);
  try {
    scope->check_();
  } catch (...) {
    scope->thrown_ = std::current_exception();
    throw;
  }
  scope->due_ = milliseconds_now() + kIntervalMilliseconds;
}

}  // namespace burnish
