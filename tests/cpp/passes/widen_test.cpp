#include <gtest/gtest.h>

#include <cmath>

#include "ir/ops/product.h"
#include "passes/model.h"
#include "passes/pipeline.h"
#include "support/random_graphs.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using enum DType;

/// Multiplies by 1000 and then divides by 1024, so that an input of 100 overflows FP16 in between.
ir::Graph overflowing() {
  Model m;
  ValueId x = m.input({1, 1}, f16);
  x = m.add(ir::MatMul(), {x, m.add_constant(tensor_of({1, 1}, {1000}, f16), "up.weight")}, {"up"});
  x = m.add(ir::MatMul(), {x, m.add_constant(tensor_of({1, 1}, {0x1p-10}, f16), "down.weight")}, {"down"});
  x = m.add(ir::MatMul(), {x, m.add_constant(tensor_of({1, 1}, {2}, f16), "last.weight")}, {"last"});
  return m.with_outputs({x});
}

double result_of(ir::Graph& graph) {
  passes::optimize(graph);
  graph.verify();
  EXPECT_EQ(graph.type(graph.inputs[0].value).dtype, f16);
  EXPECT_EQ(graph.type(graph.outputs[0].value).dtype, f16);
  return *interpret_as_stored(graph, std::vector{tensor_of({1, 1}, {100}, f16)})[0].data<double>();
}

std::string weights_of(const ir::Graph& graph) {
  std::string text;
  for (const ir::Node& node : graph.nodes)
    if (const ir::Value& w = graph.values[node.inputs.back()]; node.op->as<ir::MatMul>())
      text.append(w.origins.at(0)).append(" ").append(to_string(w.storage)).append("; ");
  return text;
}

TEST(Widening, ComputesAllInFp32BetweenPortsThatKeepTheirTypes) {
  ir::Graph narrow = overflowing(), wide = narrow;
  passes::widen_precision(wide);
  EXPECT_EQ(result_of(narrow), INFINITY);
  EXPECT_EQ(result_of(wide), 195.25);
  EXPECT_EQ(weights_of(wide), "up.weight float32; down.weight float32; last.weight float32; ");
  EXPECT_EQ(op_names(wide), "Elementwise MatMul MatMul MatMul Elementwise");
}

TEST(Widening, TakesOnlyTheNamedLayersAndKeepsWhatPassesBetweenThem) {
  ir::Graph graph = overflowing();
  const std::vector<passes::KeptWide> kept = passes::widen_layers(graph, {"up", "d*"});
  ASSERT_EQ(kept.size(), 2);
  EXPECT_EQ(kept[1].reason, "'down' matches 'd*'");
  EXPECT_EQ(result_of(graph), 195.25);
  EXPECT_EQ(weights_of(graph), "up.weight float32; down.weight float32; last.weight float16; ");
}

TEST(Widening, DropsTheModelsOwnCastsBackToFp16) {
  Model m;
  const ValueId large = m.cast(m.with(Fn::mul, m.cast(m.input({1, 1}, f16), f32), 1024), f16);
  ir::Graph graph = m.with_outputs({m.call(Fn::sqrt, {large})});
  passes::widen_precision(graph);
  EXPECT_EQ(result_of(graph), 320);
}

}  // namespace
}  // namespace burnish::testing
