// NaN and infinity through fused activations, and log-probabilities near zero.
#include <cmath>

#include "cpu/backend.h"
#include "cpu/threads.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/plan_checks.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

std::vector<OpCase> products_with(const Expr& epilogue) {
  const auto conv = [&](const ConvSpec& spec) {
    return B::build("", [&](B& b) { return Values{b.conv(b.input({2, 24, 20, 20}), spec, epilogue)}; });
  };
  return {conv({.weights = {20, 24, 1, 1}}), conv({.weights = {24, 1, 3, 3}, .groups = 24}),
          conv({.weights = {6, 8, 2, 2}, .groups = 3}),
          B::build("", [&](B& b) { return Values{b.matmul(b.input({70, 24}), b.weights({33, 24}, 1), epilogue)}; }),
          B::build("", [&](B& b) { return Values{b.matmul(b.input({3, 9, 24}), b.input({3, 33, 24}), epilogue)}; })};
}

TEST(CpuNan, SurvivesEveryFusedActivationOnEveryThread) {
  std::vector<Expr> epilogues{clamp(in(0), 0, 6), call(Fn::min, in(0), number(1)), relu(in(0)) * number(2),
                              call(Fn::leaky_relu, in(0), number(0.1))};
  for (const Fn fn : {Fn::relu, Fn::sigmoid, Fn::silu, Fn::tanh, Fn::gelu, Fn::gelu_tanh, Fn::hardswish})
    epilogues.push_back(call(fn, in(0)));
  const cpu::TeamScope team(3, false);
  for (const Expr& epilogue : epilogues) {
    for (const auto& [name, graph, inputs] : products_with(epilogue)) {
      const auto plan = cpu::make_backend()->plan(graph, {});
      SCOPED_TRACE(graph.text());
      const std::vector<Tensor> before = run_plan(*plan, graph, inputs);
      for (const int64_t at : {int64_t{0}, inputs[0].count() - 1}) {
        const float usual = std::exchange(inputs[0].data<float>()[at], NAN);
        EXPECT_TRUE(matches(run_plan(*plan, graph, inputs), ir::interpret(graph, inputs)));
        inputs[0].data<float>()[at] = usual;
      }
      EXPECT_TRUE(same_bits(run_plan(*plan, graph, inputs), before));
    }
  }
}

TEST(CpuNan, SurvivesAClampInBf16AndInUntunedPlans) {
  for (auto& [name, graph, inputs] : products_with(relu(in(0)))) {
    inputs[0].data<float>()[0] = NAN;
    const std::vector<Tensor> expected = ir::interpret(graph, inputs);
    EXPECT_TRUE(matches(run_plan(*cpu::make_backend()->plan(graph, {.tune = false}), graph, inputs), expected));
    passes::lower_precision(graph, bf16);
    for (const bool tune : {true, false})
      EXPECT_TRUE(
          matches(run_plan(*cpu::make_backend()->plan(graph, {.tune = tune}), graph, inputs), expected, 0x1p-7));
  }
}

TEST(CpuNan, InfinityIsClampedLikeAnyNumber) {
  for (const Expr& epilogue : {relu(in(0)), clamp(in(0), 0, 6)}) {
    for (const auto& [name, graph, inputs] : products_with(epilogue)) {
      inputs[0].data<float>()[0] = INFINITY;
      EXPECT_TRUE(matches(run_plan(*cpu::make_backend()->plan(graph, {}), graph, inputs), ir::interpret(graph, inputs)))
          << graph.text();
    }
  }
}

TEST(CpuNan, SurvivesWhenItArisesInsideTheNetwork) {
  const auto [name, graph, inputs] = B::build("", [](B& b) {
    return Values{b.matmul(b.graph.call(Fn::sqrt, {b.input(tensor_of({2, 2}, {1, 4, -1, 4}))}),
                           b.graph.add_constant(tensor_of({1, 2}, {1, 1})), relu(in(0)))};
  });
  const std::vector<Tensor> outputs = run_plan(*cpu::make_backend()->plan(graph, {}), graph, inputs);
  EXPECT_EQ(outputs[0].data<float>()[0], 3);
  EXPECT_TRUE(std::isnan(outputs[0].data<float>()[1]));
}

TEST(CpuLogSoftmax, IsAccurateNearZeroAndNeverPositive) {
  for (const double margin : {5, 18, 25, 200}) {
    const auto [name, graph, inputs] = B::build("", [&](B& b) {
      return Values{b.add(ir::Softmax(0, true), {b.input(tensor_of({3}, {7 - margin, 7, 7 - margin}))})};
    });
    const float top = run_plan(*cpu::make_backend()->plan(graph, {}), graph, inputs)[0].data<float>()[1];
    const auto expected = static_cast<float>(-std::log1p(2 * std::exp(-margin)));
    EXPECT_NEAR(top, expected, -1e-4 * expected) << margin;
  }
}

}  // namespace
}  // namespace burnish::testing
