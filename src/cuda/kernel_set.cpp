#include "cuda/kernel_set.h"

#include <set>

#include "cuda/jit.h"
#include "cuda/workers.h"

namespace burnish::cuda {

void KernelSet::add(const SavedKernels& kernels) {
  for (const saved::Kernel& kernel : kernels) entries_[kernel.digest()] = {kernel, gpu_->load(kernel)};
}

bool KernelSet::has(const Launch& launch) const { return launch.digest.empty() || entries_.contains(launch.digest); }

void KernelSet::compile(std::span<const Launch* const> launches, const ProgressCallback& progress) {
  std::vector<const Launch*> missing;
  std::set<std::string_view> seen;
  for (const Launch* launch : launches)
    if (!has(*launch) && seen.insert(launch->digest).second) missing.push_back(launch);
  std::vector<std::string> cubins(missing.size());
  const auto work = [&](size_t i) { cubins[i] = cuda::compile(missing[i]->source, gpu_->spec().arch); };
  work_in_parallel(missing.size(), work, progress, "compiling kernels");

  for (size_t i = 0; i < missing.size(); ++i) {
    const Launch& launch = *missing[i];
    saved::Kernel& kernel = entries_[launch.digest].kernel;
    kernel.set_digest(launch.digest);
    kernel.set_cubin(std::move(cubins[i]));
    kernel.set_entry(launch.entry);
    kernel.set_shared_bytes(launch.shared_bytes);
    kernel.set_is_small(element_count(launch.grid) * launch.threads <= 2048 * gpu_->spec().sm_count);
  }
}

Function KernelSet::function(const Launch& launch) {
  if (launch.digest.empty()) return nullptr;
  Entry& entry = entries_.at(launch.digest);
  if (!entry.function) entry.function = gpu_->load(entry.kernel);
  return entry.function;
}

SavedKernels KernelSet::save(std::span<const Launch* const> launches) const {
  SavedKernels kernels;
  std::set<std::string_view> seen;
  for (const Launch* launch : launches)
    if (!launch->digest.empty() && seen.insert(launch->digest).second)
      *kernels.Add() = entries_.at(launch->digest).kernel;
  return kernels;
}

}  // namespace burnish::cuda
