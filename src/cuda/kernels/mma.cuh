// Warp-level tensor-core work, from Turing on.
#pragma once

#include "vec.cuh"

namespace burnish::kernel {

/// Sixteen bytes of any type: what one thread loads or copies at a time. Tensor cores deal out bytes alike for every
/// type, so kernels count in pieces.
using Piece = Vec<unsigned, 4>;

template <class Matrix>
using ElementOf = typename Matrix::Element;
/// The columns in a piece of a matrix.
template <class Matrix>
constexpr int kPiece = 16 / sizeof(ElementOf<Matrix>);
/// What products by a matrix of weights are summed in.
template <class Weights>
using SumOf = If<kByte<ElementOf<Weights>>, int, float>;

extern __shared__ __align__(128) char shared[];

INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

#define BURNISH_MMA(form, kind)                                                         \
  asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : kind(d[0]), kind(d[1]), kind(d[2]), kind(d[3])                                  \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b0), "r"(b1))
#define BURNISH_TURING_BYTES(types)                                                                 \
  UNROLL for (int i = 0; i < 4; ++i) asm("mma.sync.aligned.m8n8k16.row.col.s32." types              \
                                         ".s32 {%0,%1}, {%2}, {%3}, {%0,%1};" : "+r"(d[i % 2 * 2]), \
                                         "+r"(d[i % 2 * 2 + 1]) : "r"(a.words[i]), "r"(i / 2 ? b1 : b0))
#if BURNISH_FEATURES >= 80
#define BURNISH_BYTES(types) BURNISH_MMA("m16n8k32.row.col.s32." types ".s32", "+r")
#else
#define BURNISH_BYTES BURNISH_TURING_BYTES
#endif

/// d += a x b, for 16 rows of A and 8 of B, each of two pieces. Floats are multiplied as TF32.
template <class A, class B = A, class Sum>
INLINE void mma(Sum (&d)[4], const Piece& a, unsigned b0, unsigned b1) {
  if constexpr (kSame<A, unsigned char>) {
    BURNISH_BYTES("u8.s8");
  } else if constexpr (kSame<B, unsigned char>) {
    BURNISH_BYTES("s8.u8");
  } else if constexpr (kByte<A>) {
    BURNISH_BYTES("s8.s8");
  } else if constexpr (kSame<A, float8>) {
    BURNISH_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (kSame<A, float>) {
    BURNISH_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else if constexpr (kSame<A, bfloat16>) {
    BURNISH_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (BURNISH_FEATURES >= 80) {
    BURNISH_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else {
    UNROLL for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a.words[2 * i]), "r"(a.words[2 * i + 1]), "r"(i ? b1 : b0));
    }
  }
}

/// A piece of activations, ready to multiply. Tensor cores would cut floats short, and that bias adds up over layers.
template <class T>
INLINE Piece as_factor(Piece piece) {
  if constexpr (kSame<T, float>) {
    UNROLL for (unsigned& word : piece.words) {
      if constexpr (BURNISH_FEATURES >= 90)
        asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
      else
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    }
  }
  return piece;
}

/// Four 8x8 matrices. Lanes 8i to 8i + 7 give the addresses of the i-th one's rows.
template <bool Transposed = false>
INLINE Piece load_matrices(const char* row) {
  Piece result;
  unsigned(&to)[4] = result.words;
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  return result;
}

/// Loads a warp's A fragments, starting at its `first` multiplication, from weights packed by `filter_fragments`.
/// The loads are coherent, since the assembler would move others below `await_inputs`.
template <int Steps, int Tiles>
INLINE void load_filters(Piece (&fragments)[Steps][Tiles], const void* packed, int first) {
  const Piece* from = reinterpret_cast<const Piece*>(packed) + Index(first) * Tiles * 32 + threadIdx.x % 32;
  UNROLL for (int i = 0; i < Steps * Tiles; ++i) {
    unsigned(&to)[4] = fragments[i / Tiles][i % Tiles].words;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "l"(from + i * 32));
  }
}

/// From products of those fragments, a lane's sums for pixel `2 * (lane % 4) + odd`: 2 * Tiles neighbouring filters.
template <int Tiles, class Sum>
INLINE void filter_sums(float (&sums)[2 * Tiles], const Sum (&products)[Tiles][4], int odd) {
  UNROLL for (int i = 0; i < 2 * Tiles; ++i) sums[i] = products[i / 2][i % 2 * 2 + odd];
}

/// Keeps the work on `values` out of the branch that stores them, so that the work on several can overlap.
template <class Values>
INLINE Values settled(Values values) {
  if constexpr (kSame<typename Values::Word, unsigned>)
    UNROLL for (auto& word : values.words) asm volatile("" : "+r"(word));
  return values;
}

/// How many bytes of a row's piece at `column` are real, as opposed to padding.
template <class Matrix>
INLINE int real_bytes(int column) {
  constexpr int kColumns = Matrix::kColumns, kEach = kPiece<Matrix>;
  return kColumns % kEach == 0 ? 16 : 16 / kEach * min(kEach, kColumns - column);
}

/// Starts copying the first `bytes` of a piece to shared memory, with zeros for the rest.
INLINE void copy_piece(char* to, const void* from, int bytes) {
#if BURNISH_FEATURES >= 80
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes)
               : "memory");
#else
  Piece piece{};
  if (bytes) piece = *reinterpret_cast<const Piece*>(from);
  UNROLL for (int i = 0; i < 4; ++i) piece.words[i] &= __funnelshift_lc(~0u, 0, max(0, 8 * (bytes - 4 * i)));
  *reinterpret_cast<Piece*>(to) = piece;
#endif
}

INLINE void commit_copies() {
#if BURNISH_FEATURES >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `Pending` of this thread's committed groups are unfinished.
template <int Pending>
INLINE void await_copies() {
#if BURNISH_FEATURES >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace burnish::kernel
