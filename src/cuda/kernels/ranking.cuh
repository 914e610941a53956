// What the kernels that rank share. An element becomes an entry, and entries in ascending order are in TopK's order. No
// two of a row are equal, so that order is unique, however it is reached.
//
// A long row is ranked in passes. Each leaves `p.kept` entries of a row, as sorted runs of `p.run`, of which only the
// last may be shorter. The last pass leaves one run, and writes only its columns.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key column, key;

  static INLINE Entry after_all() { return {~Key(0), ~Key(0)}; }
  INLINE bool operator<(const Entry& other) const {
    if constexpr (sizeof(Key) == 4) return (1ull * key << 32 | column) < (1ull * other.key << 32 | other.column);
    return key < other.key || (key == other.key && column < other.column);
  }
};

template <class T>
using EntryOf = Entry<If<sizeof(T) == 8, unsigned long long, unsigned>>;

/// As in `scalar::ranks_before`, the two zeros are equal, and so are all NaNs, which are larger than any number.
template <bool Largest, class T>
INLINE EntryOf<T> entry_of(T value, Index column) {
  using Key = decltype(EntryOf<T>::key);
  constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
  Key key;
  if constexpr (kSame<T, float> || kSame<T, double>) {
    bit_copy(key, value);
    key = value != value ? ~Key(0) : value < 0 ? ~key : key | kSign;
  } else {
    key = T(-1) < T(1) ? Key(value) ^ kSign : Key(value);
  }
  return {Key(column), Largest ? ~key : key};
}

INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }

/// A bitonic sort by a whole block, which must have met at a barrier since the entries were written, and ends at one.
/// Every exchange puts the lesser entry first, so the places from `count` up to a power of two need not exist.
template <int Threads, class E>
INLINE void sort_by_block(E* entries, Unsigned count) {
  for (Unsigned sorted = 1; sorted < count; sorted *= 2) {
    for (Unsigned gap = sorted; gap > 0; gap /= 2) {
      for (Unsigned pair = threadIdx.x;; pair += Threads) {
        const Unsigned low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == sorted ? 2 * sorted - 1 : gap);
        if (low >= count) break;
        if (high >= count) continue;
        const E a = entries[low], b = entries[high];
        if (b < a) entries[low] = b, entries[high] = a;
      }
      __syncthreads();
    }
  }
}

/// Leaves an entry at a place in one of a row's runs.
template <class P, class E>
INLINE void put_in_run(const P& p, Index row, Index run, Index place, const E& entry) {
  if constexpr (P::kIsLast)
    p.y.set(row, place, entry.column);
  else
    reinterpret_cast<E*>(p.y.data)[row * p.kept + run * p.run + place] = entry;
}

}  // namespace burnish::kernel
