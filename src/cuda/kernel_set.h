#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "burnish/log.h"
#include "burnish/proto/cuda_plan.pb.h"
#include "cuda/gpu.h"

namespace burnish::cuda {

using SavedKernels = google::protobuf::RepeatedPtrField<saved::Kernel>;

/// Generated kernels, compiled and loaded once for each source. Not thread-safe.
class KernelSet {
 public:
  explicit KernelSet(const Gpu& gpu) : gpu_(&gpu) {}

  /// Loads them too.
  void add(const SavedKernels& kernels);
  bool has(const Launch& launch) const;
  /// Compiles those that are missing, in parallel.
  void compile(std::span<const Launch* const> launches, const ProgressCallback& progress = {});

  // These two are for launches that it `has`.
  Function function(const Launch& launch);
  SavedKernels save(std::span<const Launch* const> launches) const;

 private:
  struct Entry {
    saved::Kernel kernel;
    Function function;
  };

  const Gpu* gpu_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace burnish::cuda
