// Padding. A thread makes one element.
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
  const Index index = thread_index();
  if (index >= p.rows) return;
  bool inside = true;
  const Index source = P::Axes::template source<P::kMode>(index, inside);
  await_inputs();
  if constexpr (P::kMode == PadMode::constant)
    p.y.set(index, 0, inside ? p.x.get(source, 0) : p.value.get(0, 0));
  else
    p.y.set(index, 0, p.x.get(source, 0));
}

}  // namespace burnish::kernel
