// Outputs whose size depends on data, as a C++ caller meets them.
#include "fixtures.h"
#include "import/lower/control.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "ir/index_ranges.h"
#include "ir/ops/ordered.h"

namespace burnish::testing {
namespace {

using namespace lower;
using Floats = std::vector<float>;

/// "x" [2, 4] gives what `rest` makes of the columns whose first element is positive.
ir::Graph chosen_columns(const std::function<Value(Value)>& rest) {
  Builder builder;
  const Value x = builder.input("x", {DType::f32, {2, 4}});
  builder.add_output("y", rest(take(x, 1, true_positions(emit(less(0.0, narrow(x, 0, 0, 1)))))));
  return std::move(builder).finish();
}

Value doubled(Value x) { return emit(x * 2.0); }

Floats elements_of(const Context& context, const Tensor& tensor) {
  const Tensor host = context.to_host(tensor);
  return {host.data<float>(), host.data<float>() + host.count()};
}

struct Buffers : ::testing::Test {
  FakeGpu gpu;
  Context context{engine::build_graph(chosen_columns(doubled), gpu.backend())};
  std::vector<Tensor> x = {context.to_device(make_tensor<float>(DType::f32, {2, 4}, {-1, 2, -3, 4, 5, 6, 7, 8}))};
};

TEST_F(Buffers, AreAtTheBoundsAndEndWithTheCounts) {
  const Engine& engine = context.engine();
  const Axis axis = engine.outputs().at(0).shape.at(1);
  EXPECT_EQ(axis.bounds.max, 4);
  ASSERT_EQ(engine.buffers().size(), 2);
  EXPECT_EQ(to_string(engine.buffers()[0]), "float32 [2, 4]");
  EXPECT_EQ(engine.buffers()[1].name, axis.symbol);
  EXPECT_EQ(context.output_shapes(std::vector<Sizes>{{2, 4}}), (std::vector<Sizes>{{2, 4}, {}}));

  const std::vector y = {context.allocate(DType::f32, {2, 4}), context.allocate(DType::i64, {})};
  context.run(x, y);
  EXPECT_EQ(*context.to_host(y[1]).data<int64_t>(), 2);
  const Floats all = elements_of(context, y[0]);
  EXPECT_EQ((Floats{all[0], all[1], all[4], all[5]}), (Floats{4, 8, 12, 16}));
  EXPECT_ERROR(context.run(x, std::span(y).first(1)), axis.symbol);
}

TEST_F(Buffers, AreFilledWithNoWaitAndNoAllocation) {
  gpu.on_run = [] {};
  const std::vector y = {context.allocate(DType::f32, {2, 4}), context.allocate(DType::i64, {})};
  const size_t before = allocations();
  context.enqueue(x, y, nullptr);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(gpu.synchronized, 0);
  EXPECT_EQ(gpu.tuned, 1);
  EXPECT_TRUE(ir::has_safe_indices(context.engine().impl().program.graph));
}

TEST_F(Buffers, FreshOutputsHaveTheirRealSize) {
  const Tensor y = Context(load_on(gpu, context.engine().serialize())).run(x).at(0);
  EXPECT_TRUE(y.device().is_cuda());
  EXPECT_EQ(y.shape(), (Sizes{2, 2}));
  EXPECT_EQ(elements_of(context, y), (Floats{4, 8, 12, 16}));
  EXPECT_EQ(gpu.untuned, 0);
}

TEST_F(Buffers, ALoopsBodyIsPlannedOnceAndSaved) {
  Builder builder;
  const Value input = builder.input("x", {DType::f32, {2, 4}});
  LoopSpec spec{.limit = 100, .state = {input}};
  spec.body = [](const Values& state, const Values&) { return LoopStep{{emit(state[0] + 1.0)}, {state[0]}}; };
  builder.add_output("y", loop(builder, spec)[1]);
  const std::string saved = engine::build_graph(std::move(builder).finish(), gpu.backend()).serialize();

  FakeGpu other;
  const Floats y = elements_of(context, Context(load_on(other, saved)).run(x).at(0));
  ASSERT_EQ(y.size(), 800);
  EXPECT_EQ(y[1], 2);
  EXPECT_EQ(y.back(), 107);
  EXPECT_EQ(other.restored, 1);
  EXPECT_EQ(other.untuned + other.tuned, 0);
}

TEST(Indices, AreSafeOnlyIfNoInputCanPutThemOutOfRange) {
  const auto is_safe = [](const std::function<Formula(Value best, Value given)>& indices) {
    Builder builder;
    const Value x = builder.input("x", {DType::f32, {10}}), given = builder.input("i", {DType::i64, {3}});
    builder.add_output("y", take(x, 0, emit(indices(add_node(ir::TopK(0, 3), {x}), given))));
    return ir::has_safe_indices(std::move(builder).finish());
  };
  using ir::Fn;
  EXPECT_TRUE(is_safe([](Value best, Value) { return best; }));
  EXPECT_TRUE(is_safe([](Value best, Value) { return best / 2.0 + 5.0; }));
  EXPECT_TRUE(is_safe([](Value, Value given) { return call(Fn::mod, {given, 10.0}); }));
  EXPECT_TRUE(is_safe([](Value, Value given) { return call(Fn::max, {call(Fn::min, {given, 9.0}), -10.0}); }));
  EXPECT_FALSE(is_safe([](Value best, Value) { return best + 1.0; }));
  EXPECT_FALSE(is_safe([](Value, Value given) { return given; }));
  EXPECT_FALSE(is_safe([](Value, Value given) { return call(Fn::min, {given, 9.0}); }));
  EXPECT_FALSE(is_safe([](Value best, Value given) { return select(less(given, 3.0), best, given); }));
}

}  // namespace
}  // namespace burnish::testing
