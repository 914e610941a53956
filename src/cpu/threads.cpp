#include "cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <optional>
#include <vector>

#include "base/parallel.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace burnish::cpu {
namespace {

#ifdef __x86_64__
constexpr unsigned kFlush = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
unsigned denormal_mode() { return _mm_getcsr() & kFlush; }
void set_denormal_mode(unsigned mode) {
#pragma omp parallel
  _mm_setcsr((_mm_getcsr() & ~kFlush) | mode);
}
#else
constexpr unsigned kFlush = 0;
unsigned denormal_mode() { return 0; }
void set_denormal_mode(unsigned) {}
#endif

/// The mask from before the thread held signals.
thread_local std::optional<sigset_t> outer_signals;

}  // namespace

int thread_count() { return omp_get_max_threads(); }

void share_tasks(int64_t tasks, int64_t workers, const std::function<void(int64_t, int64_t)>& body) {
  std::vector<std::exception_ptr> failures(workers);
  share_between_threads(workers, [&](int64_t first, int64_t end) {
    try {
      for (int64_t task = tasks * first / workers; task < tasks * end / workers; ++task) body(first, task);
    } catch (...) {
      failures[first] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures)
    if (failure) std::rethrow_exception(failure);
}

bool clamps_flag_nan() {
#ifdef __x86_64__
  static const bool lasts = std::ranges::all_of(std::array{1, thread_count()}, [](int threads) {
    const TeamScope team(threads, false);
    take_invalid_flag();
#pragma omp parallel
    _mm_setcsr(_mm_getcsr() | _MM_EXCEPT_INVALID);
    return take_invalid_flag();
  });
  return lasts;
#else
  return false;
#endif
}

bool take_invalid_flag() {
  bool raised = false;
#ifdef __x86_64__
#pragma omp parallel reduction(| : raised)
  if (const unsigned state = _mm_getcsr(); state & _MM_EXCEPT_INVALID) {
    _mm_setcsr(state & ~_MM_EXCEPT_INVALID);
    raised = true;
  }
#endif
  return raised;
}

TeamScope::TeamScope(int threads, bool flush_denormals)
    : outer_threads_(thread_count()), outer_mode_(denormal_mode()), mode_(flush_denormals ? kFlush : outer_mode_) {
  omp_set_num_threads(threads);
  if (mode_ != outer_mode_) set_denormal_mode(mode_);
}

TeamScope::~TeamScope() {
  if (mode_ != outer_mode_) set_denormal_mode(outer_mode_);
  omp_set_num_threads(outer_threads_);
}

SignalsHeld::SignalsHeld() {
  sigset_t held;
  sigfillset(&held);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&held, fault);
#pragma omp parallel
  pthread_sigmask(SIG_BLOCK, &held, &outer_signals.emplace());
}

SignalsHeld::~SignalsHeld() {
#pragma omp parallel
  if (outer_signals) {
    pthread_sigmask(SIG_SETMASK, &*outer_signals, nullptr);
    outer_signals.reset();
  }
}

}  // namespace burnish::cpu
