#include <algorithm>

#include "compress/batch_axis.h"
#include "fixtures.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"

namespace burnish::testing {
namespace {

/// One linear layer of 16 channels.
ir::Graph linear(const ir::Shape& shape, DType dtype) {
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {dtype, shape});
  const ir::ValueId weights = graph.add_constant(random_tensor({16, 16}, 0).to(dtype));
  graph.outputs = {{"y", graph.add(ir::MatMul(), {x, weights}, {"fc"})}};
  return graph;
}

TEST(HalfModels, AreStoredInTheOtherHalfTypeOnRequest) {
  for (const auto& [own, asked, stored] :
       {std::tuple{DType::f16, Precision::bf16, DType::bf16}, {DType::bf16, Precision::fp16, DType::f16}}) {
    const ir::Graph model = linear({2, 16}, own);
    const Engine engine = cpu_engine(model, {.precision = asked});
    const ir::Graph& graph = engine.impl().program.graph;
    const auto product = std::ranges::find_if(graph.nodes, [](const auto& node) { return node.inputs.size() == 2; });
    EXPECT_EQ(graph.values[product->inputs[1]].storage, stored);
    const std::vector inputs{random_tensor({2, 16}, 1).to(own)};
    const Tensor output = Context(engine).run(inputs)[0];
    EXPECT_EQ(output.dtype(), own);
    EXPECT_LT(error_against_reference(model, inputs, output), 1e-2);
  }
}

TEST(Calibration, CannotBeChangedInAnEngine) {
  EXPECT_ERROR(build(cpu_engine(two_inputs()), {.calibration_method = CalibrationMethod::entropy}),
               "calibration cannot be changed");
}

TEST(Calibration, KeepsBatchesWholeIfIndicesCrossTheirRows) {
  const auto has_rows = [](const std::vector<double>& rows) {
    ir::Graph graph;
    const ir::ValueId x = graph.add_input("x", {DType::f32, {2, 4}});
    const ir::ValueId indices = rows.empty() ? graph.add_input("indices", {DType::i64, {2}})
                                             : graph.add_constant(tensor_of({2}, rows, DType::i64));
    graph.outputs = {{"y", graph.add(ir::Gather(0), {x, indices})}};
    return compress::has_batch_axis(graph);
  };
  EXPECT_FALSE(has_rows({}));
  EXPECT_FALSE(has_rows({1, 0}));
  EXPECT_TRUE(has_rows({0, 1}));
}

TEST(Calibration, ReadsItsCacheBackIfTheChannelsAreSymbolic) {
  const TempFolder folder;
  const ir::Graph graph = linear({4, ir::Dim::symbol("channels")}, DType::f32);
  const std::vector inputs{random_tensor({4, 16}, 1)};
  BuildOptions options{.precision = Precision::int8,
                       .calibration = [&](const auto& /*inputs*/, const auto& add) { add(inputs); },
                       .calibration_cache = folder.path / "cache"};
  const Engine first = cpu_engine(graph, options);
  options.calibration = nullptr;
  EXPECT_TRUE(same_bits(Context(cpu_engine(graph, options)).run(inputs)[0], Context(first).run(inputs)[0]));
}

}  // namespace
}  // namespace burnish::testing
