// Every operator against the reference, through the backend's own choices.
#include "cuda/lowering.h"
#include "cuda/plan.h"
#include "gpu_test.h"
#include "passes/pipeline.h"
#include "support/op_cases.h"
#include "support/plan_checks.h"
#include "support/varying.h"

namespace burnish::testing {
namespace {

class GpuOperator : public GpuTest, public ::testing::WithParamInterface<OpCase> {
 protected:
  static std::unique_ptr<plan::Plan> varying_plan(const ir::Graph& graph) {
    using namespace cuda;
    const Gpu& gpu = Gpu::get(0);
    const Gpu::Scope scope(gpu);
    const Target target{.gpu = gpu.spec(), .sizes_as_arguments = true};
    Catalogue catalogue(lower(graph, target, pretend_varying(graph, false)), nullptr);
    KernelSet kernels(gpu);
    WeightStore weights;
    return make_plan({gpu, kernels, weights, false, std::make_shared<SharedScratch>(gpu)}, target,
                     catalogue.schedule(catalogue.choose_by_estimate()).value(), std::nullopt);
  }

  static void check(const ir::Graph& graph, const std::vector<Tensor>& inputs, bool varies = false) {
    const auto plan = varies ? varying_plan(graph) : cuda::make_backend(0)->plan(graph, {.tune = false});
    std::string tactics;
    for (const plan::StepInfo& step : plan->info().steps) tactics += "\n" + step.tactic;
    const std::vector<Tensor> first = run_plan(*plan, graph, inputs);
    EXPECT_TRUE(matches(first, ir::interpret(graph, inputs), inner_rounding(graph))) << tactics;
    EXPECT_TRUE(same_bits(run_plan(*plan, graph, inputs), first)) << tactics;
  }
};

TEST_P(GpuOperator, MatchesTheReference) {
  check(GetParam().graph, GetParam().inputs);
  ir::Graph lowered = GetParam().graph;
  passes::lower_precision(lowered, DType::f16);
  if (inner_rounding(lowered) > inner_rounding(GetParam().graph)) check(lowered, GetParam().inputs);
}

TEST_P(GpuOperator, MatchesWithEverySizeAnArgument) { check(GetParam().graph, GetParam().inputs, true); }

INSTANTIATE_TEST_SUITE_P(, GpuOperator, ::testing::ValuesIn(op_cases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace burnish::testing
