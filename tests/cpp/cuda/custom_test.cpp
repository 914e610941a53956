// Custom operators on GPUs that are only described.
#include "ir/ops/custom.h"

#include <gtest/gtest.h>

#include "support/described_gpus.h"
#include "support/errors.h"

namespace burnish::testing {
namespace {

using namespace cuda;

/// For a graph of one node, from the caller's memory to the caller's.
Schedule plan_one(Operator definition, const GpuSpec& gpu, DType dtype = DType::f32, int64_t size = 1000) {
  definition.name = "test.One";
  definition.shapes = [](const std::vector<TensorSpec>& inputs, const Attributes&) { return inputs; };
  register_operator(definition);
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {dtype, {size}});
  graph.outputs = {{"y", graph.add(ir::Custom("test.One", {}, {&graph.type(x), 1}), {x}, {"layer"})}};
  return plan_by_estimate(graph, {gpu});
}

Operator with_kernel(const CudaKernel& kernel) {
  return {.cuda_kernels = [kernel](Operator::Tensors inputs, Operator::Tensors, const Attributes&) {
    CudaKernel sized = kernel;
    sized.arguments = {inputs[0].count(), 0.5};
    return std::vector{sized};
  }};
}

TEST(CustomOperator, OrdinaryKernelsCompileOnceForAllSizes) {
  const CudaKernel plain{R"(
    extern "C" __global__ void __launch_bounds__(256) scale(const float* __restrict__ x, float* y, int n, float by) {
      extern __shared__ float tile[];
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      tile[threadIdx.x] = i < n ? x[i] : 0;
      __syncthreads();
      if (i < n) atomicExch(y + i, __shfl_xor_sync(~0u, expf(tile[threadIdx.x]), 1) * by);
    })",
                         "scale"};
  const CudaKernel generic{R"(
    template <class T> __global__ void scale(const T* x, T* y, int64_t n, float by) {
      if (threadIdx.x < n) y[threadIdx.x] = x[threadIdx.x] * by;
    })",
                           "scale"};
  for (const GpuSpec& gpu : {kT4, kH100}) {
    for (const auto& [kernel, dtype] : {std::pair{plain, DType::f32}, {generic, DType::f16}, {generic, DType::bf16}}) {
      const Schedule schedule = plan_one(with_kernel(kernel), gpu, dtype);
      ASSERT_EQ(launches_of(schedule).size(), 1);
      const Launch& launch = *launches_of(schedule)[0];
      EXPECT_EQ(launch.grid[0], 4);
      EXPECT_NE(compile(launch.source, gpu.arch).find(".nv.constant0." + launch.entry), std::string::npos);
      EXPECT_EQ(launches_of(plan_one(with_kernel(kernel), gpu, dtype, 1))[0]->source, launch.source);
    }
  }
}

TEST(CustomOperator, FaultsInAKernelAreNamed) {
  const Schedule schedule =
      plan_one(with_kernel({"\n__global__ void f(const int*, int*, int, float) { oops; }", "f"}), kT4);
  for (const char* place : {"test.One(2)", "the call of test.One"})
    EXPECT_ERROR(compile(launches_of(schedule)[0]->source, kT4.arch), place);
  const CudaKernel wide{.name = "f", .threads = 2048};
  EXPECT_ERROR(plan_one(with_kernel(wide), kT4), "test.One 'layer': its kernel 'f' asks for 2048 threads");
}

TEST(CustomOperator, ACallbackNeverGetsTheCallersMemory) {
  const Schedule schedule =
      plan_one({.cuda_enqueue = [](Operator::Tensors, Operator::Tensors, const Attributes&, Stream) {}}, kH100);
  ASSERT_EQ(schedule.size(), 3);
  EXPECT_EQ(schedule[1].tactic, "custom callback");
  for (const Argument& argument : schedule[1].launches->at(0).arguments) EXPECT_FALSE(argument.memory->is_callers());
}

TEST(CustomOperator, WithOnlyACpuImplementationThePlanWaits) {
  const Schedule schedule = plan_one({.cpu = [](Operator::Tensors, Operator::Tensors, const Attributes&) {}}, kH100);
  ASSERT_EQ(schedule.size(), 1);
  EXPECT_TRUE(schedule[0].launches->at(0).waits);
}

}  // namespace
}  // namespace burnish::testing
