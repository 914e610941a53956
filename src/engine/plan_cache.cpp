#include "engine/plan_cache.h"

#include <algorithm>
#include <atomic>

namespace burnish::engine {
namespace {

uint64_t hash_shapes(std::span<const Tensor> tensors) {
  uint64_t hash = 0;
  for (const Tensor& tensor : tensors)
    for (const int64_t size : tensor.shape()) hash = (hash + size) * 0x9e3779b97f4a7c15;
  return hash;
}

}  // namespace

ShapedPlan::ShapedPlan(const ir::Graph& graph, std::unique_ptr<plan::Plan> made) : plan(std::move(made)) {
  for (const ir::Port& input : graph.inputs) inputs.push_back(graph.sizes(input.value));
  for (const ir::Port& output : graph.outputs) {
    outputs.push_back(graph.sizes(output.value));
    output_bytes.push_back(element_count(outputs.back()) * size_of(graph.type(output.value).dtype));
  }
  for (const plan::StepInfo& step : plan->info().steps)
    steps.push_back({step.layers, step.tactic, step.precision, step.operations, step.bytes});
}

bool ShapedPlan::takes(std::span<const Tensor> tensors) const {
  return std::ranges::equal(tensors, inputs, {}, &Tensor::shape);
}

ShapedPlanPtr PlanCache::find(std::span<const Tensor> inputs) const {
  const uint64_t hash = hash_shapes(inputs);
  const std::shared_lock lock(entries_mutex_);
  for (const Entry& entry : entries_) {
    if (entry.hash != hash || !entry.plan->takes(inputs)) continue;
    const std::atomic_ref used(entry.used);
    if (used.load(std::memory_order_relaxed) != clock_) used.store(clock_, std::memory_order_relaxed);
    return entry.plan;
  }
  return nullptr;
}

ShapedPlanPtr PlanCache::find_or_make(std::span<const Tensor> inputs, const std::function<ShapedPlanPtr()>& make) {
  const std::lock_guard making(making_);
  if (ShapedPlanPtr found = find(inputs)) return found;
  ShapedPlanPtr made = make();

  // Freeing a plan may wait for the device, so it happens after the lock below is released.
  std::vector<ShapedPlanPtr> dropped;
  const std::lock_guard lock(entries_mutex_);
  entries_.push_back({hash_shapes(inputs), clock_++, made});
  while (entries_.size() > 1 && is_over_limit()) {
    const auto oldest = std::ranges::min_element(entries_.begin(), entries_.end() - 1, {}, &Entry::used);
    dropped.push_back(std::move(oldest->plan));
    entries_.erase(oldest);
  }
  return made;
}

bool PlanCache::is_over_limit() const {
  size_t bytes = 0;
  for (const Entry& entry : entries_)
    if (const plan::PlanInfo& info = entry.plan->plan->info(); !info.shares_arena) bytes += info.arena_bytes;
  return entries_.size() > kMaxPlans || bytes > kMaxArenaBytes;
}

}  // namespace burnish::engine
