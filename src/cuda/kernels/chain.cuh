// How kernels follow one another. From Hopper on, a kernel starts while the one before it still runs, and does what it
// can without its inputs. Every kernel calls `await_inputs` before it reads an activation or writes anything: then the
// order is transitive, and an arena slot is never overwritten while it is being read.
#pragma once

#include "vec.cuh"

namespace burnish::kernel {

/// What the launcher asks of every kernel, beside its work.
struct Errands {
  /// A later kernel's weights, which this one's blocks bring into L2, `share` bytes each.
  const char* prefetch;
  unsigned bytes, share;
  /// When profiling, where to leave the time at which the kernel ends, in nanoseconds.
  unsigned long long* end_time;
  /// Whether the work is best taken from its end, which is still in the cache.
  long long goes_backwards;
};

INLINE unsigned block_index() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }

INLINE void begin(const Errands& errands) {
#if BURNISH_FEATURES >= 90
  asm volatile("griddepcontrol.launch_dependents;");
  if (threadIdx.x != 0 || errands.bytes == 0) return;
  const unsigned long long start = 1ull * block_index() * errands.share;
  if (start < errands.bytes)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(errands.prefetch + start),
                 "r"(min(errands.share, errands.bytes - unsigned(start))));
#endif
}

/// Blocks start in order, so one of the last few hundred ends last. Two threads speak for each.
INLINE void end(const Errands& errands) {
  if (!errands.end_time) return;
  if (block_index() + 256 < gridDim.x * gridDim.y * gridDim.z || (threadIdx.x != 0 && threadIdx.x != blockDim.x - 32))
    return;
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  atomicMax(errands.end_time, now);
}

INLINE void await_inputs() {
#if BURNISH_FEATURES >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Gives `mix` a use that the assembler cannot move. Without one, it sinks address arithmetic below `await_inputs`, and
/// drops a load that is only meant to fill the cache.
INLINE void pin(unsigned mix) {
#if BURNISH_FEATURES >= 90
  asm volatile("{ .reg .pred rare; setp.eq.u32 rare, %0, 0x9e3779b9; @rare nanosleep.u32 0; }" ::"r"(mix) : "memory");
#endif
}

}  // namespace burnish::kernel
