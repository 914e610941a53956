// Max and average pooling, with fixed or adaptive windows. A thread makes a few channels of one pixel.
#pragma once

#include "reducers.cuh"
#include "window.cuh"

namespace burnish::kernel {

/// The taps of one output along one axis: `count` of them from `first`, of which the average divides by `divisor`.
template <class P, class A>
struct Taps {
  static constexpr int longest(int in, int out) {
    return P::kAdaptive ? ceil_div(in, out) + (in % out != 0) : A::kSize;
  }
  /// The most taps of any output, and a constant that is near enough to that for sizing loops.
  const int most = longest(A::kIn, A::kOut);
  static constexpr int kLikely = longest(constant_or(A::kIn, 9), constant_or(A::kOut, 1));
  int first, count = most, divisor = 0;

  INLINE explicit Taps(int out) : first(A::origin(out)) {
    if constexpr (P::kAdaptive) {
      first = (long long)out * A::kIn / A::kOut;
      divisor = count = ceil_div((out + 1ll) * A::kIn, A::kOut) - first;
    } else {
      for (int i = 0; i < most; ++i) divisor += P::kCountPadding ? at(i) < A::kIn + A::kAfter : has(i);
    }
  }
  INLINE int at(int i) const { return first + i * A::kDilation; }
  INLINE bool has(int i) const { return P::kAdaptive ? i < count : A::contains(at(i)); }
};

template <class P>
INLINE void pool(const P& p) {
  using Window = typename P::Main;
  using Reducer = typename P::Reducer;
  using T = typename Reducer::Type;
  constexpr int V = P::kVector;
  const int vectors = ceil_div(decltype(p.y)::kColumns, V);
  const Index row = thread_index() / vectors, column = thread_index() % vectors * V;
  if (row >= p.rows) return;
  const Position out = Window::output(row);
  const Taps<P, typename Window::D> d(out.d);
  const Taps<P, typename Window::H> h(out.h);
  const Taps<P, typename Window::W> w(out.w);
  const int taps = d.most * h.most * w.most;

  T values[V];
  UNROLL for (T& value : values) value = Reducer::start();
  await_inputs();
  constexpr int kBatch = least(decltype(d)::kLikely * decltype(h)::kLikely * decltype(w)::kLikely, 9);
  for (int first = 0; first < taps; first += kBatch) {
    Vec<typename decltype(p.x)::Element, V> batch[kBatch];
    bool real[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      const int tap = first + i, a = tap / (h.most * w.most), b = tap / w.most % h.most, c = tap % w.most;
      real[i] = tap < taps && d.has(a) && h.has(b) && w.has(c);
      batch[i] = p.x.template load<V>(real[i] ? Window::input(out.row, d.at(a), h.at(b), w.at(c)).row : 0, column);
    }
    UNROLL for (int i = 0; i < kBatch * V; ++i) if (real[i / V]) values[i % V] =
        Reducer::combine(values[i % V], batch[i / V][i % V]);
  }
  if constexpr (kSame<Reducer, Add<T>>) {
    UNROLL for (T& value : values) value = scalar::div(value, T(d.divisor * h.divisor * w.divisor));
  }
  p.y.store(row, column, Vec<typename decltype(p.y)::Element, V>::of(values));
}

}  // namespace burnish::kernel
