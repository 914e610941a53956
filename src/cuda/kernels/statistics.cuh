// From the results of moments.cuh to the mean and the inverse deviation of each group of kGroup columns, by a block.
// Both are written for every column.
#pragma once

#include "matrix.cuh"
#include "reducers.cuh"

namespace burnish::kernel {

template <class P>
INLINE void statistics(const P& p) {
  constexpr Index kGroups = decltype(p.x)::kColumns / P::kGroup;
  const Index image = blockIdx.x / kGroups, first = blockIdx.x % kGroups * P::kGroup;
  await_inputs();
  // Sums are moved from each column's pivot to the group's, in double, where nothing that matters cancels.
  const double pivot = p.x.get(image * P::kLength, first);
  double totals[2] = {};
  for (Index i = threadIdx.x; i < P::kGroup * P::kParts; i += P::kThreads) {
    const Index column = first + i % P::kGroup, part = image * P::kParts + i / P::kGroup;
    const double shift = p.x.get(image * P::kLength, column) - pivot, sum = p.moments.get(2 * part, column);
    const double count = i < P::kGroup ? Index(P::kLength) : 0;  // the first part speaks for all the rows
    totals[0] += sum + count * shift;
    totals[1] += p.moments.get(2 * part + 1, column) + (2 * sum + count * shift) * shift;
  }
  combine_threads<Add<double>, P::kThreads, 1>(totals);
  const double count = double(P::kLength) * P::kGroup, offset = totals[0] / count, mean = pivot + offset;
  const double variance = scalar::max(totals[1] / count - offset * offset, 0.0);
  const float scale = rsqrt(variance + (P::kCentred ? 0 : mean * mean) + P::kEpsilon);
  for (Index i = threadIdx.x; i < P::kGroup; i += P::kThreads) {
    p.mean.set(image, first + i, P::kCentred ? mean : 0);
    p.scale.set(image, first + i, scale);
  }
}

}  // namespace burnish::kernel
