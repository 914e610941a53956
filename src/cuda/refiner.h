// A short kernel's time depends on its neighbours, and a long one's on the power that the others leave it. So the
// runners-up of a plan's contests are tried in place, timing the whole.
#pragma once

#include "burnish/log.h"
#include "cuda/kernel_set.h"
#include "cuda/schedule.h"

namespace burnish::cuda {

struct Refining {
  const Gpu& gpu;
  const Target& target;
  Catalogue& catalogue;
  KernelSet& kernels;
  /// A step's timed candidates, fastest first.
  std::function<std::span<const saved::Pick>(const Step&)> ranking;
  /// Asked before each trial.
  std::function<bool()> must_stop;
  const ProgressCallback& progress;
};

/// `plan`, with the changes that made it faster.
saved::Plan refine(const Refining& refining, saved::Plan plan);

}  // namespace burnish::cuda
