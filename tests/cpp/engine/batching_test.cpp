#include "burnish/batching.h"

#include "fixtures.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"

namespace burnish::testing {
namespace {

const ir::Dim kBatch = ir::Dim::symbol("batch");

/// For `op` of floats [batch, 4] or else a table of weights, of indices, and for a scatter of those floats again.
template <class Op>
bool can_join(Op op, ir::Shape indices, bool reads_table = false) {
  ir::Graph graph;
  const ir::ValueId x =
      reads_table ? graph.add_constant(random_tensor({9, 4}, 0)) : graph.add_input("x", {DType::f32, {kBatch, 4}});
  std::vector<ir::ValueId> inputs{x, graph.add_input("indices", {DType::i64, std::move(indices)})};
  if (std::is_same_v<Op, ir::Scatter>) inputs.push_back(x);
  graph.outputs = {{"y", graph.add(std::move(op), inputs)}};
  return can_join_calls(cpu_engine(graph));
}

TEST(Batching, JoinsRowsThatIndexOnlyThemselvesOrWeights) {
  EXPECT_TRUE(can_join(ir::Gather(0), {kBatch}, /*reads_table=*/true));
  EXPECT_TRUE(can_join(ir::GatherElements(1), {kBatch, 2}));
  EXPECT_TRUE(can_join(ir::Scatter(1), {kBatch, 4}));
}

TEST(Batching, RefusesIndicesThatCouldReachAnotherCallersRows) {
  EXPECT_FALSE(can_join(ir::Gather(0), {kBatch}));
  EXPECT_FALSE(can_join(ir::GatherElements(0), {kBatch, 4}));
  EXPECT_FALSE(can_join(ir::Scatter(0), {kBatch, 4}));
}

}  // namespace
}  // namespace burnish::testing
