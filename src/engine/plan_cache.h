#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <vector>

#include "burnish/engine.h"
#include "plan/backend.h"

namespace burnish::engine {

/// A plan, with the shapes that it was made for.
struct ShapedPlan {
  std::unique_ptr<plan::Plan> plan;
  std::vector<Sizes> inputs, outputs;
  std::vector<size_t> output_bytes;
  std::vector<Step> steps;

  /// `graph` is the one that `plan` was made from.
  ShapedPlan(const ir::Graph& graph, std::unique_ptr<plan::Plan> plan);
  /// `tensors` has one tensor for each input.
  bool takes(std::span<const Tensor> tensors) const;
};

using ShapedPlanPtr = std::shared_ptr<const ShapedPlan>;

/// The plans for the shapes used most recently. Safe from any thread.
class PlanCache {
 public:
  static constexpr size_t kMaxPlans = 64;
  /// The most that the plans' arenas add up to, unless the newest alone is larger.
  static constexpr size_t kMaxArenaBytes = size_t{2} << 30;

  /// Null if there is none. It allocates nothing, and never waits for a plan to be made.
  ShapedPlanPtr find(std::span<const Tensor> inputs) const;
  /// Plans are made one at a time, so that threads that meet the same new shape share one.
  ShapedPlanPtr find_or_make(std::span<const Tensor> inputs, const std::function<ShapedPlanPtr()>& make);

 private:
  struct Entry {
    uint64_t hash;
    /// `clock_` when it was last found. Readers write it, through `std::atomic_ref`.
    mutable uint64_t used;
    ShapedPlanPtr plan;
  };

  bool is_over_limit() const;

  std::mutex making_;
  mutable std::shared_mutex entries_mutex_;
  std::vector<Entry> entries_;
  /// Ticks only when a plan is added, so that repeated calls write nothing to the entries.
  uint64_t clock_ = 0;
};

}  // namespace burnish::engine
