// Barriers in shared memory, clusters, the copy engine and wgmma.
#pragma once

#include "mma.cuh"

namespace burnish::kernel {

struct Barrier {
  unsigned long long state;

  INLINE unsigned address() const { return shared_address(this); }
  INLINE void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }
  INLINE void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory"); }
  /// Arrives, and holds the phase open until that many bytes have been delivered too.
  INLINE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }
  /// Waits for the phase of that parity to end. On a new barrier, parity 1 passes at once.
  INLINE void wait(int parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address()),
        "r"(parity)
        : "memory");
  }
};

/// Makes initialised barriers visible to the copy engine and the cluster.
INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
/// Makes this thread's writes to shared memory visible to the copy engine.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// The address that `local` has in another block of the cluster.
INLINE unsigned remote_address(const void* local, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

INLINE void arrive_at(const Barrier& barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote_address(&barrier, rank)) : "memory");
}

/// Writes floats to another block's shared memory, and counts their bytes on its barrier.
template <int V>
INLINE void send(unsigned to, const float (&v)[V], unsigned barrier) {
  if constexpr (V == 2) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1,%2}, [%3];" ::"r"(to),
                 "f"(v[0]), "f"(v[1]), "r"(barrier)
                 : "memory");
  } else {
    UNROLL for (int i = 0; i < V; i += 4) {
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
                       to + 4 * i),
                   "f"(v[i]), "f"(v[i + 1]), "f"(v[i + 2]), "f"(v[i + 3]), "r"(barrier)
                   : "memory");
    }
  }
}

/// A CUtensorMap. It must stay in the kernel's parameters.
struct alignas(64) TensorMap {
  char opaque[128];

  INLINE void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

  INLINE void load(char* to, Barrier& barrier, int column, int row) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3,%4}], [%2];" ::"r"(
            shared_address(to)),
        "l"(this), "r"(barrier.address()), "r"(column), "r"(row)
        : "memory");
  }

  INLINE void load(char* to, Barrier& barrier, int channel, int w, int h, int image) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3,%4,%5,%6}], "
        "[%2];" ::"r"(shared_address(to)),
        "l"(this), "r"(barrier.address()), "r"(channel), "r"(w), "r"(h), "r"(image)
        : "memory");
  }

  /// Loads into both blocks of a cluster of two, at the same place and on the same barrier in each.
  INLINE void load_twice(char* to, Barrier& barrier, int column, int row) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%3,%4}], [%2], %5;" ::"r"(shared_address(to)),
        "l"(this), "r"(barrier.address()), "r"(column), "r"(row), "h"(static_cast<unsigned short>(3))
        : "memory");
  }

  /// Loads one tap, `dw` and `dh` from the origin, of the windows that follow the one with origin (w, h) in `image`.
  INLINE void load_tap(char* to, Barrier& barrier, int channel, int w, int h, int image, unsigned short dw,
                       unsigned short dh) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3,%4,%5,%6}], [%2], {%7,%8};" ::"r"(shared_address(to)),
        "l"(this), "r"(barrier.address()), "r"(channel), "r"(w), "r"(h), "r"(image), "h"(dw), "h"(dh)
        : "memory");
  }

  INLINE void store(const char* from, int column, int row) const {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2,%3}], [%1];" ::"l"(this),
                 "r"(shared_address(from)), "r"(column), "r"(row)
                 : "memory");
  }

  INLINE void store(const char* from, int channel, int w, int h, int image) const {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2,%3,%4,%5}], [%1];" ::"l"(this),
                 "r"(shared_address(from)), "r"(channel), "r"(w), "r"(h), "r"(image)
                 : "memory");
  }
};

INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
/// Waits until this thread's stores have read their shared memory.
INLINE void await_stores() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

/// The inverse of `load_matrices`.
INLINE void store_matrices(char* row, const Piece& piece) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
               "r"(piece.words[0]), "r"(piece.words[1]), "r"(piece.words[2]), "r"(piece.words[3])
               : "memory");
}

/// Describes to wgmma a tile of swizzled rows of 32, 64 or 128 bytes, in which each eight start `Pitch` rows after the
/// last eight. Adding n moves its start by 16 n bytes.
template <int RowBytes = 128, int Pitch = 8>
INLINE unsigned long long describe_tile(const char* tile) {
  constexpr unsigned long long kLeadingOffset = 1ull << 16, kEightRows = (1ull * Pitch * RowBytes >> 4) << 32;
  constexpr unsigned long long kSwizzle = (RowBytes == 128 ? 1ull : RowBytes == 64 ? 2ull : 3ull) << 62;
  return (shared_address(tile) & 0x3ffff) >> 4 | kLeadingOffset | kEightRows | kSwizzle;
}

INLINE void begin_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
INLINE void await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Stops the compiler moving uses of accumulators across a wait that it does not know concerns them.
template <class Sums>
INLINE void fence_registers(Sums& sums) {
  if constexpr (kSame<Sums, float>) {
    asm volatile("" : "+f"(sums)::"memory");
  } else if constexpr (kSame<Sums, int>) {
    asm volatile("" : "+r"(sums)::"memory");
  } else {
    UNROLL for (auto& part : sums) fence_registers(part);
  }
}

template <int Registers>
INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace burnish::kernel
