// Reduces each run to one value, for runs that lie along memory.
#pragma once

#include "runs.cuh"

namespace burnish::kernel {

template <class P>
INLINE void reduce_runs(const P& p) {
  using Reducer = typename P::Reducer;
  using T = typename Reducer::Type;
  Run<P> run{p};
  if (run.index >= p.runs) return;
  await_inputs();
  run.load();
  T value[] = {Reducer::start()};
  run.for_each_element([&](T x) { value[0] = Reducer::combine(value[0], x); });
  combine_threads<Reducer, P::kTeam, 1>(value);
  if (threadIdx.x % P::kTeam == 0)
    p.y.set(run.index, 0, P::kMean ? scalar::div(value[0], T(T(decltype(p.x)::kColumns) * P::kRun)) : value[0]);
}

}  // namespace burnish::kernel
