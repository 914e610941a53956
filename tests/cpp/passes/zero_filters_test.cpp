#include <gtest/gtest.h>

#include "passes/passes.h"
#include "support/random_graphs.h"
#include "support/tensors.h"
#include "support/zeroed.h"

namespace burnish::testing {
namespace {

TEST(RemoveZeroFilters, KeepsTheValuesOfRandomGraphs) {
  int changed = 0;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    ir::Graph before = with_zero_filters(random_graph(seed), 3);
    for (const auto pass :
         {passes::remove_dead, passes::fold_constants, passes::remove_dead, passes::fold_scales, passes::remove_dead})
      pass(before);
    ir::Graph after = before;
    passes::remove_zero_filters(after);
    if (after.values.size() == before.values.size()) continue;
    ++changed;
    SCOPED_TRACE(before.text() + "became\n" + after.text());
    passes::remove_dead(after);
    after.verify();
    before = ir::specialize(before, {{"n", 2}});
    const std::vector<Tensor> inputs = random_inputs(before, seed), expected = ir::interpret(before, inputs);
    const std::vector<Tensor> actual = ir::interpret(ir::specialize(after, {{"n", 2}}), inputs);
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_LT(relative_error(actual[i], expected[i]), 1e-5) << seed;
  }
  EXPECT_GT(changed, 100);
}

}  // namespace
}  // namespace burnish::testing
