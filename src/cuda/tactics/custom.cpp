#include "cuda/tactics/custom.h"

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/message.h"
#include "cuda/driver.h"
#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// A node, with its inputs and then its outputs as the user's code will find them.
struct Problem {
  ir::Node node;
  std::vector<Operand> tensors;

  const ir::Custom& op() const { return *node.op->as<ir::Custom>(); }

  /// Calls `code(inputs, outputs)`, with the tensor that `make` gives for each position.
  template <class Make, class Code>
  void call(const Make& make, const Code& code) const {
    std::vector<Tensor> all;
    all.reserve(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) all.push_back(make(i));
    const std::span<const Tensor> span(all);
    naming_errors(
        [&] { return node.label(); },
        [&] { ir::call_user([&] { code(span.first(node.inputs.size()), span.last(node.outputs.size())); }); });
  }

  Tensor view(size_t index, void* address, Device device) const {
    return Tensor::view(address, tensors[index].dtype, tensors[index].shape, device);
  }

  Launch launch() const {
    Launch result{.is_foreign = true};
    for (const Operand& tensor : tensors) result.arguments.push_back(Argument::of(tensor));
    return result;
  }
};

/// Every member of the parameters after the errands takes 8 bytes.
Launch kernel_launch(const Target& target, const Problem& problem, const CudaKernel& kernel) {
  Launch launch = problem.launch();
  launch.parameters.resize(sizeof(Errands));
  std::string members;
  std::vector<std::string> passed;
  const auto add = [&](const std::string& type, auto value) {
    const size_t slot = launch.parameters.size();
    launch.parameters.resize(slot + sizeof value);
    std::memcpy(&launch.parameters[slot], &value, sizeof value);
    members += fmt::format("  {} a{};\n", type, passed.size());
    passed.push_back(fmt::format("p.a{}", passed.size()));
    return slot;
  };
  for (size_t i = 0; i < problem.tensors.size(); ++i) {
    const char* access = i < problem.node.inputs.size() ? "const " : "";
    launch.arguments[i].slot = add(access + type_source(problem.tensors[i].dtype) + "*", int64_t{0});
  }
  for (const auto& argument : kernel.arguments)
    std::visit([&]<class T>(T value) { add(std::is_integral_v<T> ? "long long" : "double", value); }, argument);

  launch.entry = "burnish_custom";
  launch.source = fmt::format(R"(#define BURNISH_FEATURES {0}
#include "custom.cuh"
#line 1 "{1}"
{2}
#line 1 "the call of {1}"
struct BurnishParameters {{
  burnish::kernel::Errands errands;
{3}}};
extern "C" __attribute__((global, launch_bounds({4}))) void {5}(const __grid_constant__ BurnishParameters p) {{
  burnish::kernel::begin(p.errands);
  {6}({7});
  burnish::kernel::end(p.errands);
}}
)",
                              target.gpu.features, problem.op().definition().name, kernel.source, members,
                              kernel.threads, launch.entry, kernel.name, join(passed, ", ", std::identity()));
  launch.digest = digest(fmt::format("{} {}", kernel.shared_bytes, launch.source));
  launch.threads = kernel.threads;
  launch.shared_bytes = kernel.shared_bytes;
  const int64_t elements = problem.tensors[problem.node.inputs.size()].count();
  launch.grid = kernel.grid.value_or(std::array<int64_t, 3>{ceil_div(elements, kernel.threads), 1, 1});
  return launch;
}

void require_within_limits(const GpuSpec& gpu, const CudaKernel& kernel) {
  if (kernel.threads < 1 || kernel.threads > 1024)
    fail("its kernel '{}' asks for {} threads in a block, but may have 1 to 1024", kernel.name, kernel.threads);
  if (kernel.shared_bytes > gpu.shared_per_block)
    fail("its kernel '{}' asks for {} bytes of shared memory, but the {} has {}", kernel.name, kernel.shared_bytes,
         gpu.name, gpu.shared_per_block);
  const auto grid = kernel.grid.value_or(std::array<int64_t, 3>{});
  if (std::ranges::min(grid) < 0 || grid[0] > INT32_MAX || std::max(grid[1], grid[2]) > UINT16_MAX)
    fail("its kernel '{}' asks for a grid of {}, which CUDA does not allow", kernel.name, shape_text(grid));
}

std::vector<Launch> kernel_launches(const Target& target, const Problem& problem) {
  std::vector<Launch> launches;
  problem.call([&](size_t i) { return problem.view(i, nullptr, Device::cuda()); },
               [&](Operator::Tensors inputs, Operator::Tensors outputs) {
                 const ir::Custom& op = problem.op();
                 for (const CudaKernel& kernel : op.definition().cuda_kernels(inputs, outputs, op.settings())) {
                   require_within_limits(target.gpu, kernel);
                   launches.push_back(kernel_launch(target, problem, kernel));
                 }
               });
  std::erase_if(launches, [](const Launch& launch) { return element_count(launch.grid) == 0; });
  return launches;
}

void enqueue_callback(const Problem& problem, std::span<void* const> addresses, Stream stream) {
  CUdevice device = 0;
  check(driver().cuCtxGetDevice(&device), "find the current GPU");
  problem.call([&](size_t i) { return problem.view(i, addresses[i], Device::cuda(device)); },
               [&](Operator::Tensors inputs, Operator::Tensors outputs) {
                 problem.op().definition().cuda_enqueue(inputs, outputs, problem.op().settings(), stream);
               });
}

void run_on_host(const Problem& problem, std::span<void* const> addresses, Stream handle) {
  auto* const stream = static_cast<CUstream>(handle);
  problem.call([&](size_t i) { return Tensor(problem.tensors[i].dtype, problem.tensors[i].shape); },
               [&](Operator::Tensors inputs, Operator::Tensors outputs) {
                 CUstreamCaptureStatus status{};
                 check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
                 if (status != CU_STREAM_CAPTURE_STATUS_NONE) fail("it runs on the CPU, so it cannot be captured");
                 auto address = addresses.begin();
                 for (const Tensor& input : inputs) enqueue_copy(input.data(), *address++, input.bytes(), stream);
                 synchronize(stream);
                 problem.op().evaluate(inputs, outputs);
                 for (const Tensor& output : outputs) enqueue_copy(*address++, output.data(), output.bytes(), stream);
                 synchronize(stream);
               });
}

Candidates custom(const Target& target, const Problem& problem, int64_t bytes) {
  const Operator& definition = problem.op().definition();
  const double estimate = overlapped_time(target.gpu, 0, bytes);
  if (definition.cuda_kernels) return {{"kernels", estimate, [=] { return kernel_launches(target, problem); }}};
  Launch launch = problem.launch();
  launch.waits = !definition.cuda_enqueue;
  launch.call = std::bind_front(launch.waits ? run_on_host : enqueue_callback, problem);
  return {{launch.waits ? "on the CPU" : "callback", estimate, [launch] { return std::vector{launch}; }}};
}

bool is_plain(const Operand& operand) {
  const Sizes strides = contiguous_strides(operand.shape);
  for (int axis = 0; axis < operand.rank(); ++axis)
    if (operand.shape[axis] > 1 && operand.strides[axis] != strides[axis]) return false;
  return operand.offset == 0;
}

}  // namespace

Route lower_custom(Lowering& lowering, const ir::Node& node) {
  Problem problem{node};
  const Target& target = lowering.target;
  const std::vector<DType> types = problem.op().types();
  // A callback is recorded once, so it cannot follow the caller's memory from call to call.
  const bool is_recorded = problem.op().definition().cuda_enqueue != nullptr;
  Route route, after;
  Work work{types[node.inputs.size()]};
  for (size_t i = 0; i < types.size(); ++i) {
    const bool is_input = i < node.inputs.size();
    const Operand actual =
        is_input ? lowering.operand(node.inputs[i]) : lowering.place(node.outputs[i - node.inputs.size()], false);
    const bool suits = actual.dtype == types[i] && is_plain(actual) && !(is_recorded && actual.is_callers());
    const Operand& seen =
        problem.tensors.emplace_back(suits ? actual : new_operand(types[i], actual.shape, actual.varying));
    work.bytes += seen.bytes();
    if (suits || seen.count() == 0) continue;
    if (is_input) route.push_back(copy_step(target, actual, seen));
    if (!is_input) after.push_back(copy_step(target, seen, actual));
  }
  const auto is_empty = [](const Operand& operand) { return operand.count() == 0; };
  if (std::ranges::all_of(std::span(problem.tensors).last(node.outputs.size()), is_empty)) return {};
  route.push_back({fmt::format("{} {}", node.op->text(), join(problem.tensors, " ", std::mem_fn(&Operand::text))),
                   node.layers,
                   {make_tactic("custom", custom, target, problem, static_cast<int64_t>(work.bytes))},
                   work});
  route.insert(route.end(), after.begin(), after.end());
  return route;
}

}  // namespace burnish::cuda
