// Checks each call, and hands it to a plan. At a known shape, nothing here allocates or builds a string unless it
// fails.
#include <algorithm>
#include <cstdint>

#include "base/message.h"
#include "engine/engine.h"
#include "engine/profile.h"
#include "engine/segments.h"
#include "engine/text.h"

namespace burnish {
namespace {

using engine::ShapedPlan;
using Tensors = std::span<const Tensor>;

bool on_gpu(const Tensor& tensor) { return tensor.device().is_cuda(); }

void check_count(size_t given, const std::vector<TensorInfo>& ports, std::string_view kind) {
  if (given != ports.size())
    fail("the engine has {} {}{} ({}), but was given {}", ports.size(), kind, ports.size() == 1 ? "" : "s",
         engine::names(ports), given);
}

/// That the engine can reach the tensor's elements.
void check_memory(const Tensor& tensor, Device device, std::string_view kind, std::string_view name) {
  if (on_gpu(tensor) && tensor.device() != device)
    fail("{} '{}' is on {}, but the engine runs on {}", kind, name, to_string(tensor.device()), to_string(device));
  if (!tensor.data() && tensor.count() > 0) fail("{} '{}' has no memory", kind, name);
}

void check_tensors(Tensors tensors, const std::vector<TensorInfo>& ports, Device device, std::string_view kind) {
  check_count(tensors.size(), ports, kind);
  for (size_t i = 0; i < ports.size(); ++i) {
    check_memory(tensors[i], device, kind, ports[i].name);
    if (tensors[i].dtype() != ports[i].dtype)
      fail("{} '{}' has type {}, but the engine needs {}", kind, ports[i].name, to_string(tensors[i].dtype()),
           to_string(ports[i].dtype));
  }
}

/// The addresses from a tensor's lowest byte to just past its highest.
struct Extent {
  intptr_t begin = 0, end = 0;

  bool overlaps(const Extent& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

Extent extent_of(const Tensor& tensor) {
  const auto size = static_cast<intptr_t>(size_of(tensor.dtype()));
  const auto start = reinterpret_cast<intptr_t>(tensor.data());
  Extent extent{start, start + size};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 0) return {};
    const intptr_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis] * size;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

/// A plan may write an output before it has finished reading the inputs, or the other outputs.
void check_disjoint(const Engine::Impl& engine, Tensors inputs, Tensors outputs, std::span<const size_t> output_bytes) {
  const auto check = [&](const Tensor& tensor, size_t first_output, std::string_view kind, std::string_view name) {
    const Extent extent = extent_of(tensor);
    for (size_t i = first_output; i < outputs.size(); ++i) {
      const auto start = reinterpret_cast<intptr_t>(outputs[i].data());
      if (extent.overlaps({start, start + static_cast<intptr_t>(output_bytes[i])}) &&
          tensor.device() == outputs[i].device())
        fail("output '{}' shares memory with {} '{}'", engine.outputs[i].name, kind, name);
    }
  };
  for (size_t i = 0; i < inputs.size(); ++i) check(inputs[i], 0, "input", engine.inputs[i].name);
  for (size_t i = 0; i + 1 < outputs.size(); ++i) check(outputs[i], i + 1, "output", engine.outputs[i].name);
}

void check_layout(const Tensor& output, std::string_view name, const Sizes& shape) {
  if (output.shape() != shape)
    fail("output '{}' has shape {}, but these inputs give {}", name, shape_text(output.shape()), shape_text(shape));
  if (!output.is_contiguous()) fail("output '{}' must be contiguous", name);
}

void check_outputs(const Engine::Impl& engine, const ShapedPlan& plan, Tensors inputs, Tensors outputs) {
  check_tensors(outputs, engine.outputs, engine.device, "output");
  for (size_t i = 0; i < outputs.size(); ++i) check_layout(outputs[i], engine.outputs[i].name, plan.outputs[i]);
  check_disjoint(engine, inputs, outputs, plan.output_bytes);
}

engine::ShapedPlanPtr checked_plan(const Engine::Impl& engine, Tensors inputs) {
  check_tensors(inputs, engine.inputs, engine.device, "input");
  return engine.plan_for(inputs);
}

void launch(const Engine::Impl& engine, const ShapedPlan& plan, Tensors inputs, Tensors outputs, Stream stream,
            const ProfilerCallback& profiler) {
  if (!profiler) return plan.plan->run(inputs, outputs, stream);
  const std::vector<double> times = plan.plan->profile(inputs, outputs, stream);
  const std::vector<ProfiledStep> steps = engine::rate_steps(plan.steps, times, *engine.backend);
  for (size_t i = 0; i < steps.size(); ++i) profiler(steps[i], times[i]);
}

std::vector<Tensor> run_segments(const Engine::Impl& engine, Tensors inputs, Stream stream,
                                 const ProfilerCallback& profiler) {
  check_tensors(inputs, engine.inputs, engine.device, "input");
  engine::Timeline timeline;
  std::vector<Tensor> results = engine.segments->run(engine, inputs, stream, profiler ? &timeline : nullptr);
  const std::vector<ProfiledStep> steps = engine::rate_steps(timeline.steps, timeline.microseconds, *engine.backend);
  for (size_t i = 0; i < steps.size(); ++i) profiler(steps[i], timeline.microseconds[i]);
  return results;
}

/// Copies what segments gave into the outputs, unless an output is the result itself.
void deliver(const Engine::Impl& engine, Tensors inputs, Tensors results, Tensors outputs, Stream stream) {
  check_tensors(outputs, engine.outputs, engine.device, "output");
  for (size_t i = 0; i < outputs.size(); ++i) check_layout(outputs[i], engine.outputs[i].name, results[i].shape());
  std::vector<size_t> bytes(outputs.size());
  std::ranges::transform(outputs, bytes.begin(), &Tensor::bytes);
  check_disjoint(engine, inputs, outputs, bytes);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].data() != results[i].data()) engine::copy_strided(*engine.backend, results[i], outputs[i], stream);
}

std::vector<Tensor> fresh_outputs(const Engine::Impl& engine, Tensors inputs, Tensors results, bool gpu, Stream stream,
                                  const OutputAllocator& allocator) {
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (const Tensor& result : results) {
    if (allocator) {
      outputs.push_back(allocator(outputs.size(), result.dtype(), result.shape()));
    } else if (result.owner().use_count() == 1 && result.is_contiguous() && on_gpu(result) == gpu) {
      outputs.push_back(result);  // no input, constant or other output shares its memory
    } else {
      outputs.push_back(gpu ? engine.backend->allocate(result.dtype(), result.shape(), stream)
                            : Tensor(result.dtype(), result.shape()));
    }
  }
  deliver(engine, inputs, results, outputs, stream);
  return outputs;
}

/// The engine whose plans fill the caller's buffers, if one plan does.
const Engine::Impl* single_plan(const Engine::Impl& engine) {
  if (!engine.segments) [[likely]]
    return &engine;
  return engine.segments->bounded() ? &engine.segments->bounded()->impl() : nullptr;
}

std::vector<Sizes> segmented_shapes(const Engine::Impl& engine, Tensors inputs) {
  const ir::Graph& graph = engine.program.graph;
  const ir::Bindings sizes = bind_inputs(graph, engine.program.symbols, inputs);
  std::vector<Sizes> shapes;
  for (const ir::Port& output : graph.outputs) {
    Sizes& shape = shapes.emplace_back();
    for (const ir::Dim& dim : graph.type(output.value).shape) {
      const ir::Dim size = dim.bind(sizes);
      shape.push_back(size.is_constant() ? size.value() : -1);
    }
  }
  return shapes;
}

/// A plan has already waited if a tensor lies on the host.
bool is_pending(Tensors inputs, Tensors outputs) {
  return std::ranges::all_of(inputs, on_gpu) && std::ranges::all_of(outputs, on_gpu);
}

}  // namespace

Context::Context(Engine engine, ProfilerCallback profiler)
    : engine_(std::move(engine)), profiler_(std::move(profiler)) {}

void Context::enqueue(Tensors inputs, Tensors outputs, Stream stream) const {
  const Engine::Impl* engine = single_plan(engine_.impl());
  if (!engine)
    return deliver(engine_.impl(), inputs, run_segments(engine_.impl(), inputs, stream, profiler_), outputs, stream);
  const auto plan = checked_plan(*engine, inputs);
  check_outputs(*engine, *plan, inputs, outputs);
  launch(*engine, *plan, inputs, outputs, stream, profiler_);
}

std::vector<Tensor> Context::enqueue(Tensors inputs, Stream stream, const OutputAllocator& allocator) const {
  const Engine::Impl& engine = engine_.impl();
  const bool gpu = std::ranges::any_of(inputs, on_gpu);
  if (engine.segments)
    return fresh_outputs(engine, inputs, run_segments(engine, inputs, stream, profiler_), gpu, stream, allocator);
  const auto plan = checked_plan(engine, inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(engine.outputs.size());
  for (size_t i = 0; i < engine.outputs.size(); ++i) {
    const DType dtype = engine.outputs[i].dtype;
    const Sizes& shape = plan->outputs[i];
    if (allocator) {
      outputs.push_back(allocator(i, dtype, shape));
    } else {
      outputs.push_back(gpu ? allocate(dtype, shape, stream) : Tensor(dtype, shape));
    }
  }
  if (allocator) check_outputs(engine, *plan, inputs, outputs);
  launch(engine, *plan, inputs, outputs, stream, profiler_);
  return outputs;
}

void Context::run(Tensors inputs, Tensors outputs, Stream stream) const {
  enqueue(inputs, outputs, stream);
  if (is_pending(inputs, outputs)) synchronize(stream);
}

std::vector<Tensor> Context::run(Tensors inputs, Stream stream) const {
  std::vector<Tensor> outputs = enqueue(inputs, stream);
  // Segments upload the inputs first, so their plans wait for nothing.
  if (engine_.impl().segments || is_pending(inputs, outputs)) synchronize(stream);
  return outputs;
}

NamedTensors Context::run(const NamedTensors& inputs, Stream stream) const {
  std::vector<Tensor> ordered(engine_.inputs().size());
  for (const auto& [name, tensor] : inputs) ordered[engine_.input_index(name)] = tensor;
  for (const TensorInfo& input : engine_.inputs())
    if (!inputs.contains(input.name)) fail("input '{}' ({}) is missing", input.name, to_string(input));
  std::vector<Tensor> outputs = run(ordered, stream);
  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) named[engine_.outputs()[i].name] = std::move(outputs[i]);
  return named;
}

std::vector<Sizes> Context::output_shapes(std::span<const Sizes> input_shapes) const {
  check_count(input_shapes.size(), engine_.inputs(), "input");
  std::vector<Tensor> placeholders;
  placeholders.reserve(input_shapes.size());
  for (const Sizes& shape : input_shapes) placeholders.push_back(Tensor::view(nullptr, DType::u8, shape));
  const Engine::Impl* engine = single_plan(engine_.impl());
  return engine ? engine->plan_for(placeholders)->outputs : segmented_shapes(engine_.impl(), placeholders);
}

Tensor Context::allocate(DType dtype, Sizes shape, Stream stream) const {
  return engine_.impl().backend->allocate(dtype, std::move(shape), stream);
}

void Context::copy(const Tensor& from, const Tensor& to, Stream stream) const {
  check_memory(from, engine_.device(), "tensor", "from");
  check_memory(to, engine_.device(), "tensor", "to");
  if (from.dtype() != to.dtype() || from.shape() != to.shape())
    fail("cannot copy {} {} into {} {}", to_string(from.dtype()), shape_text(from.shape()), to_string(to.dtype()),
         shape_text(to.shape()));
  if (!from.is_contiguous() || !to.is_contiguous()) fail("can only copy between contiguous tensors");
  engine_.impl().backend->copy(from, to, stream);
}

Tensor Context::to_device(const Tensor& tensor, Stream stream) const {
  if (tensor.device() == engine_.device()) return tensor;
  Tensor result = allocate(tensor.dtype(), tensor.shape(), stream);
  copy(on_gpu(tensor) ? tensor : tensor.contiguous(), result, stream);
  return result;
}

Tensor Context::to_host(const Tensor& tensor, Stream stream) const {
  if (!on_gpu(tensor)) return tensor;
  Tensor result(tensor.dtype(), tensor.shape());
  copy(tensor, result, stream);
  return result;
}

void Context::synchronize(Stream stream) const { engine_.impl().backend->synchronize(stream); }

}  // namespace burnish
