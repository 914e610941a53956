// How the backend's loops use the processor.
#pragma once

#include <cstdint>
#include <functional>

// Compiles a loop once for each vector width, to be chosen when the library loads. It does not reach into lambdas or
// parallel regions, so it belongs on the function that holds the innermost loops. Clang 19 leaves out constructors that
// such a function calls, and then cannot link; and the choice would be made before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define BURNISH_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define BURNISH_VECTORIZED
#endif

namespace burnish::cpu {

/// The number of threads that a parallel region started here would have.
int thread_count();

/// Calls `body(worker, task)` for each of `tasks`, which are dealt evenly to `workers` threads. It may throw.
void share_tasks(int64_t tasks, int64_t workers, const std::function<void(int64_t, int64_t)>& body);

/// Whether a minimum or maximum of NaN raises the processor's "invalid operation" flag, and that outlasts a parallel
/// region. LLVM's OpenMP and Intel's, which may stand in for GNU's in a process, lower it.
bool clamps_flag_nan();

/// Lowers that flag in all the threads of the caller's team, and says whether any had raised it.
bool take_invalid_flag();

/// While it lives, the calling thread's parallel regions have `threads` threads, since oneDNN divides its work and
/// scratch memory when a primitive is made. With `flush_denormals` those threads also treat denormal floats as zero:
/// many processors multiply them a hundred times slower. The threads are the host program's, so both are undone.
class TeamScope {
 public:
  TeamScope(int threads, bool flush_denormals);
  ~TeamScope();
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;

 private:
  int outer_threads_;
  unsigned outer_mode_, mode_;
};

/// While it lives, signals wait for the caller's team. oneDNN's FP32 `gemm` kernels point the stack at a buffer on the
/// heap, so a handler that ran during one, as for Ctrl-C or a timer, would overwrite what lies below that buffer.
class SignalsHeld {
 public:
  SignalsHeld();
  ~SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
};

}  // namespace burnish::cpu
