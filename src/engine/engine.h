#pragma once

#include <memory>
#include <span>
#include <vector>

#include "burnish/engine.h"
#include "engine/plan_cache.h"
#include "engine/program.h"
#include "import/provenance.h"
#include "plan/backend.h"

namespace burnish {

namespace engine {
class Segments;
}

struct Engine::Impl {
  engine::Program program;
  std::shared_ptr<plan::Backend> backend;
  Device device;
  std::vector<TensorInfo> inputs, outputs;
  /// The plan for the shapes that the engine is tuned for, if there are any.
  std::unique_ptr<const engine::ShapedPlan> tuned;
  mutable engine::PlanCache other_plans;
  /// Set if the graph has control nodes. It then has the plans, and this has none.
  std::shared_ptr<const engine::Segments> segments;

  /// The plan for these tensors' shapes, made if need be; one tensor for each input. It lives no longer than the
  /// engine.
  engine::ShapedPlanPtr plan_for(std::span<const Tensor> tensors) const;
};

namespace engine {

/// What to do when a program holds no plan that suits the backend. `wait` leaves it to the first call.
enum class IfNoPlan { plan, plan_and_say_so, fail, wait };

/// Puts `program` on a device, with its saved plan for that device or a new, tuned one.
Engine make_engine(Program program, std::shared_ptr<plan::Backend> backend, IfNoPlan if_no_plan,
                   const ProgressCallback& progress = {});

/// Says so if the engine's device lacks the precision that it was built for.
void report_widening(const Engine& engine);

/// A network's unoptimised graph, with the outputs and shapes that the options choose.
struct Imported {
  ir::Graph graph;
  ShapeChoice shapes;
  /// The options' and the model's own.
  Metadata metadata;
};
Imported import_network(const Network& network, const BuildOptions& options,
                        importer::Provenance* provenance = nullptr);

/// Optimises an imported graph, and sets its precision. `stored_bytes` is as in `Provenance`.
Program make_program(ir::Graph graph, const BuildOptions& options, const ShapeChoice& shapes,
                     std::optional<size_t> stored_bytes = {});

/// `build`, for a graph that is already imported, and whose inputs have the shapes in `shapes`. Of `options`, it leaves
/// the device, shapes, bounds and outputs to its caller.
Engine build_graph(ir::Graph graph, std::unique_ptr<plan::Backend> backend, const BuildOptions& options = {},
                   const ShapeChoice& shapes = {}, importer::Provenance provenance = {});

}  // namespace engine
}  // namespace burnish
