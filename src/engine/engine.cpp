#include "engine/engine.h"

#include <algorithm>
#include <set>

#include "base/message.h"
#include "engine/devices.h"
#include "engine/file.h"
#include "engine/operators.h"
#include "engine/range_samples.h"
#include "engine/segments.h"
#include "engine/text.h"
#include "ir/data_sizes.h"
#include "ir/specialize.h"

namespace burnish {
namespace engine {
namespace {

std::vector<TensorInfo> describe_ports(const Program& program, const std::vector<ir::Port>& ports) {
  std::vector<TensorInfo> result;
  result.reserve(ports.size());
  const Symbols symbols = with_counts(program.symbols, program.graph);
  for (const ir::Port& port : ports) result.push_back(describe(port.name, program.graph.type(port.value), symbols));
  return result;
}

std::string why_no_plan(const Program& program, const plan::Backend& backend) {
  std::set<std::string> saved;
  for (const SavedPlan& plan : program.plans) saved.insert(fmt::format("{} (Burnish {})", plan.hardware, plan.release));
  return fmt::format("the engine has no usable plan for {} (Burnish {}); it was planned for {}", backend.name(),
                     BURNISH_VERSION, join(saved));
}

/// Offers `restore` the program's plan for `sizes`. If there is none that it takes, adds the one that `make` gives.
void restore_or_make(Program& program, const plan::Backend& backend, const ir::Bindings& sizes, IfNoPlan if_no_plan,
                     const std::function<bool(std::string_view)>& restore, const std::function<std::string()>& make) {
  const std::string fingerprint = backend.fingerprint();
  const auto is_ours = [&](const SavedPlan& plan) { return plan.fingerprint == fingerprint && plan.bindings == sizes; };
  const auto saved = std::ranges::find_if(program.plans, is_ours);
  if (saved != program.plans.end() && saved->release == BURNISH_VERSION && restore(saved->data)) return;

  if (if_no_plan == IfNoPlan::fail) fail("{}, and planning again is turned off", why_no_plan(program, backend));
  if (if_no_plan == IfNoPlan::plan_and_say_so)
    log_message(LogLevel::info, "{}. Planning again; save the engine to keep the new plan",
                why_no_plan(program, backend));
  std::string made = make();
  // What served the ranges is stale too, as when a refit has changed the kernels.
  std::erase_if(program.plans, [&](const SavedPlan& plan) {
    return plan.fingerprint == fingerprint && (plan.bindings == sizes || plan.bindings.empty());
  });
  program.plans.push_back({fingerprint, BURNISH_VERSION, sizes, backend.name(), std::move(made)});
}

std::unique_ptr<const ShapedPlan> tuned_plan(Program& program, plan::Backend& backend, const ir::Bindings& sizes,
                                             IfNoPlan if_no_plan, const ProgressCallback& progress) {
  const ir::Graph graph = specialize_at(program.graph, sizes);
  std::unique_ptr<plan::Plan> plan;
  restore_or_make(
      program, backend, sizes, if_no_plan,
      [&](std::string_view saved) { return (plan = backend.restore(graph, saved)) != nullptr; },
      [&] {
        plan = backend.plan(graph, {.tune = true, .workspace = program.workspace, .progress = progress});
        return plan->save();
      });
  return std::make_unique<ShapedPlan>(graph, std::move(plan));
}

/// What serves the declared ranges is saved as the plan for no sizes.
void cover_ranges(Program& program, plan::Backend& backend, IfNoPlan if_no_plan, const ProgressCallback& progress) {
  const std::vector<ir::Bindings> samples = sample_ranges(program.symbols);
  if (samples.empty()) return;
  restore_or_make(
      program, backend, {}, if_no_plan,
      [&](std::string_view saved) { return backend.restore_cover(program.graph, samples, saved); },
      [&] { return backend.cover(program.graph, samples, progress); });
}

void report_untuned(const Symbols& symbols, IfNoPlan if_no_plan) {
  if (if_no_plan == IfNoPlan::wait) return;
  std::vector<std::string> open;
  for (const auto& [name, symbol] : symbols)
    if (!symbol.opt) open.push_back("'" + name + "'");
  if (if_no_plan == IfNoPlan::fail)
    fail("the engine has no plan, as it was built with no size for {}, and planning again is turned off", join(open));
  log_message(LogLevel::info,
              "no size was given for {}, so each shape is planned at its first use, without tuning; build with "
              "shapes for the best speed",
              join(open));
}

}  // namespace

Engine make_engine(Program program, std::shared_ptr<plan::Backend> backend, IfNoPlan if_no_plan,
                   const ProgressCallback& progress) {
  auto impl = std::make_shared<Engine::Impl>();
  impl->inputs = describe_ports(program, program.graph.inputs);
  impl->outputs = describe_ports(program, program.graph.outputs);
  impl->device = backend->device();
  if (!program.is_segment) check_operators(program.graph, impl->device);
  if (program.precision == Precision::tf32) {
    std::set<std::string> kept;
    for (const WideLayer& wide : program.wide_layers) kept.insert(wide.layer);
    backend->allow_tf32(kept);
  }
  const auto sizes = tuned_sizes(program.symbols);
  if (!sizes && !program.is_segment) report_untuned(program.symbols, if_no_plan);
  if (ir::has_control(program.graph)) {
    impl->segments = std::make_shared<Segments>(program, backend, if_no_plan, progress);
  } else {
    if (sizes && if_no_plan != IfNoPlan::wait)
      impl->tuned = tuned_plan(program, *backend, *sizes, if_no_plan, progress);
    // Planning again has been announced by now, if it is needed.
    cover_ranges(program, *backend, if_no_plan == IfNoPlan::fail ? if_no_plan : IfNoPlan::plan, progress);
  }
  impl->program = std::move(program);
  impl->backend = std::move(backend);
  return Engine(std::move(impl));
}

void report_widening(const Engine& engine) {
  const Precision asked = engine.impl().program.precision;
  if (engine.precision() != asked)
    log_message(LogLevel::info, "{} has no {} arithmetic, so it computes in fp32", engine.device_name(),
                to_string(asked));
}

}  // namespace engine

namespace {

Engine open(engine::Program program, const LoadOptions& options) {
  using engine::IfNoPlan;
  IfNoPlan if_no_plan = options.replan ? IfNoPlan::plan_and_say_so : IfNoPlan::fail;
  if (options.discard_plans) {
    if (!options.replan) fail("an engine's plans cannot be discarded while planning again is turned off");
    program.plans.clear();
    if_no_plan = IfNoPlan::plan;
  }
  Engine result = make_engine(std::move(program), engine::open_backend(options.device), if_no_plan, options.progress);
  engine::report_widening(result);
  return result;
}

}  // namespace

engine::ShapedPlanPtr Engine::Impl::plan_for(std::span<const Tensor> tensors) const {
  // A pointer with no owner: counting references would make threads fight over one cache line.
  if (tuned && tuned->takes(tensors)) return {engine::ShapedPlanPtr(), tuned.get()};
  if (auto found = other_plans.find(tensors)) return found;
  const ir::Bindings sizes = bind_inputs(program.graph, program.symbols, tensors);
  return other_plans.find_or_make(tensors, [&] {
    const ir::Graph graph = engine::specialize_at(program.graph, sizes, ir::specialize_lightly);
    // Timing could pick other tactics the next time that this shape is planned, and then bits would not repeat.
    return std::make_shared<engine::ShapedPlan>(
        graph, backend->plan(
                   graph, {.tune = false, .workspace = program.workspace, .general = &program.graph, .sizes = sizes}));
  });
}

Engine Engine::load(const std::filesystem::path& path, const LoadOptions& options) {
  return open(engine::load_program(path), options);
}

Engine Engine::deserialize(std::string_view bytes, const LoadOptions& options) {
  return open(engine::deserialize_program(bytes), options);
}

void Engine::save(const std::filesystem::path& path) const { save_program(impl_->program, path); }
std::string Engine::serialize() const { return frame(encode(impl_->program)); }

const std::vector<TensorInfo>& Engine::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return impl_->outputs; }
const std::vector<TensorInfo>& Engine::buffers() const {
  return impl_->segments && impl_->segments->bounded() ? impl_->segments->bounded()->outputs() : outputs();
}
size_t Engine::input_index(std::string_view name) const { return engine::index_of(inputs(), name, "input"); }
size_t Engine::output_index(std::string_view name) const { return engine::index_of(outputs(), name, "output"); }

Device Engine::device() const { return impl_->device; }
std::string Engine::device_name() const { return impl_->backend->name(); }

Precision Engine::precision() const {
  const Precision asked = impl_->program.precision;
  return engine::computes_in(*impl_->backend, asked) ? asked : Precision::fp32;
}

const std::vector<WideLayer>& Engine::wide_layers() const { return impl_->program.wide_layers; }
const Metadata& Engine::metadata() const { return impl_->program.metadata; }

std::vector<Step> Engine::steps() const {
  if (impl_->segments) return impl_->segments->steps();
  return impl_->tuned ? impl_->tuned->steps : std::vector<Step>();
}

MemoryUse Engine::memory() const {
  if (impl_->segments) return impl_->segments->memory();
  if (!impl_->tuned) return {};
  const plan::PlanInfo& info = impl_->tuned->plan->info();
  return {.weights = info.weight_bytes, .activations = info.arena_bytes, .live_activations = info.live_bytes};
}

}  // namespace burnish
