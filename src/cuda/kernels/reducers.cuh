// The ways of combining many values into one.
#pragma once

#include "ir/scalar.h"
#include "vec.cuh"

namespace burnish::kernel {

template <class T>
INLINE T extreme(bool lowest) {
  if constexpr (kSame<T, float> || kSame<T, double>) {
    return lowest ? -infinity<T>() : infinity<T>();
  } else if constexpr (kSame<T, bool>) {
    return !lowest;
  } else {
    const T smallest = T(-1) < T(0) ? T(1ull << (8 * sizeof(T) - 1)) : T(0);
    return lowest ? smallest : T(~smallest);
  }
}

template <class T>
struct Add {
  using Type = T;
  static INLINE T start() { return 0; }
  static INLINE T combine(T a, T b) { return a + b; }
};

template <class T>
struct Multiply {
  using Type = T;
  static INLINE T start() { return 1; }
  static INLINE T combine(T a, T b) { return a * b; }
};

template <class T>
struct Largest {
  using Type = T;
  static INLINE T start() { return extreme<T>(true); }
  static INLINE T combine(T a, T b) { return scalar::max(a, b); }
};

template <class T>
struct Smallest {
  using Type = T;
  static INLINE T start() { return extreme<T>(false); }
  static INLINE T combine(T a, T b) { return scalar::min(a, b); }
};

/// Combines the values of the threads that have the same `threadIdx.x % Apart`, and gives each of them the result.
/// Both counts are powers of two. The whole block calls it. Fewer than 32 `Threads` are teams within each warp.
template <class Reducer, int Threads, int Apart, int V>
INLINE void combine_threads(typename Reducer::Type (&values)[V]) {
  using T = typename Reducer::Type;
  using Shuffled = If<(sizeof(T) < 4), int, T>;
  UNROLL for (int distance = Apart; distance < least(Threads, 32); distance *= 2) {
    UNROLL for (T& value : values) value = Reducer::combine(value, T(__shfl_xor_sync(~0u, Shuffled(value), distance)));
  }
  constexpr int kStep = most(Apart, 32);
  if constexpr (Threads > kStep) {
    __shared__ Vec<T, V> parts[Threads / kStep][Apart];
    if (threadIdx.x % kStep < Apart) parts[threadIdx.x / kStep][threadIdx.x % Apart] = Vec<T, V>::of(values);
    __syncthreads();
    UNROLL for (int part = 0; part < Threads / kStep; ++part) {
      const Vec<T, V> next = parts[part][threadIdx.x % Apart];
      UNROLL for (int i = 0; i < V; ++i) values[i] = part ? Reducer::combine(values[i], next[i]) : next[i];
    }
  }
}

}  // namespace burnish::kernel
