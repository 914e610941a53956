#include "fixtures.h"

#include <algorithm>
#include <cstdlib>

#include "cpu/backend.h"
#include "engine/file.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"

namespace {
thread_local size_t allocation_count = 0;
}

// A sanitizer would supply its own of this form, whose memory `free` may not take.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocation_count;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace burnish::testing {
namespace {

using Tensors = std::span<const Tensor>;

Tensor placed(const Tensor& tensor, Device device) {
  return Tensor::view(tensor.data(), tensor.dtype(), tensor.shape(), device, tensor.strides(), tensor.owner());
}

class FakePlan final : public plan::Plan {
 public:
  FakePlan(FakeGpu& gpu, const ir::Graph& graph) : gpu_(gpu), graph_(graph), info_{{}, gpu.arena_bytes, 900, 800} {
    for (const ir::Node& node : graph.nodes) info_.steps.push_back({node.layers, "fake"});
    ++gpu.alive;
  }
  ~FakePlan() override { --gpu_.alive; }

  void run(Tensors inputs, Tensors outputs, Stream stream) const override {
    gpu_.last_stream = stream;
    if (gpu_.on_run) return gpu_.on_run();
    std::vector<Tensor> host;
    for (const Tensor& input : inputs) host.push_back(placed(input, {}).contiguous());
    const std::vector<Tensor> results = ir::interpret(graph_, host);
    for (size_t i = 0; i < outputs.size(); ++i) placed(outputs[i], {}).copy_from(results[i]);
  }
  std::vector<double> profile(Tensors inputs, Tensors outputs, Stream stream) const override {
    run(inputs, outputs, stream);
    return std::vector<double>(info_.steps.size(), 1);
  }
  const plan::PlanInfo& info() const override { return info_; }
  std::string save() const override { return "plan for " + gpu_.fingerprint; }

 private:
  FakeGpu& gpu_;
  ir::Graph graph_;
  plan::PlanInfo info_;
};

class FakeBackend final : public plan::Backend {
 public:
  explicit FakeBackend(FakeGpu& gpu) : gpu_(gpu) {}

  Device device() const override { return Device::cuda(); }
  std::string name() const override { return "GPU " + gpu_.fingerprint; }
  std::string fingerprint() const override { return gpu_.fingerprint; }
  bool computes_in(DType dtype) const override { return dtype == DType::f32 || gpu_.has_fp16; }

  std::unique_ptr<plan::Plan> plan(const ir::Graph& graph, const plan::PlanOptions& options) override {
    if (gpu_.on_plan) gpu_.on_plan();
    ++(options.tune ? gpu_.tuned : gpu_.untuned);
    gpu_.last_workspace = options.workspace.value_or(0);
    return std::make_unique<FakePlan>(gpu_, graph);
  }
  std::unique_ptr<plan::Plan> restore(const ir::Graph& graph, std::string_view saved) override {
    EXPECT_EQ(saved, "plan for " + gpu_.fingerprint);
    if (!gpu_.can_restore) return nullptr;
    ++gpu_.restored;
    return std::make_unique<FakePlan>(gpu_, graph);
  }

  Tensor allocate(DType dtype, Sizes shape, Stream) override { return placed(Tensor(dtype, shape), device()); }
  void copy(const Tensor& from, const Tensor& to, Stream) override { placed(to, {}).copy_from(placed(from, {})); }
  void synchronize(Stream) override { ++gpu_.synchronized; }

 private:
  FakeGpu& gpu_;
};

}  // namespace

Messages::Messages() {
  set_log_callback([this](LogLevel level, std::string_view line) {
    if (level != LogLevel::debug) lines.emplace_back(line);
  });
}
Messages::~Messages() { set_log_callback({}); }
int Messages::count(std::string_view part) const {
  return std::ranges::count_if(lines, [&](const std::string& line) { return bool(has(line, part)); });
}

size_t allocations() { return allocation_count; }

std::unique_ptr<plan::Backend> FakeGpu::backend() { return std::make_unique<FakeBackend>(*this); }

ir::Graph small_network() {
  const ir::Dim batch = ir::Dim::symbol("batch");
  ir::Graph graph;
  ir::ValueId x = graph.add_input("image", {DType::f32, {batch, 2, 6, 6}});
  x = graph.add(ir::Conv(ir::Sliding::unit(2)), {x, graph.add_constant(random_tensor({3, 2, 3, 3}, 1), "conv.weight")},
                {"conv"});
  x = graph.call(ir::Fn::relu, {x}, {"relu"});
  x = graph.add(ir::Reshape({batch, 48}), {x}, {"flatten"});
  x = graph.add(ir::MatMul(), {x, graph.add_constant(random_tensor({5, 48}, 2), "fc.weight")}, {"fc"});
  graph.outputs = {{"scores", x}};
  return graph;
}

ir::Graph two_inputs() {
  ir::Graph graph;
  const ir::TensorType type{DType::f32, {ir::Dim::symbol("batch"), 4}};
  const ir::ValueId a = graph.add_input("a", type), b = graph.add_input("b", type);
  graph.outputs = {{"sum", graph.call(ir::Fn::add, {a, b}, {"add"})},
                   {"product", graph.call(ir::Fn::mul, {a, b}, {"mul"})}};
  return graph;
}

Engine cpu_engine(ir::Graph graph, const BuildOptions& options) {
  return engine::build_graph(std::move(graph), cpu::make_backend(), options);
}

Engine load_on(FakeGpu& gpu, const std::string& bytes, engine::IfNoPlan if_no_plan) {
  return make_engine(engine::deserialize_program(bytes), gpu.backend(), if_no_plan);
}

double error_against_reference(const ir::Graph& graph, const std::vector<Tensor>& inputs, const Tensor& output,
                               size_t index) {
  return relative_error(output, ir::interpret(ir::specialize(graph, {{"batch", inputs[0].shape()[0]}}), inputs)[index]);
}

}  // namespace burnish::testing
