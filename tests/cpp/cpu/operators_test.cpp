// Every operator against the reference.
#include <rapidcheck.h>

#include <algorithm>

#include "cpu/backend.h"
#include "cpu/onednn.h"
#include "cpu/storage.h"
#include "cpu/threads.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/networks.h"
#include "support/plan_checks.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

/// An untuned plan is the kind that is made for a changing shape.
std::unique_ptr<plan::Plan> plan_for(const ir::Graph& graph, int threads, bool tune = true) {
  const cpu::TeamScope team(threads, false);
  return cpu::make_backend()->plan(graph, {.tune = tune});
}

/// What rounding factors and inner values to bf16 may cost a few layers.
constexpr double kBf16Rounding = 0x1p-6;

ir::Graph in_bf16(ir::Graph graph) {
  passes::lower_precision(graph, bf16);
  return graph;
}

void assert_agrees_with_reference(const OpCase& test, int threads) {
  const bool narrow = *rc::gen::element(false, true), tune = *rc::gen::element(false, true);
  const ir::Graph graph = narrow ? in_bf16(test.graph) : test.graph;
  const auto plan = plan_for(graph, threads, tune);
  RC_LOG() << graph.text() << threads << " threads\n";
  for (const plan::StepInfo& step : plan->info().steps) RC_LOG() << step.tactic << '\n';
  std::vector<Tensor> actual = run_plan(*plan, graph, test.inputs), expected = ir::interpret(graph, test.inputs);
  // A handful of sums may cancel, and leave rounding errors as large as themselves.
  const double rounding = !narrow ? 0 : expected[0].count() < 64 ? 16 * kBf16Rounding : kBf16Rounding;
  if (const auto result = matches(actual, expected, rounding); !result) RC_FAIL(result.message());
}

class CpuOperator : public ::testing::TestWithParam<OpCase> {};

TEST_P(CpuOperator, MatchesTheReference) {
  const auto& [name, graph, inputs] = GetParam();
  const std::vector<Tensor> expected = ir::interpret(graph, inputs);
  // What one product hands to the next is rounded to bf16, where the reference keeps it in f64.
  const bool chains_bf16 = std::ranges::count_if(graph.nodes, [&](const ir::Node& node) {
                             return cpu::multiplies_in_bf16(GetParam().graph, node);
                           }) > 1;
  std::vector<Tensor> strided;
  std::ranges::transform(inputs, std::back_inserter(strided), scattered);
  for (const auto& [threads, tune] : {std::pair(1, true), {3, true}, {2, false}}) {
    const auto plan = plan_for(graph, threads, tune);
    const std::vector<Tensor> first = run_plan(*plan, graph, inputs);
    EXPECT_TRUE(matches(first, expected, chains_bf16 ? 0x1p-8 : 0)) << threads << " threads";
    // This also shows that the first run changed neither an input nor a constant.
    EXPECT_TRUE(same_bits(run_plan(*plan, graph, strided), first)) << threads << " threads";
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuOperator, ::testing::ValuesIn(op_cases()),
                         [](const auto& info) { return info.param.name; });

int64_t between(int64_t low, int64_t high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

/// Draws a window of one to three axes, and appends sizes that it fits in to `input`.
ConvSpec draw_window(Sizes& input, bool pads_within_window) {
  ConvSpec spec;
  for (int64_t axes = between(1, 3), axis = 0; axis < axes; ++axis) {
    const int64_t window = between(1, 6 - axes), dilation = between(0, 3) == 0 ? 2 : 1;
    const int64_t widest_pad = pads_within_window ? window / 2 : window;
    spec.weights.push_back(window);
    spec.dilations.push_back(dilation);
    spec.strides.push_back(between(1, 3));
    spec.before.push_back(between(0, widest_pad));
    spec.after.push_back(between(0, widest_pad));
    input.push_back((window - 1) * dilation + between(1, 24 / axes / axes + 1));
  }
  return spec;
}

TEST(CpuOperators, RandomConvolutions) {
  EXPECT_TRUE(rc::check([] {
    const int64_t groups = *rc::gen::element(1, 1, 1, 2, 5, 16, 19), widest = groups > 5 ? 2 : 40 / groups;
    const int64_t inputs = between(1, widest), outputs = between(1, widest) * groups;
    Sizes shape{between(1, 2), inputs * groups};
    ConvSpec spec = draw_window(shape, false);
    spec.weights.insert(spec.weights.begin(), {outputs, inputs});
    spec.groups = groups;
    Sizes bias(shape.size() - 1, 1);
    bias[0] = outputs;
    const OpCase test = B::build("", [&](B& b) {
      const ValueId x = b.input(shape), residual = b.conv(x, spec);
      return Values{b.conv(x, spec, call(Fn::tanh, in(0) + in(1) + in(2)) * in(3),
                           {b.constant(bias), residual, b.constant(bias)})};
    });
    assert_agrees_with_reference(test, between(1, 3));
  }));
}

TEST(CpuOperators, AddAResidualInAnOutputThatIsNotAligned) {
  for (const ConvSpec& spec : {ConvSpec{{32, 32, 1, 1}}, same3x3(32, 32)}) {
    const auto [name, graph, inputs] = B::build("", [&](B& b) {
      const ValueId x = b.input({2, 32, 1, 1});
      return Values{b.conv(x, spec, in(0) + in(1), {b.conv(x, spec)})};
    });
    EXPECT_TRUE(matches(run_plan(*plan_for(graph, 1), graph, inputs), ir::interpret(graph, inputs)));
  }
}

TEST(CpuOperators, RandomMatMuls) {
  EXPECT_TRUE(rc::check([] {
    const int64_t batch = between(1, 3), rows = between(1, 40), columns = between(1, 80), depth = between(1, 80);
    const OpCase test = B::build("", [&](B& b) {
      const auto matrices = [&](int64_t height) {
        const int64_t count = between(0, 1) ? batch : 1;
        return between(0, 1) ? b.input({count, height, depth})
                             : b.transpose(b.input({count, depth, height}), {0, 2, 1});
      };
      const ValueId left = matrices(rows), right = between(0, 1) ? matrices(columns) : b.weights({columns, depth}, 1);
      const ValueId plain = b.matmul(left, right);
      return Values{b.matmul(left, right, (in(0) + in(1) + in(2)) * in(3),
                             {b.constant({columns}), plain, b.input(b.graph.sizes(plain))})};
    });
    assert_agrees_with_reference(test, between(1, 3));
  }));
}

TEST(CpuOperators, RandomPools) {
  EXPECT_TRUE(rc::check([] {
    Sizes shape{between(1, 2), between(1, 40)};
    const ConvSpec spec = draw_window(shape, true);
    const ir::Pool op =
        pool(between(0, 1) ? ir::PoolKind::max : ir::PoolKind::average, spec, between(0, 1), between(0, 1));
    const OpCase test = B::build("", [&](B& b) { return Values{b.add(op, {b.input(shape)})}; });
    assert_agrees_with_reference(test, 2);
  }));
}

class CpuNetwork : public ::testing::TestWithParam<std::pair<std::string, Sizes>> {};

TEST_P(CpuNetwork, MatchesTheReferenceWithoutUsingIt) {
  ir::Graph graph = network(GetParam().first, GetParam().second);
  passes::optimize(graph);
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const auto plan = plan_for(graph, 2);
  EXPECT_TRUE(matches(run_plan(*plan, graph, inputs), ir::interpret(graph, inputs)));
  for (const plan::StepInfo& step : plan->info().steps)
    EXPECT_EQ(step.tactic.find("ref"), std::string::npos) << step.tactic;
  EXPECT_LE(plan->info().arena_bytes, 1.3 * plan->info().live_bytes);
}

TEST_P(CpuNetwork, MatchesInBf16AndUntuned) {
  ir::Graph graph = network(GetParam().first, GetParam().second);
  passes::optimize(graph);
  const std::vector<Tensor> inputs = random_inputs(graph, 1), expected = run_plan(*plan_for(graph, 2), graph, inputs);
  EXPECT_TRUE(matches(run_plan(*plan_for(graph, 2, false), graph, inputs), expected));
  graph = in_bf16(graph);
  for (const bool tune : {true, false}) {
    const auto plan = plan_for(graph, 2, tune);
    EXPECT_TRUE(matches(run_plan(*plan, graph, inputs), expected, kBf16Rounding));
    for (const plan::StepInfo& step : plan->info().steps) {
      if (step.operations == 0 || step.tactic.starts_with("onednn softmax")) continue;
      EXPECT_EQ(step.precision, cpu::onednn::has_bf16() ? bf16 : f32) << step.tactic;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuNetwork,
                         ::testing::Values(std::pair{"lenet", Sizes{3, 1, 32, 32}},
                                           std::pair{"resnet18", Sizes{1, 17, 37, 41}},
                                           std::pair{"resnet50", Sizes{1, 3, 33, 32}},
                                           std::pair{"mobilenet_v2", Sizes{2, 3, 45, 32}},
                                           std::pair{"efficientnet_b0", Sizes{2, 3, 32, 35}}),
                         [](const auto& info) { return info.param.first; });

}  // namespace
}  // namespace burnish::testing
