// GPUs that are only described, for planning and compiling on any machine.
#pragma once

#include <span>
#include <string>

#include "cuda/jit.h"
#include "cuda/lowering.h"
#include "cuda/schedule.h"

namespace burnish::testing {

inline const cuda::GpuSpec kT4{"T4", 75, 75, 40, 64 << 10, 64 << 10, 4 << 20, 270e3};
inline const cuda::GpuSpec kA10{"A10", 86, 86, 72, 99 << 10, 100 << 10, 6 << 20, 510e3};
inline const cuda::GpuSpec kH100{"H100", 90, 90, 132, 227 << 10, 228 << 10, 50 << 20, 2850e3};
inline const cuda::GpuSpec kRtx5090{"RTX5090", 120, 120, 170, 99 << 10, 100 << 10, 96 << 20, 1520e3};

inline cuda::Schedule plan_by_estimate(const ir::Graph& graph, const cuda::Target& target,
                                       std::span<const cuda::Axes> varying = {}) {
  cuda::Catalogue catalogue(cuda::lower(graph, target, varying), nullptr);
  return catalogue.schedule(catalogue.choose_by_estimate()).value();
}

inline bool compiles(const std::string& source, const cuda::GpuSpec& gpu) {
  return cuda::compile(source, gpu.arch).substr(1, 3) == "ELF";
}

}  // namespace burnish::testing
