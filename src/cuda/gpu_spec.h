#pragma once

#include <cstddef>
#include <string_view>

#include "burnish/tensor.h"

namespace burnish::cuda {

/// What planning needs to know of a GPU. It can describe one that is not present.
struct GpuSpec {
  /// It lasts as long as the process. Every tactic copies a spec, so that must not allocate.
  std::string_view name;
  /// The compute capability, as major * 10 + minor.
  int arch = 0;
  /// The generation whose instructions kernels may use: `arch`, unless an older chip's paths are being tested.
  int features = 0;
  int sm_count = 0;
  size_t shared_per_block = 0, shared_per_sm = 0, l2_bytes = 0;
  /// Bytes a microsecond.
  double memory_rate = 0;
  /// Cycles a microsecond, at the most.
  double clock_rate = 0;

  /// Also thread block clusters and bulk copies.
  bool has_dependent_launch() const { return features >= 90; }
  /// Whether tensor cores multiply that type, which for f32 means as TF32.
  bool multiplies(DType dtype) const {
    if (dtype == DType::bf16 || dtype == DType::f32) return features >= 80;
    return dtype == DType::f8e4m3 ? features >= 89 : dtype == DType::f16 || dtype == DType::i8;
  }
  bool has_wgmma() const { return arch == 90 && features == 90; }
};

}  // namespace burnish::cuda
