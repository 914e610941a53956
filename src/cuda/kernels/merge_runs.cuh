// A later pass of ranking: every kWays runs become one. An entry's place is the number of entries before it in all of
// them, which its thread finds by bisecting each.
#pragma once

#include "ranking.cuh"

namespace burnish::kernel {

template <class P>
INLINE void merge_runs(const P& p) {
  using E = Entry<typename P::Key>;
  const Unsigned index = thread_index();
  if (index >= p.entries) return;
  const Index row = index / p.given_kept, group = index % p.given_kept / p.span, run = p.given_run;
  const Index count = lesser(p.span, p.given_kept - group * p.span);
  const E* all = reinterpret_cast<const E*>(p.x.data);
  const E* runs = all + row * p.given_kept + group * p.span;
  await_inputs();
  const E own = all[index];
  Index before[P::kWays] = {};
  for (Index step = p.first_step; step > 0; step /= 2) {
    // No load depends on a branch, so those of one step overlap.
    UNROLL for (int way = 0; way < P::kWays; ++way) {
      const Index tried = before[way] + step, end = way * run + lesser(tried, run);
      const E other = runs[lesser(end, count) - 1];
      if ((tried <= run) & (end <= count) & (other < own)) before[way] = tried;
    }
  }
  Index place = 0;
  UNROLL for (int way = 0; way < P::kWays; ++way) place += before[way];
  if (place < p.run) put_in_run(p, row, group, place, own);
}

}  // namespace burnish::kernel
