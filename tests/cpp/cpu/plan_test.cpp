// What the planner decides, and how plans behave in a host program.
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "cpu/backend.h"
#include "cpu/pages.h"
#include "cpu/silu.h"
#include "cpu/threads.h"
#include "cpu/weights.h"
#include "ir/specialize.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/errors.h"
#include "support/plan_checks.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

/// Two residual blocks, each a 1x1 and a 3x3 convolution, on channels-last data.
OpCase blocks(DType dtype = f32, int64_t side = 24) {
  return B::build("", [&](B& b) {
    const Expr biased = in(0, dtype) + in(1, dtype);
    const auto bias = [&] { return b.constant({64, 1, 1}, dtype); };
    ValueId x = b.conv(b.transpose(b.input({1, side, side, 64}, dtype), {0, 3, 1, 2}), {{64, 64, 1, 1}});
    for (int block = 0; block < 2; ++block) {
      const ValueId inner = b.conv(x, {{64, 64, 1, 1}}, relu(biased), {bias()});
      x = b.conv(inner, same3x3(64, 64), relu(biased + in(2, dtype)), {bias(), x});
    }
    return Values{b.transpose(x, {0, 2, 3, 1})};
  });
}

int count_steps(const plan::Plan& plan, std::string_view tactic) {
  return std::ranges::count_if(plan.info().steps,
                               [&](const plan::StepInfo& step) { return step.tactic.starts_with(tactic); });
}

TEST(CpuPlan, ViewsAndEpiloguesCostNoSteps) {
  const OpCase test = blocks();
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  EXPECT_EQ(plan->info().steps.size(), 5);
  EXPECT_EQ(count_steps(*plan, "winograd"), 2);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, HalfGraphsAreConvertedOnlyAtTheirEnds) {
  const OpCase test = blocks(f16);
  const auto backend = cpu::make_backend();
  const auto plan = backend->plan(test.graph, {});
  EXPECT_FALSE(backend->computes_in(f16));
  EXPECT_EQ(plan->info().steps.size(), 7);
  EXPECT_EQ(count_steps(*plan, "copy"), 2);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, Bf16StaysNarrowBetweenLayers) {
  const auto backend = cpu::make_backend();
  if (!backend->computes_in(bf16)) GTEST_SKIP() << "the processor has no bf16";
  OpCase test = blocks();
  passes::lower_precision(test.graph, bf16);
  const auto plan = backend->plan(test.graph, {});
  EXPECT_EQ(count_steps(*plan, "onednn conv"), 5);
  // The input is narrowed, and the last residual widened to become the output.
  EXPECT_LE(plan->info().steps.size(), 7);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs), 0x1p-7));
}

TEST(CpuPlan, UntunedPlansOfAnySizeHaveTheSameStepsAndWeights) {
  const auto backend = cpu::make_backend();
  const auto first = backend->plan(blocks().graph, {.tune = false});
  // Up and down, so that the shared arena both grows and is larger than needed.
  for (const int64_t side : {2, 47, 7}) {
    const OpCase test = blocks(f32, side);
    const auto plan = backend->plan(test.graph, {.tune = false});
    EXPECT_TRUE(std::ranges::equal(plan->info().steps, first->info().steps, {}, &plan::StepInfo::tactic,
                                   &plan::StepInfo::tactic));
    EXPECT_EQ(plan->info().weight_bytes, first->info().weight_bytes);
    EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
  }
}

TEST(CpuPlan, UntunedProductsTakeManyRowsInPieces) {
  const OpCase test = B::build("", [](B& b) {
    const ValueId x = b.input({3, 3, 61, 49}), y = b.conv(x, {{16, 3, 3, 3}, {2, 1}, {1, 0}, {0, 1}});
    const ValueId z = b.conv(y, {{16, 16, 1, 1}}, in(0) * in(1), {y});
    return Values{b.conv(z, same3x3(16, 16))};
  });
  const cpu::TeamScope team(2, false);
  const auto plan = cpu::make_backend()->plan(test.graph, {.tune = false});
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, CoveringSkipsTheSizesThatTheModelRefuses) {
  const OpCase fixed = B::build("", [](B& b) { return Values{b.conv(b.input({1, 4, 9, 9}), {{8, 4, 5, 5}})}; });
  ir::Graph general;
  const ir::Dim side = ir::Dim::symbol("side");
  const std::vector inputs{general.add_input("x", {f32, {1, 4, side, side}}),
                           general.add_constant(*fixed.graph.values[fixed.graph.nodes[0].inputs[1]].constant)};
  general.outputs.push_back({"y", general.add_node(fixed.graph.nodes[0].op, inputs)[0]});

  const auto backend = cpu::make_backend();
  backend->cover(general, std::vector<ir::Bindings>{{{"side", 2}}, {{"side", 5}}, {{"side", 16}}}, {});
  const ir::Graph graph = ir::specialize_lightly(general, {{"side", 9}});
  const auto plan = backend->plan(graph, {.tune = false});
  EXPECT_EQ(count_steps(*plan, "gathered rows"), 1);
  EXPECT_TRUE(matches(run_plan(*plan, graph, fixed.inputs), ir::interpret(fixed.graph, fixed.inputs)));
}

TEST(CpuPlan, ConvolutionsIgnoreAxesOfSizeOne) {
  const std::vector<std::pair<Sizes, ConvSpec>> rows{
      {{2, 16, 20, 1}, {{24, 16, 5, 1}, {2, 3}, {2, 0}}},
      {{1, 16, 1, 20}, {{24, 16, 1, 3}}},
      {{1, 16, 20, 1}, {.weights = {16, 1, 3, 1}, .groups = 16}},
      {{1, 16, 9, 1, 9}, {{16, 16, 3, 1, 3}, {}, {1, 0, 1}}},
      {{3, 16, 1, 1}, {{8, 16, 1, 1}}},
      {{1, 16, 20, 1}, {{8, 16, 3, 1}, {1, 2}, {0, 1}, {0, 0}}},  // which reads only padding
  };
  for (const auto& row : rows) {
    const OpCase test = B::build("", [&](B& b) {
      const ValueId x = b.input(row.first), other = b.conv(x, row.second);
      Sizes bias(row.first.size() - 1, 1);
      bias[0] = row.second.weights[0];
      return Values{b.conv(x, row.second, relu(in(0) + in(1)) * in(2), {b.constant(bias), other})};
    });
    for (const bool tune : {true, false})
      EXPECT_TRUE(matches(run_plan(*cpu::make_backend()->plan(test.graph, {.tune = tune}), test.graph, test.inputs),
                          ir::interpret(test.graph, test.inputs)))
          << test.graph.text();
  }
}

TEST(CpuSilu, IsAccurateOverTheWholeRange) {
  std::vector<float> x{0, -1e30F, 1e30F, -200, INFINITY, -INFINITY, NAN};
  for (int i = -87'000; i < 95'000; i += 7) x.push_back(static_cast<float>(i) / 1000);
  std::vector<float> y(x.size());
  cpu::silu(x.data(), y.data(), std::ssize(x));
  for (size_t i = 0; i < x.size(); ++i) {
    const auto expected = static_cast<float>(x[i] / (1 + std::exp(-double{x[i]})));
    if (std::isfinite(expected))
      ASSERT_NEAR(y[i], expected, 4e-7 * std::abs(expected)) << x[i];
    else
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i]) : y[i] == expected) << x[i];
  }
}

TEST(CpuArenas, AreReusedAndOnlyGrow) {
  cpu::ArenaPool pool;
  std::list<Tensor> first = pool.take(100);
  const void* address = first.front().data();
  EXPECT_NE(pool.take(100).front().data(), address);
  pool.give_back(first);
  std::list<Tensor> smaller = pool.take(10);
  EXPECT_EQ(smaller.front().data(), address);
  pool.give_back(smaller);
  EXPECT_EQ(pool.take(1000).front().bytes(), 1000);
}

TEST(CpuPlan, WinogradIsAccurateOnDeepSumsOfPositiveInputs) {
  const OpCase test = B::build(
      "", [](B& b) { return Values{b.conv(b.graph.call(Fn::abs, {b.input({2, 512, 15, 13})}), same3x3(32, 512))}; });
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  EXPECT_EQ(count_steps(*plan, "winograd"), 1);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, WinogradTakesLargeImagesInBatches) {
  const OpCase test =
      B::build("", [](B& b) { return Values{b.conv(b.input({3, 32, 61, 49}), {{32, 32, 3, 3}, {}, {0, 2}, {1, 0}})}; });
  const cpu::TeamScope team(1, false);
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  EXPECT_EQ(count_steps(*plan, "winograd"), 1);
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, KeepsWithinTheWorkspaceLimit) {
  const OpCase test = blocks(f32, 6);
  const auto plan = cpu::make_backend()->plan(test.graph, {.workspace = 0});
  EXPECT_LE(plan->info().arena_bytes, 3 * test.inputs[0].bytes());
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuPlan, ConcurrentCallsGiveTheSameBits) {
  const OpCase test = blocks();
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    const std::vector<Tensor> inputs = random_inputs(test.graph, caller);
    callers.emplace_back([&, caller, inputs, expected = run_plan(*plan, test.graph, inputs)] {
      omp_set_num_threads(caller + 1);
      for (int call = 0; call < 10; ++call) EXPECT_TRUE(same_bits(run_plan(*plan, test.graph, inputs), expected));
      EXPECT_EQ(omp_get_max_threads(), caller + 1);
    });
  }
}

TEST(CpuPlan, RestoredPlanOutlivesItsGraphAndBackend) {
  OpCase test = blocks();
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  const auto restored = cpu::make_backend()->restore(blocks().graph, plan->save());
  EXPECT_TRUE(same_bits(run_plan(*restored, test.graph, test.inputs), run_plan(*plan, test.graph, test.inputs)));
}

TEST(CpuPlan, ProfileTimesEachStepAndNamesItsLayers) {
  const OpCase test = blocks();
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  const std::vector outputs{Tensor(f32, test.inputs[0].shape())};
  EXPECT_EQ(plan->profile(test.inputs, outputs, nullptr).size(), plan->info().steps.size());
  EXPECT_TRUE(same_bits(outputs, run_plan(*plan, test.graph, test.inputs)));
  EXPECT_EQ(plan->info().steps[0].layers, std::vector<std::string>{"layer1"});
}

TEST(CpuPlan, LeavesTheHostsThreadsHandlingDenormals) {
  const OpCase test = blocks();
  run_plan(*cpu::make_backend()->plan(test.graph, {}), test.graph, test.inputs);
#pragma omp parallel
  {
    const volatile float smallest_normal = std::numeric_limits<float>::min();
    EXPECT_GT(smallest_normal / 4, 0);
  }
}

TEST(CpuPlan, RunsInAForkedChild) {
  const OpCase test = blocks();
  const cpu::TeamScope team(2, false);
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  const std::vector<Tensor> expected = run_plan(*plan, test.graph, test.inputs);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang becomes a failure.
    _exit(same_bits(run_plan(*plan, test.graph, test.inputs), expected) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(same_bits(run_plan(*plan, test.graph, test.inputs), expected));
}

TEST(CpuPlan, BadIndexNamesTheNodeAndLeavesThePlanUsable) {
  const OpCase test =
      B::build("", [](B& b) { return Values{b.add(ir::Gather(0), {b.constant({5, 3}), b.input({2}, i64, 4)})}; });
  const auto plan = cpu::make_backend()->plan(test.graph, {});
  EXPECT_ERROR(run_plan(*plan, test.graph, std::vector{tensor_of({2}, {0, 5}, i64)}), "Gather 'layer0': index 5");
  EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
}

TEST(CpuLimits, TensorsLargerThanAnyMemoryArePlannedAsTheReference) {
  const auto expect_reference = [](const auto& op, const Sizes& shape, const std::optional<Sizes>& weights = {}) {
    ir::Graph graph;
    std::vector inputs = {graph.add_input("x", {DType::f32, ir::to_shape(shape)})};
    if (weights) inputs.push_back(graph.add_constant(random_tensor(*weights, 1)));
    graph.outputs = {{"y", graph.add(op, inputs)}};
    EXPECT_EQ(cpu::make_backend()->plan(graph, {})->info().steps.at(0).tactic, "reference") << op.name();
  };
  ir::Pool pool;
  pool.window = {2};
  pool.sliding = ir::Sliding::unit(1);
  expect_reference(pool, {1, 3, int64_t{1} << 40});
  expect_reference(ir::Conv(ir::Sliding::unit(2)), {1, 1, 5, INT32_MAX}, Sizes{1, 1, 3, 3});
  expect_reference(ConvSpec{.weights = {1, 1, 3, 3}, .before = {0, 1 << 20}, .after = {0, 0}}.op(), {1, 1, 5, 5},
                   Sizes{1, 1, 3, 3});
  expect_reference(ConvSpec{.weights = {1, 1, 3, 3}, .before = {0, 0}, .after = {0, 1 << 20}}.op(), {1, 1, 5, 5},
                   Sizes{1, 1, 3, 3});
  expect_reference(ir::MatMul(), {1 << 16, 1 << 16, 4}, Sizes{3, 4});
}

TEST(CpuLimits, ALargeBroadcastConstantIsCopiedOnlyWhenThePlanRuns) {
  for (const DType dtype : {f32, f16, f64}) {
    const OpCase test = B::build("", [&](B& b) {
      const ValueId weights = b.add(ir::Expand({2100, 2048}), {b.constant({2100, 1}, dtype)});
      return Values{b.matmul(b.input({1, 2048}, dtype), weights),
                    b.graph.call(Fn::mul, {b.input({1, 2048}, dtype), weights})};
    });
    const auto plan = cpu::make_backend()->plan(test.graph, {});
    EXPECT_LT(plan->info().weight_bytes, 100'000) << to_string(dtype);
    EXPECT_TRUE(matches(run_plan(*plan, test.graph, test.inputs), ir::interpret(test.graph, test.inputs)));
  }
}

TEST(CpuWeights, AreConvertedOnceWhileInUse) {
  cpu::WeightCache cache;
  const Tensor source = random_tensor({4, 4}, 1);
  int conversions = 0;
  const auto widen = [&](const Tensor& tensor) {
    ++conversions;
    return tensor.to(f64);
  };
  {
    const Tensor first = cache.get(source, "wide", widen);
    EXPECT_EQ(cache.get(source, "wide", widen).data(), first.data());
    EXPECT_NE(cache.get(source, "another form", widen).data(), first.data());
    EXPECT_EQ(conversions, 2);
  }
  cache.get(source, "wide", widen);
  EXPECT_EQ(conversions, 3);
}

}  // namespace
}  // namespace burnish::testing
