#pragma once

#include <memory>

#include "cuda/kernel_set.h"
#include "cuda/schedule.h"
#include "cuda/scratch.h"
#include "cuda/weights.h"
#include "plan/backend.h"

namespace burnish::cuda {

/// What a plan takes from its engine.
struct Resources {
  const Gpu& gpu;
  KernelSet& kernels;
  WeightStore& weights;
  /// Otherwise a call with indices waits, to report one that is out of range.
  bool has_safe_indices;
  /// Null for a plan that has arenas of its own.
  std::shared_ptr<SharedScratch> scratch;
};

/// A plan that runs `schedule`. Kernels that are missing are compiled. It saves `choices`, if any, with its kernels.
std::unique_ptr<plan::Plan> make_plan(const Resources& resources, const Target& target, Schedule schedule,
                                      std::optional<saved::Plan> choices, const ProgressCallback& progress = {});

}  // namespace burnish::cuda
