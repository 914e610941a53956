// Access to a tensor of any strides as rows and columns.
#pragma once

#include "chain.cuh"
#include "sizes.cuh"

namespace burnish::kernel {

/// Where a row starts. The arguments are the stride and size of each row axis, innermost first, and the outermost has
/// no size.
template <long long Stride, long long... Rest>
struct Rows {
  static INLINE Index offset(Index row) { return row * size<Stride>(); }
};
template <long long Stride, long long Size, long long... Rest>
struct Rows<Stride, Size, Rest...> {
  static INLINE Index offset(Index row) {
    return Index(Unsigned(row) % size<Size>()) * size<Stride>() + Rows<Rest...>::offset(Unsigned(row) / size<Size>());
  }
};

/// An aligned access of up to Width elements is safe even where it passes the last column. Loads are ordinary ones: a
/// non-coherent load could be moved above `await_inputs`.
template <class T, long long Columns, long long ColumnStride, int Width, class RowMap>
struct Matrix {
  using Element = T;
  static constexpr auto kColumns = size<Columns>();
  static constexpr auto kColumnStride = size<ColumnStride>();
  T* data;

  static INLINE Index offset(Index row, Index column) { return RowMap::offset(row) + column * kColumnStride; }
  INLINE T* at(Index offset) const {
    __builtin_assume(__isGlobal(data));
    return data + offset;
  }

  /// `column` is a multiple of V and in range. Elements past the last column are unspecified.
  template <int V>
  INLINE Vec<T, V> load(Index row, Index column) const {
    const T* from = at(offset(row, column));
    if constexpr (V <= Width) return *reinterpret_cast<const Vec<T, V>*>(from);
    Vec<T, V> result{};
    constexpr int kPiece = least(V, Width);
    UNROLL for (int i = 0; i < V; i += kPiece) {
      if (!has<V>(column, i)) break;
      const auto piece = *reinterpret_cast<const Vec<T, kPiece>*>(from + i * kColumnStride);
      UNROLL for (int j = 0; j < kPiece; ++j) result.put(i + j, piece.stored(j));
    }
    return result;
  }

  template <int V>
  INLINE void store(Index row, Index column, const Vec<T, V>& value) const {
    T* to = at(offset(row, column));
    if constexpr (V <= Width) {
      *reinterpret_cast<Vec<T, V>*>(to) = value;
    } else {
      UNROLL for (int i = 0; i < V; i += Width) {
        if (!has<V>(column, i)) break;
        Vec<T, Width> piece{};
        UNROLL for (int j = 0; j < Width; ++j) piece.put(j, value.stored(i + j));
        *reinterpret_cast<Vec<T, Width>*>(to + i * kColumnStride) = piece;
      }
    }
  }

  INLINE Wide<T> get(Index row, Index column) const { return load<1>(row, column)[0]; }
  INLINE void set(Index row, Index column, Wide<T> value) const { store<1>(row, column, Vec<T, 1>::of({value})); }

  template <int V>
  static INLINE bool has(Index column, int i) {
    return i == 0 || constant_or(kColumns, 1) % V == 0 || column + i < kColumns;
  }
};

/// The operands of P's epilogue, at V neighbouring columns.
template <class P, int V>
using Extras = typename P::template Extras<V>;

template <int V, class P>
INLINE Extras<P, V> fetch_extras(const P& p, Index row, Index column) {
  Extras<P, V> extras;
  p.fetch_constants(extras, row, column);
  p.fetch_activations(extras, row, column);
  return extras;
}

/// The i-th of `count` pieces of work, in the direction that `Errands::goes_backwards` asks for.
INLINE unsigned in_order(unsigned i, unsigned count) { return Given<int, sizeof(Errands) - 8>{} ? count - 1 - i : i; }
INLINE unsigned own_block() { return in_order(blockIdx.x, gridDim.x); }
INLINE Unsigned thread_index() { return Unsigned(own_block()) * blockDim.x + threadIdx.x; }

}  // namespace burnish::kernel
