// Whole plans: tuning, saving, and the ways that callers run them.
#include <algorithm>
#include <thread>

#include "cpu/backend.h"
#include "cuda/gpu.h"
#include "gpu_test.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/networks.h"
#include "support/plan_checks.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

ir::Graph optimized(std::string_view name, const Sizes& shape, bool half) {
  ir::Graph graph = network(name, shape);
  passes::optimize(graph);
  if (half) passes::lower_precision(graph, f16);
  return graph;
}

class GpuNetwork : public GpuTest, public ::testing::WithParamInterface<std::string_view> {};

TEST_P(GpuNetwork, MatchesTheCpuAtAwkwardSizes) {
  for (const bool half : {false, true}) {
    const ir::Graph graph = optimized(GetParam(), half ? Sizes{3, 3, 225, 131} : Sizes{2, 17, 67, 70}, half);
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    const Tensor expected = run_plan(*cpu::make_backend()->plan(graph, {}), graph, inputs)[0];
    const Tensor actual = run_plan(*cuda::make_backend(0)->plan(graph, {.tune = false}), graph, inputs)[0];
    EXPECT_LE(relative_error(actual, expected), half ? 1e-2 : 1e-4) << "half: " << half;
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuNetwork, ::testing::ValuesIn(kNetworks),
                         [](const auto& info) { return std::string(info.param); });

using GpuPlan = GpuTest;

TEST_F(GpuPlan, ATunedPlanIsCachedAndRestoredWithTheSameBits) {
  const ir::Graph graph = optimized("lenet", {2, 1, 32, 32}, true);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const auto tuned = cuda::make_backend(0)->plan(graph, {});
  const std::vector<Tensor> outputs = run_plan(*tuned, graph, inputs);
  EXPECT_TRUE(matches(outputs, ir::interpret(graph, inputs), inner_rounding(graph)));

  const auto cached = cuda::make_backend(0)->plan(
      graph, {.progress = [](auto stage, auto...) { EXPECT_EQ(stage, "compiling kernels"); }});
  EXPECT_EQ(cached->save(), tuned->save());
  const auto restored = cuda::make_backend(0)->restore(graph, tuned->save());
  ASSERT_TRUE(restored);
  EXPECT_TRUE(same_bits(run_plan(*restored, graph, inputs), outputs));
  EXPECT_FALSE(cuda::make_backend(0)->restore(optimized("lenet", {3, 1, 32, 32}, true), tuned->save()));
  EXPECT_FALSE(cuda::make_backend(0)->restore(graph, "not a plan"));
}

TEST_F(GpuPlan, TakesDeviceTensorsOfAnyStridesAndAlignment) {
  const ir::Graph graph = optimized("lenet", {2, 3, 32, 32}, false);
  const auto backend = cuda::make_backend(0);
  const auto plan = backend->plan(graph, {.tune = false});
  const Tensor input = scattered(random_inputs(graph, 1)[0]), expected = run_plan(*plan, graph, {&input, 1})[0];

  const Tensor from = backend->allocate(f32, {2 * input.count()}, nullptr), to = backend->allocate(f32, {21}, nullptr);
  backend->copy(Tensor::view(input.data(), f32, from.shape()), from, nullptr);
  const Tensor strided = Tensor::view(from.data(), f32, input.shape(), from.device(), input.strides());
  const Tensor shifted = Tensor::view(to.data<float>() + 1, f32, {2, 10}, to.device()), actual(f32, {2, 10});
  plan->run({&strided, 1}, {&shifted, 1}, nullptr);
  backend->copy(shifted, actual, nullptr);
  EXPECT_TRUE(same_bits({&actual, 1}, {&expected, 1}));
}

TEST_F(GpuPlan, ThreadsOnTheirOwnStreamsGetTheirOwnAnswers) {
  const ir::Graph graph = optimized("resnet18", {1, 3, 64, 64}, true);
  const auto backend = cuda::make_backend(0);
  const auto plan = backend->plan(graph, {.tune = false});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int seed = 0; seed < 8; ++seed)
    threads.emplace_back([&, seed] {
      const cuda::Gpu::Scope scope(cuda::Gpu::get(0));
      const cuda::OwnedStream stream = cuda::make_stream();
      const Tensor input = random_inputs(graph, seed)[0], expected = run_plan(*plan, graph, {&input, 1})[0];
      const Tensor x = backend->allocate(f32, input.shape(), stream.get()), actual(f32, expected.shape());
      backend->copy(input, x, stream.get());
      std::vector<Tensor> results;
      for (int call = 0; call < 50; ++call)
        plan->run({&x, 1}, {&results.emplace_back(backend->allocate(f32, expected.shape(), stream.get())), 1},
                  stream.get());
      for (const Tensor& result : results) {
        backend->copy(result, actual, stream.get());
        ASSERT_TRUE(same_bits({&actual, 1}, {&expected, 1}));
      }
    });
}

TEST_F(GpuPlan, AnIndexOutOfRangeIsAnErrorThatThePlanSurvives) {
  const OpCase test = B::build("", [](B& b) {
    return Values{b.add(ir::Gather(0), {b.constant({5, 4}), b.input(tensor_of({2}, {4, -5}, i64))})};
  });
  const auto plan = cuda::make_backend(0)->plan(test.graph, {});
  EXPECT_THROW(run_plan(*plan, test.graph, std::vector{tensor_of({2}, {0, 5}, i64)}), Error);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST_F(GpuPlan, BitsRepeatOverManyCallsOnAlternatingInputs) {
  ir::Graph bert = transformer("bert_base", 1);
  passes::lower_precision(bert, f16);
  for (const ir::Graph& graph : {optimized("resnet50", {1, 3, 224, 224}, true), bert}) {
    const auto plan = cuda::make_backend(0)->plan(graph, {.tune = false});
    const std::vector<Tensor> inputs[] = {random_inputs(graph, 1), random_inputs(graph, 2)};
    const std::vector<Tensor> expected[] = {run_plan(*plan, graph, inputs[0]), run_plan(*plan, graph, inputs[1])};
    ASSERT_FALSE(same_bits(expected[0], expected[1]));
    for (int call = 0; call < 10000; ++call)
      ASSERT_TRUE(same_bits(run_plan(*plan, graph, inputs[call % 2]), expected[call % 2])) << call;
  }
}

TEST_F(GpuPlan, LargeHostTensorsArriveWhole) {
  const OpCase test = CaseBuilder::build(
      "large", [](CaseBuilder& b) { return CaseBuilder::Values{b.graph.call(ir::Fn::neg, {b.input({3'500'001})})}; });
  const auto plan = cuda::make_backend(0)->plan(test.graph, {.tune = false});
  for (int call = 0; call < 2; ++call)
    EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs), 0));
}

TEST_F(GpuPlan, ProfilesEveryStep) {
  const ir::Graph graph = optimized("lenet", {1, 1, 32, 32}, true);
  const auto plan = cuda::make_backend(0)->plan(graph, {.tune = false});
  const std::vector<Tensor> inputs = random_inputs(graph, 1), outputs{Tensor(f32, {1, 10})};
  const std::vector<double> times = plan->profile(inputs, outputs, nullptr);
  EXPECT_EQ(times.size(), plan->info().steps.size());
  EXPECT_GT(std::ranges::max(times), 0);
  EXPECT_TRUE(same_bits(outputs, run_plan(*plan, graph, inputs)));
}

}  // namespace
}  // namespace burnish::testing
