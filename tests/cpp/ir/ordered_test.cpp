#include "ir/ops/ordered.h"

#include "checks.h"
#include "import/lower/selection.h"
#include "run_op.h"

namespace burnish::ir {
namespace {

using namespace burnish::testing;

Values values_from(const Op& op, const std::vector<Tensor>& inputs) { return values_of(run(op, inputs)); }

TEST(TopK, KeepsTiesInOrderAndRanksNanHighest) {
  const Tensor x = tensor_of({6}, {1, kNan, kInf, 1, kNan, -2});
  EXPECT_EQ(values_from(TopK(0, 6), {x}), (Values{1, 4, 2, 0, 3, 5}));
  EXPECT_EQ(values_from(TopK(0, 5, false), {x}), (Values{5, 0, 3, 2, 1}));
  EXPECT_EQ(values_from(TopK(0, 2), {ramp({200, 2})}), (Values{199, 199, 198, 198}));
  EXPECT_ERROR(values_from(TopK(0, 7), {x}), "cannot take 7");
}

TEST(NonMaxSuppression, OnlyKeptBoxesHideOthers) {
  // Each overlaps the next by a third.
  const Tensor chain = tensor_of({3, 4}, {0, 0, 2, 1, 1, 0, 3, 1, 2, 0, 4, 1});
  const auto eligible = [](const Values& flags) { return tensor_of({3}, flags, DType::boolean); };
  EXPECT_EQ(values_from(NonMaxSuppression(0.3), {chain, eligible({1, 1, 1})}), (Values{1, 0, 1}));
  EXPECT_EQ(values_from(NonMaxSuppression(0.3), {chain, eligible({0, 1, 1})}), (Values{0, 1, 0}));
  EXPECT_EQ(values_from(NonMaxSuppression(0.4), {chain, eligible({1, 1, 1})}), (Values{1, 1, 1}));
  // In whole pixels it is a half, which is not past a threshold of a half.
  EXPECT_EQ(values_from(NonMaxSuppression(0.4, 1), {chain, eligible({1, 1, 1})}), (Values{1, 0, 1}));
  EXPECT_EQ(values_from(NonMaxSuppression(0.5, 1), {chain, eligible({1, 1, 1})}), (Values{1, 1, 1}));
}

TEST(Selection, SuppressesEachClassOverSharedBoxes) {
  Graph graph;
  const ValueId boxes = graph.add_constant(tensor_of({1, 3, 4}, {0, 0, 2, 1, 1, 0, 3, 1, 9, 9, 10, 10}));
  const ValueId scores = graph.add_constant(tensor_of({2, 3}, {3, 4, 2, 1, 0, 5}));
  const lower::Survivors found = lower::suppress({graph, {}}, boxes, scores, {10, 1, 0.3});
  graph.outputs = {{"indices", found.indices}, {"kept", found.kept}};
  const std::vector<Tensor> results = interpret(graph, {});
  EXPECT_EQ(values_of(results[0]), (Values{1, 0, 2, 2, 0, 1}));
  EXPECT_EQ(values_of(results[1]), (Values{1, 0, 1, 1, 0, 0}));
}

}  // namespace
}  // namespace burnish::ir
