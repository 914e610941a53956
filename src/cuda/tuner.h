#pragma once

#include "cuda/kernel_set.h"
#include "cuda/schedule.h"
#include "plan/backend.h"

namespace burnish::cuda {

/// Decides every contest by timing, or from the timing cache. `context` names whatever else the times depend on. With a
/// deadline, the likeliest candidates go first, and a contest that is cut short is not cached.
saved::Plan tune(const Gpu& gpu, const Target& target, Catalogue& catalogue, const std::string& context,
                 std::optional<plan::Deadline> deadline, const ProgressCallback& progress);

}  // namespace burnish::cuda
