// Padding. A thread makes a few columns of one row, and only the axes of the rows are padded.
#pragma once

#include "matrix.cuh"

namespace burnish::kernel {

enum class PadMode { constant, reflect, edge, wrap };

/// The axes, innermost first: each one's input size, output size and padding before.
template <long long... Axes>
struct PadAxes {
  template <PadMode>
  static INLINE Index source(Unsigned, bool&) {
    return 0;
  }
};
template <long long In, long long Out, long long Before, long long... Rest>
struct PadAxes<In, Out, Before, Rest...> {
  /// The input element that output element `index` takes. Clears `inside` if it takes the constant.
  template <PadMode Mode>
  static INLINE Index source(Unsigned index, bool& inside) {
    const Index in = size<In>(), out = size<Out>();
    Index i = Index(index % out) - size<Before>();
    if constexpr (In != Out) {
      const Index period = Mode == PadMode::reflect ? 2 * in - 2 : in;
      if (Mode == PadMode::constant) inside &= i >= 0 && i < in;
      if (Mode == PadMode::edge) i = min(max(i, Index(0)), in - 1);
      if constexpr (Mode == PadMode::wrap || Mode == PadMode::reflect) {
        if (period > 0) i = (i % period + period) % period;
        if (i >= in || period <= 0) i = period > 0 ? period - i : 0;
      }
    }
    return i + in * PadAxes<Rest...>::template source<Mode>(index / out, inside);
  }
};

template <class P>
INLINE void pad(const P& p) {
  constexpr int V = P::kVector;
  const Index vectors = ceil_div(decltype(p.y)::kColumns, V), row = thread_index() / vectors,
              column = thread_index() % vectors * V;
  if (row >= p.rows) return;
  bool inside = true;
  const Index source = P::Axes::template source<P::kMode>(row, inside);
  await_inputs();
  Wide<typename decltype(p.y)::Element> values[V];
  if (inside) {
    const auto found = p.x.template load<V>(source, column);
    UNROLL for (int i = 0; i < V; ++i) values[i] = found[i];
  } else if constexpr (P::kMode == PadMode::constant) {
    UNROLL for (auto& value : values) value = p.value.get(0, 0);
  }
  p.y.store(row, column, Vec<typename decltype(p.y)::Element, V>::of(values));
}

}  // namespace burnish::kernel
