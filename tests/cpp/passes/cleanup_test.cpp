#include <gtest/gtest.h>

#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "passes/model.h"
#include "passes/pipeline.h"
#include "support/errors.h"
#include "support/ops.h"

namespace burnish::testing {
namespace {

using namespace ir;
using Names = std::vector<std::string>;

Pool pool(PoolKind kind, Sizes window, int64_t pad = 0) {
  Pool op;
  op.kind = kind;
  op.window = std::move(window);
  op.sliding = Sliding::unit(2, pad);
  return op;
}

TEST(FoldConstants, RecordsOrigins) {
  Model m;
  const ValueId x = m.input({kN, 3});
  const ValueId folded = m.add(Transpose({1, 0}), {m.call(Fn::mul, {m.random({3, 5}, "a"), m.random({5}, "b")})});
  const Graph graph = m.optimized({m.add(MatMul(), {x, folded})});
  ASSERT_EQ(op_names(graph), "MatMul");
  EXPECT_EQ(graph.values[graph.nodes[0].inputs[1]].origins, (Names{"a", "b"}));
}

TEST(FoldConstants, LeavesWhatDependsOnASize) {
  Model m;
  const ValueId x = m.input({kN, 3});
  DimValues known, unknown;
  known.values = {3};
  unknown.values = {kN};
  EXPECT_EQ(op_names(m.optimized({m.add(known, {})})), "");
  EXPECT_EQ(op_names(m.optimized({m.call(Fn::div, {x, m.cast(m.add(unknown, {}), DType::f32)})})),
            "DimValues Elementwise Elementwise");
  EXPECT_EQ(op_names(m.optimized({m.add(make_slice({kN}, {2}, {1}), {m.random({9})})})), "Slice");
}

TEST(FoldConstants, BroadcastsGrowOnlyIntoWeights) {
  Model m;
  const ValueId x = m.input({100, 100}), large = m.add(Expand({100, 100}), {m.random({100})});
  const Graph added = m.optimized({m.call(Fn::add, {x, large})});
  ASSERT_EQ(op_names(added), "Elementwise");
  EXPECT_EQ(added.sizes(added.nodes[0].inputs[1]), Sizes{100});
  EXPECT_EQ(op_names(m.optimized({m.add(Concat(0), {x, large})})), "Expand Concat");
  EXPECT_EQ(op_names(m.optimized({m.add(MatMul(), {x, large})})), "MatMul");
}

TEST(FoldConstants, AnErrorNamesTheLayer) {
  Model m;
  Graph graph = m.with_outputs({m.add(Gather(0), {m.random({3}), m.filled(7, {1}, DType::i64)}, {"lookup"})});
  EXPECT_ERROR(passes::optimize(graph), "lookup");
}

TEST(RemoveDead, ReleasesConstantsAndKeepsInputs) {
  Model m;
  const ValueId unused = m.input({1, 2, 3, 3}), x = m.input({3});
  m.conv(unused, 4);
  const std::weak_ptr<void> weights = m.values[m.nodes[0].inputs[1]].constant->owner();
  const Graph graph = m.optimized({x, m.call(Fn::neg, {x}), x});
  m = {};
  EXPECT_EQ(graph.values.size(), 3);
  EXPECT_TRUE(weights.expired());
}

TEST(MergeDuplicates, JoinsEqualNodesOnEqualConstants) {
  Model m;
  const ValueId x = m.input({kN, 3});
  const auto branch = [&](const char* layer, double weight, int axis) {
    return m.add(Softmax(axis), {m.add(MatMul(), {x, m.filled(weight, {2, 3})}, {layer})});
  };
  const Graph graph = m.optimized({branch("a", 1, 0), branch("b", 1, 0), branch("c", 1, 1), branch("d", 2, 0)});
  EXPECT_EQ(op_names(graph), "MatMul Softmax Softmax MatMul Softmax");
  EXPECT_EQ(graph.nodes[0].layers, (Names{"a", "b", "c"}));
  EXPECT_EQ(graph.outputs[0].value, graph.outputs[1].value);
}

TEST(RemoveIdentities, DropsEveryKind) {
  Model m;
  const Shape shape = {kN, 1, 4, 4}, zeros(4, 0);
  ValueId x = m.add(Reshape(shape), {m.add(Reshape({kN * 16}), {m.input(shape)})});
  x = m.add(Transpose({3, 0, 1, 2}), {m.add(Transpose({1, 2, 3, 0}), {x})});
  x = m.add(Expand(shape), {m.add(make_slice(zeros, shape, {1, 1, 1, 1}), {x})});
  x = m.add(pool(PoolKind::max, {1, 1}), {m.add(make_pad(PadMode::constant, zeros, zeros), {x, m.filled(2)})});
  x = m.add(Concat(1), {m.add(Reduce(ReduceKind::mean, {1}), {m.cast(x, DType::f32)})});
  x = m.with(Fn::sub, m.with(Fn::div, m.with(Fn::add, m.call(Fn::mul, {m.filled(1, {4}), x}), 0), 1), 0);
  EXPECT_EQ(op_names(m.optimized({x})), "");
}

TEST(RemoveIdentities, KeepsWhatOnlyHasTheSameShape) {
  Model m;
  const ValueId x = m.input({2, 2, 4, 4});
  const Graph graph = m.optimized({m.add(Transpose({1, 0, 2, 3}), {x}),
                                   m.add(make_slice({0, 0, 3, 0}, {2, 2, 4, 4}, {1, 1, -1, 1}), {x}),
                                   m.add(pool(PoolKind::max, {3, 3}, 1), {x}), m.call(Fn::sub, {m.filled(0), x}),
                                   m.cast(m.cast(x, DType::f16), DType::f32)});
  EXPECT_EQ(op_names(graph), "Transpose Slice Pool Elementwise Elementwise");
}

TEST(RemoveIdentities, JoinsViews) {
  Model m;
  const ValueId x = m.input({kN, 3, 4});
  EXPECT_EQ(op_names(m.optimized({m.add(Transpose({1, 0, 2}), {m.add(Transpose({0, 2, 1}), {x})})})), "Transpose");
  EXPECT_EQ(op_names(m.optimized({m.add(Reshape({6, kN * 2}), {m.add(Reshape({kN, 12}), {x})})})), "Reshape");
}

TEST(FoldPadding, OnlyZerosAroundTheImageFold) {
  const auto padded = [](double value, int64_t channels) {
    Model m;
    const ValueId x = m.add(make_pad(PadMode::constant, {0, channels, 1, 2}, {0, 0, 3, 0}),
                            {m.input({2, 2, kN, 5}), m.filled(value)});
    return op_names(m.optimized({m.conv(x, 3, "conv", 3)}));
  };
  EXPECT_EQ(padded(0, 0), "Conv");
  EXPECT_EQ(padded(2, 0), "Pad Conv");
  EXPECT_EQ(padded(0, 1), "Pad Conv");
}

TEST(SimplifyPools, Adaptive) {
  for (const PoolKind kind : {PoolKind::max, PoolKind::average}) {
    const auto pooled = [&](const Dim& height, Shape output) {
      Model m;
      AdaptivePool op;
      op.kind = kind;
      op.output = std::move(output);
      return op_names(m.optimized({m.add(op, {m.input({kN, 2, height, 6})})}));
    };
    EXPECT_EQ(pooled(kN, {1, 1}), "Reduce");
    EXPECT_EQ(pooled(4, {2, 2}), "Pool");
    EXPECT_EQ(pooled(4, {4, 6}), "");
    EXPECT_EQ(pooled(4, {2, 4}), "AdaptivePool");
    EXPECT_EQ(pooled(1, {2, 2}), "AdaptivePool");
    EXPECT_EQ(pooled(kN * 2, {2, 2}), "AdaptivePool");
  }
}

TEST(SimplifyPools, WholeWindow) {
  Model m;
  const ValueId x = m.input({kN, 2, 3, 4}), tall = m.input({1, 2, kN + 2, 4});
  EXPECT_EQ(op_names(m.optimized({m.add(pool(PoolKind::max, {3, 4}), {x})})), "Reduce");
  EXPECT_EQ(op_names(m.optimized({m.add(pool(PoolKind::average, {3, 4}, 1), {x})})), "Pool");
  EXPECT_EQ(op_names(m.optimized({m.add(pool(PoolKind::average, {3, 4}), {tall})})), "Pool");
}

}  // namespace
}  // namespace burnish::testing
