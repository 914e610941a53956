#include "support/random_graphs.h"

#include "cpu/backend.h"
#include "cpu/threads.h"
#include "support/plan_checks.h"

namespace burnish::testing {
namespace {

class CpuRandomGraph : public ::testing::TestWithParam<uint32_t> {};

TEST_P(CpuRandomGraph, MatchesTheUnoptimisedReference) {
  // Repeating with --gtest_shuffle, which changes GoogleTest's seed each time, tries other graphs.
  const uint32_t seed =
      GetParam() + (GTEST_FLAG_GET(shuffle) ? 1000 * ::testing::UnitTest::GetInstance()->random_seed() : 0);
  EXPECT_TRUE(matches_on_random_graph(seed,
                                      seed % 5 == 0   ? DType::f16
                                      : seed % 5 == 1 ? DType::bf16
                                                      : DType::f32,
                                      [&](const ir::Graph& graph, std::span<const Tensor> inputs) {
                                        const cpu::TeamScope team(1 + seed % 2, false);
                                        return run_plan(*cpu::make_backend()->plan(graph, {.tune = seed % 7 < 4}),
                                                        graph, inputs);
                                      }));
}

INSTANTIATE_TEST_SUITE_P(, CpuRandomGraph, ::testing::Range(0U, 200U));

}  // namespace
}  // namespace burnish::testing
