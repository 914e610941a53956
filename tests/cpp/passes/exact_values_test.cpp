// Positions, counts and angles keep their values under FP16 and BF16.
#include <gtest/gtest.h>

#include <numeric>

#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"
#include "passes/model.h"
#include "passes/pipeline.h"
#include "support/networks.h"
#include "support/random_graphs.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace ir;

class ExactValues : public ::testing::Test {
 protected:
  void expect_exact(ValueId result, const Tensor& input) {
    Graph wide = m.with_outputs({result});
    passes::optimize(wide);
    const std::vector inputs{input};
    for (const DType dtype : {DType::f16, DType::bf16}) {
      Graph graph = wide;
      EXPECT_FALSE(passes::lower_precision(graph, dtype).empty());
      EXPECT_LT(relative_error(interpret_as_stored(graph, inputs)[0], interpret_as_stored(wide, inputs)[0]), 1e-6)
          << graph.text();
    }
  }
  ValueId twice(ValueId x) { return m.add(Concat(1), {x, x}); }

  Model m;
  const Tensor positions = tensor_of({3, 1}, {257, 2049, 30001}, DType::i64);
};

TEST_F(ExactValues, Integers) {
  const ValueId x = m.cast(m.input({3, 1}, DType::i64), DType::f32);
  expect_exact(m.with(Fn::fmod, twice(x), 2), positions);
}

TEST_F(ExactValues, RotaryAnglesFromAnOuterProduct) {
  const ValueId x = m.cast(m.input({3, 1}, DType::i64), DType::f32);
  expect_exact(m.call(Fn::cos, {twice(m.add(MatMul(), {x, m.random({8, 1})}))}), positions);
}

TEST_F(ExactValues, AnglesFromAFloatTimeStep) {
  const ValueId angles = m.call(Fn::mul, {m.input({3, 1}), m.random({8})});
  expect_exact(m.call(Fn::sin, {twice(angles)}), positions.to(DType::f32));
}

TEST_F(ExactValues, CountsOfBooleans) {
  const ValueId counts = m.add(CumSum(), {m.cast(m.input({2100}, DType::boolean), DType::f32)});
  expect_exact(m.with(Fn::fmod, counts, 2), tensor_of({2100}, std::vector(2100, 1.0), DType::boolean));
}

TEST_F(ExactValues, ARangeThatWasFolded) {
  std::vector<double> range(30002);
  std::iota(range.begin(), range.end(), 0);
  const ValueId table = m.add_constant(tensor_of({30002}, range, DType::f32));
  expect_exact(m.with(Fn::fmod, twice(m.add(Gather(0), {table, m.input({3, 1}, DType::i64)})), 2), positions);
}

TEST_F(ExactValues, AreNotPixelsBooleansOrActivations) {
  const ValueId pixels = twice(m.cast(m.input({1, 4, 5, 5}, DType::u8), DType::f32));
  const ValueId flags = twice(m.cast(m.input({1, 4, 5, 5}, DType::boolean), DType::f32));
  const ValueId mask = m.cast(m.input({1, 1, 5, 5}, DType::i64), DType::f32);
  const ValueId masked = m.call(Fn::mul, {m.call(Fn::mul, {m.conv(pixels, 8), flags}), mask});
  Graph graph = m.with_outputs({m.conv(m.call(Fn::sin, {twice(m.conv(masked, 4))}), 2)});
  passes::optimize(graph);
  passes::lower_precision(graph, DType::f16);
  for (const Node& node : std::span(graph.nodes).first(graph.nodes.size() - 1)) {
    const Value& value = graph.values[node.outputs[0]];
    EXPECT_EQ(value.storage, value.type == m.type(mask) ? DType::f32 : DType::f16) << graph.text();
  }
}

TEST_F(ExactValues, AreNotInOrdinaryNetworks) {
  for (Graph graph :
       {network("resnet18", {1, 3, 32, 32}), transformer("bert_base", 1, 1), transformer("vit_b16", 1, 1)})
    for (const passes::KeptWide& kept : passes::lower_precision(graph, DType::bf16)) ADD_FAILURE() << kept.layer;
}

}  // namespace
}  // namespace burnish::testing
