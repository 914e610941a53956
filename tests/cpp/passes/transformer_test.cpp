#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ir/ops/attention.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "passes/model.h"
#include "passes/pipeline.h"

namespace burnish::testing {
namespace {

using namespace ir;

class Transformer : public ::testing::Test {
 protected:
  /// The operators that are left, but for views. They stay in `graph`, lowered to f16.
  std::string work(const std::vector<ValueId>& results) {
    graph = m.optimized(results);
    kept = passes::lower_precision(graph, DType::f16);
    std::erase_if(graph.nodes, [](const Node& node) { return node.op->as<ViewOp>(); });
    return op_names(graph);
  }

  ValueId reshape(ValueId x, Shape shape) { return m.add(Reshape(std::move(shape)), {x}); }
  ValueId transpose(ValueId x, Sizes order) { return m.add(Transpose(std::move(order)), {x}); }
  ValueId mean(ValueId x, Sizes axes) { return m.add(Reduce(ReduceKind::mean, std::move(axes)), {x}); }
  ValueId add(ValueId a, ValueId b) { return m.call(Fn::add, {a, b}); }
  ValueId mul(ValueId a, ValueId b) { return m.call(Fn::mul, {a, b}); }
  ValueId variance(ValueId x, const Sizes& axes) { return m.with(Fn::add, mean(m.with(Fn::pow, x, 2), axes), 1e-3); }

  ValueId standardize(ValueId x, const Sizes& axes) {
    const ValueId centred = m.call(Fn::sub, {x, mean(x, axes)});
    return m.call(Fn::div, {centred, m.call(Fn::sqrt, {variance(centred, axes)})});
  }

  ValueId linear(ValueId x, int64_t features) {
    const ValueId weights = m.random({features, m.type(x).shape.back().value()}, {}, 0.3);
    return add(m.add(MatMul(), {x, weights}), m.random({features}));
  }

  ValueId scores() { return m.add(MatMul(), {m.input({kN, 2, 5, 8}), m.input({kN, 2, 6, 8})}); }
  ValueId softmax(ValueId x) { return m.add(Softmax(m.type(x).rank() - 1), {x}); }
  ValueId mix(ValueId weights) {
    Shape values = m.type(weights).shape;
    values.rbegin()[1] = 4;
    return m.add(MatMul(), {weights, m.input(values)});
  }

  Model m;
  Graph graph;
  std::vector<passes::KeptWide> kept;
};

TEST_F(Transformer, NormsTakeWhatFollowsThem) {
  const ValueId x = m.input({kN, 3, 8});
  const ValueId affine = add(mul(standardize(x, {2}), m.random({8})), m.random({8}));
  EXPECT_EQ(work({m.call(Fn::relu, {affine})}), "Normalize");
  EXPECT_EQ(formula(graph.nodes[0]), "relu(add(mul(x0, x1), x2))");
  EXPECT_EQ(work({standardize(x, {1, 2})}), "Normalize");
  for (const ValueId inverse : {m.with(Fn::pow, variance(x, {2}), -0.5),
                                m.call(Fn::div, {m.filled(1), m.call(Fn::sqrt, {variance(x, {2})})})}) {
    ASSERT_EQ(work({mul(m.random({8}), mul(inverse, x))}), "Normalize");
    EXPECT_FALSE(graph.nodes[0].op->as<Normalize>()->centred);
  }
}

TEST_F(Transformer, NormsOfChannelsAndGroups) {
  const ValueId x = m.input({kN, 6, 4, 5});
  const ValueId groups = reshape(standardize(reshape(x, {kN, 3, 40}), {2}), m.type(x).shape);
  for (const ValueId y : {standardize(x, {1}), groups})
    EXPECT_EQ(work({m.per_channel(Fn::add, m.per_channel(Fn::mul, y, "scale"), "shift")}), "Normalize");
}

TEST_F(Transformer, OtherQuotientsAreNotLayerNorms) {
  const ValueId x = m.input({kN, 3, 8});
  const auto over_deviation = [&](ValueId top, ValueId of) {
    return m.call(Fn::div, {top, m.call(Fn::sqrt, {variance(of, {2})})});
  };
  EXPECT_EQ(work({over_deviation(m.input({kN, 3, 8}), x)}), "Elementwise Reduce Elementwise Elementwise");
  const ValueId centred_otherwise = m.call(Fn::sub, {x, mean(x, {1})});
  EXPECT_EQ(work({over_deviation(centred_otherwise, centred_otherwise)}), "Reduce Elementwise Normalize");
}

TEST_F(Transformer, ScalesAndMasksInAnyOrder) {
  EXPECT_EQ(work({mix(softmax(m.with(Fn::div, scores(), 3)))}), "Attention");
  EXPECT_EQ(work({mix(softmax(add(m.input({kN, 1, 1, 6}), scores())))}), "Attention");
  const ValueId biased = m.with(Fn::mul, add(scores(), m.random({2, 5, 6})), 0.3);
  EXPECT_EQ(work({mix(softmax(add(biased, m.input({6}))))}), "Elementwise Attention");
}

TEST_F(Transformer, BooleanMasksMayHideWholeRows) {
  for (const double fill : {-1e4, -3e38, -HUGE_VAL}) {
    for (const Shape& shape : {Shape{kN, 1, 1, 6}, Shape{kN, 2, 5, 1}}) {
      const ValueId hidden = m.input(shape, DType::boolean);
      const ValueId weights = softmax(m.call(Fn::select, {hidden, m.filled(fill), scores()}));
      const ValueId guarded = m.call(Fn::select, {m.call(Fn::is_nan, {weights}), m.filled(0), weights});
      EXPECT_EQ(work({mix(weights)}), "Elementwise Attention");
      EXPECT_EQ(work({mix(guarded)}), "Elementwise Attention");
    }
  }
}

TEST_F(Transformer, MergedHeadsAreParted) {
  const ValueId merged = reshape(scores(), {kN * 2, 5, 6});
  const ValueId masked = add(reshape(add(merged, m.random({5, 6})), {kN, 2, 5, 6}), m.random({2, 1, 6}));
  ASSERT_EQ(work({mix(softmax(reshape(masked, {kN * 2, 5, 6})))}), "Attention");
  EXPECT_EQ(graph.type(graph.nodes[0].outputs[0]).shape, (Shape{kN, 2, 5, 4}));
}

TEST_F(Transformer, ASharedMaskIsComputedOnceAndSmall) {
  const ValueId visible = m.add(Expand({kN, 1, 5, 6}), {m.input({kN, 1, 1, 6}, DType::boolean)});
  const auto layer = [&] {
    return mix(softmax(add(scores(), m.call(Fn::select, {visible, m.filled(0), m.filled(-3e38)}))));
  };
  ASSERT_EQ(work({layer(), layer()}), "Elementwise Attention Attention");
  EXPECT_EQ(graph.type(graph.nodes[0].outputs[0]).shape, (Shape{kN, 1, 1, 6}));
  EXPECT_EQ(graph.values[graph.nodes[0].outputs[0]].storage, DType::f32);
}

TEST_F(Transformer, OtherSoftmaxesAreNotAttention) {
  const ValueId weights = softmax(scores()), hidden = m.input({5, 6}, DType::boolean);
  EXPECT_EQ(work({mix(weights), weights}), "MatMul Softmax MatMul");
  EXPECT_EQ(work({mix(m.add(Softmax(2), {scores()}))}), "MatMul Softmax MatMul");
  EXPECT_EQ(work({mix(softmax(m.call(Fn::tanh, {scores()})))}), "MatMul Softmax MatMul");
  EXPECT_EQ(work({mix(softmax(m.call(Fn::select, {hidden, m.filled(-1), scores()})))}), "MatMul Softmax MatMul");
}

TEST_F(Transformer, ALayerIsFourProductsAnAttentionAndTwoNorms) {
  const auto gemm = [&](ValueId x, int64_t features) {
    return reshape(linear(reshape(x, {kN * 5, m.type(x).shape.back()}), features), {kN, 5, features});
  };
  const ValueId x = m.input({kN, 5, 16});
  const auto heads = [&](Sizes order) { return transpose(reshape(gemm(x, 16), {kN, 5, 2, 8}), std::move(order)); };
  const ValueId q = m.with(Fn::mul, heads({0, 2, 1, 3}), 0.6), k = m.with(Fn::mul, heads({0, 2, 1, 3}), 0.6);
  const ValueId mixed = m.add(MatMul(), {softmax(m.add(MatMul(), {q, k})), heads({0, 2, 3, 1})});
  const ValueId y = standardize(add(gemm(reshape(transpose(mixed, {0, 2, 1, 3}), {kN, 5, 16}), 16), x), {2});
  const ValueId h = gemm(y, 24);
  const ValueId angle = m.with(Fn::mul, add(h, m.with(Fn::mul, m.with(Fn::pow, h, 3), 0.044715)), 0.7978845608);
  const ValueId gelu = mul(m.with(Fn::mul, h, 0.5), m.with(Fn::add, m.call(Fn::tanh, {angle}), 1));
  ASSERT_EQ(work({standardize(add(gemm(gelu, 16), y), {2})}),
            "MatMul Attention MatMul Normalize MatMul MatMul Normalize");
  EXPECT_EQ(formula(graph.nodes[4]), "gelu_tanh(add(x0, x1))");

  EXPECT_TRUE(kept.empty());
  for (const Node& node : std::span(graph.nodes).first(6)) EXPECT_EQ(graph.values[node.outputs[0]].storage, DType::f16);
}

TEST_F(Transformer, SiblingsJoinUnlessTheyHaveMoreToDo) {
  const ValueId x = m.input({kN, 4}), unbiased = m.add(MatMul(), {x, m.random({16, 4})});
  EXPECT_EQ(work({m.add(Concat(1), {linear(x, 8), unbiased, m.call(Fn::relu, {linear(x, 8)})})}),
            "MatMul MatMul Concat");
}

TEST_F(Transformer, OnePositionIsAView) {
  const ValueId x = m.input({3, kN, 4});
  EXPECT_EQ(
      work({m.add(Gather(1), {x, m.filled(-1, {}, DType::i64)}), m.add(Gather(0), {x, m.filled(1, {1}, DType::i64)})}),
      "");
}

TEST_F(Transformer, OnlyTheRowsThatAreReadAreComputed) {
  const ValueId x = add(linear(m.input({2, kN, 4}), 8), m.input({kN, 1}));
  const ValueId y = standardize(add(linear(standardize(x, {2}), 8), x), {2});
  const auto token = [&](int index) { return m.add(Gather(1), {y, m.filled(index, {}, DType::i64)}); };
  const auto rows = [&](const std::vector<ValueId>& results) {
    EXPECT_EQ(work(results), "MatMul Normalize MatMul Normalize");
    return graph.type(graph.nodes[0].outputs[0]).shape[1];
  };
  EXPECT_EQ(rows({token(-1)}), 1);
  EXPECT_EQ(rows({token(-1), token(0)}), kN);
  EXPECT_EQ(rows({token(0), y}), kN);
  EXPECT_EQ(rows({token(0), x}), kN);
}

TEST_F(Transformer, AxesAreNotMergedOnlyToBeSplitAgain) {
  const ValueId merged = transpose(reshape(m.input({5, kN, 6}), {5, kN * 2, 3}), {1, 0, 2});
  EXPECT_EQ(op_names(m.optimized({reshape(merged, {kN, 2, 5, 3})})), "Reshape Transpose");
}

TEST_F(Transformer, ArithmeticOnFlattenedRowsAndWhatFollowsItJoinTheProduct) {
  const ValueId x = m.input({kN, 5, 8}), rows = reshape(linear(x, 8), {kN * 5, 8});
  const ValueId normed = reshape(add(mul(rows, m.random({8})), m.random({8})), {kN, 5, 8});
  EXPECT_EQ(work({add(m.call(Fn::relu, {normed}), x)}), "MatMul");
}

}  // namespace
}  // namespace burnish::testing
