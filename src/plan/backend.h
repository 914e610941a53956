// What the engine asks of a device.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/log.h"
#include "burnish/tensor.h"
#include "ir/graph.h"

namespace burnish::plan {

using Deadline = std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

/// For each axis of a graph's first outputs, the later output that says how many of its positions are real, if one
/// does.
using OutputCounts = std::vector<std::vector<std::optional<size_t>>>;

struct PlanOptions {
  /// Times rival candidates. Without it the cost estimate alone decides, the same way every time.
  bool tune = true;
  /// The most scratch memory that one step may use.
  std::optional<size_t> workspace;
  ProgressCallback progress;
  /// For a plan that is one of many: the graph with symbolic shapes, which outlives the backend's use, and the sizes at
  /// which `ir::specialize_lightly` gave this one. Such a plan is never tuned or saved.
  const ir::Graph* general = nullptr;
  ir::Bindings sizes;
};

struct StepInfo {
  /// The model's layers that the step covers. Empty for a copy that the planner added.
  std::vector<std::string> layers;
  std::string tactic;
  /// The type that it computes in.
  DType precision = DType::f32;
  /// Its arithmetic, at 2 for each multiply-add, and the least memory traffic that it could do with.
  double operations = 0, bytes = 0;
};

/// The most that a device can do in a microsecond. Zero means unknown.
struct Limits {
  double operations = 0, bytes = 0;
};

struct PlanInfo {
  std::vector<StepInfo> steps;
  /// The arena of one call, the largest set of its buffers alive at once, and the weights as packed for the device.
  size_t arena_bytes = 0, live_bytes = 0, weight_bytes = 0;
  /// Whether the arena belongs to the backend, so that keeping the plan costs none of it.
  bool shares_arena = false;
};

/// A graph made ready to run at one set of shapes. Any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  /// The engine has checked types and shapes. Tensors lie on the host or the plan's device; inputs have any strides and
  /// outputs are contiguous. If all lie on a GPU this only enqueues work on `stream`, and otherwise it waits for the
  /// end.
  virtual void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream) const = 0;
  /// Runs as `run` does, waits, and gives each step's time in microseconds.
  virtual std::vector<double> profile(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                      Stream stream) const = 0;
  virtual const PlanInfo& info() const = 0;
  /// What `Backend::restore` needs beside the graph. It holds no weights.
  virtual std::string save() const = 0;
};

/// One engine's use of one device. Its plans share packed weights, and may outlive it. Safe from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device device() const = 0;
  /// The hardware, for people: "NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;
  /// Equal for two backends when one's saved plans suit the other.
  virtual std::string fingerprint() const = 0;
  /// Whether values stored as `dtype` are computed as such, and not widened.
  virtual bool computes_in(DType dtype) const = 0;
  /// Whether it can multiply f32 values as TF32, which is a precision with no type of its own.
  virtual bool has_tf32() const { return false; }
  /// Lets all later plans do so, but for these layers.
  virtual void allow_tf32(const std::set<std::string>& /*except_layers*/) {}
  /// Whether it has kernels for 2:4 sparse weights. Their tactic is named "sparse".
  virtual bool has_sparse_kernels() const { return false; }
  /// Lets all later plans leave anything in the positions past these counts.
  virtual void allow_unwritten(const OutputCounts& /*counts*/) {}
  /// For steps of that precision. Only profiles ask, so it may take a moment to measure them.
  virtual Limits limits(DType /*precision*/) const { return {}; }

  /// Has all tuning stop in time for plans to be ready by then.
  virtual void set_deadline(Deadline /*deadline*/) {}

  /// `graph` has constant shapes.
  virtual std::unique_ptr<Plan> plan(const ir::Graph& graph, const PlanOptions& options) = 0;
  /// The saved plan, with no timing or compiling; or null if it cannot be used here, as when it needs an absent
  /// library. After a refit, `graph` may differ from the one that was planned, and need kernels that were not saved.
  virtual std::unique_ptr<Plan> restore(const ir::Graph& graph, std::string_view saved) = 0;

  /// Tunes, compiles and loads whatever plans of `general` will need at sizes among `samples`, so that making one is
  /// quick. Gives what `restore_cover` needs, which is empty for a backend with nothing to keep.
  virtual std::string cover(const ir::Graph& /*general*/, std::span<const ir::Bindings> /*samples*/,
                            const ProgressCallback& /*progress*/) {
    return {};
  }
  /// The same with no timing or compiling. False if `saved` cannot be used here.
  virtual bool restore_cover(const ir::Graph& /*general*/, std::span<const ir::Bindings> /*samples*/,
                             std::string_view /*saved*/) {
    return true;
  }

  /// Uninitialised, contiguous memory on the device.
  virtual Tensor allocate(DType dtype, Sizes shape, Stream stream) = 0;
  /// Copies between contiguous tensors of one type and shape, on the host or the device, and waits.
  virtual void copy(const Tensor& from, const Tensor& to, Stream stream) = 0;
  /// Waits for the work enqueued on `stream`.
  virtual void synchronize(Stream stream) = 0;
};

}  // namespace burnish::plan
