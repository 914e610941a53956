#include <cmath>

#include "checks.h"
#include "ir/graph.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "run_op.h"
#include "support/ops.h"

namespace burnish::ir {
namespace {

using namespace burnish::testing;

void expect_result(const Op& op, const std::vector<Tensor>& inputs, const Sizes& shape, const Values& values) {
  const Tensor result = run(op, inputs);
  EXPECT_EQ(result.shape(), shape) << op.text();
  EXPECT_EQ(values_of(result), values) << op.text();
}

/// The output's shape, for float inputs.
std::string infer(const Op& op, const std::vector<Shape>& shapes) {
  std::vector<TensorType> types;
  types.reserve(shapes.size());
  for (const Shape& shape : shapes) types.push_back({DType::f32, shape});
  return shape_text(op.infer(types)[0].shape);
}

Expr input(int index, DType dtype = DType::f32) { return Expr::input(index, dtype); }

Pool make_pool(PoolKind kind, int axes, int64_t window, int64_t stride, int64_t pad, bool ceil_mode = false) {
  Pool pool;
  pool.kind = kind;
  pool.window = Sizes(axes, window);
  pool.sliding = Sliding::unit(axes, pad);
  pool.sliding.strides = Sizes(axes, stride);
  pool.ceil_mode = ceil_mode;
  return pool;
}

TEST(Op, IsMadeByName) {
  for (const char* name : {"Elementwise", "Conv", "MatMul", "Pool", "AdaptivePool", "Reduce", "Softmax", "Reshape",
                           "Transpose", "Slice", "Expand", "Concat", "Pad", "Gather", "DimValues"})
    EXPECT_EQ(make_op(name)->name(), name);
  EXPECT_ERROR(make_op("Relu"), "no operator named 'Relu'");
}

TEST(Op, AttributesReadAndWrite) {
  Reduce reduce(ReduceKind::sum, {1, 2});
  const Choice kind = std::get<Choice>(reduce.attributes()[0].field);
  kind.set(static_cast<int>(ReduceKind::max));
  EXPECT_EQ(reduce.text(), "Reduce(kind=max, axes=[1, 2])");
  EXPECT_ERROR(kind.set(5), "no choice 5");
}

TEST(Elementwise, Broadcasts) {
  const Elementwise add(Expr::call(Fn::add, {input(0), input(1)}));
  expect_result(add, {tensor_of({2, 1}, {10, 20}), ramp({3})}, {2, 3}, {10, 11, 12, 20, 21, 22});
  EXPECT_ERROR(infer(add, {{2}}), "reads input 1");
  EXPECT_ERROR(run(add, {ramp({2}), ramp({2}, 0, DType::i32)}), "as float32, but it is int32");
  EXPECT_ERROR(infer(Elementwise(), {}), "empty");
}

TEST(Conv, SlidesWithStridesDilationsAndUnevenPadding) {
  expect_result(Conv(Sliding::unit(2)), {ramp({1, 1, 3, 3}, 1), ramp({1, 1, 2, 2}, 1)}, {1, 1, 2, 2}, {37, 47, 67, 77});
  // The padded input is 0 1 2 3 4 5 0 0.
  expect_result(Conv({{2}, {2}, {1}, {2}}), {ramp({1, 1, 5}, 1), tensor_of({1, 1, 2}, {10, 1})}, {1, 1, 3},
                {2, 24, 40});
  expect_result(Conv(Sliding::unit(3)), {ramp({1, 1, 3, 1, 2}), ramp({1, 1, 2, 1, 2})}, {1, 1, 2, 1, 1}, {14, 26});
}

TEST(Conv, KeepsGroupsAndImagesApart) {
  expect_result(Conv(Sliding::unit(1), 2), {ramp({2, 4, 1}, 1), tensor_of({2, 2, 1}, {1, 10, 100, 1000})}, {2, 2, 1},
                {21, 4300, 65, 8700});
}

TEST(Conv, AppliesItsEpilogue) {
  Conv conv(Sliding::unit(1));
  conv.epilogue = Expr::call(Fn::relu, {Expr::call(Fn::add, {input(0), input(1)})});
  expect_result(conv, {ramp({1, 1, 3}), tensor_of({2, 1, 1}, {1, -1}), tensor_of({2, 1}, {10, 1})}, {1, 2, 3},
                {10, 11, 12, 1, 0, 0});
  EXPECT_ERROR(infer(conv, {{1, 1, 3}, {2, 1, 1}}), "reads input 1");
  EXPECT_ERROR(infer(conv, {{1, 1, 3}, {2, 1, 1}, {4, 2, 1}}), "does not broadcast to [1, 2, 3]");
  conv.epilogue = input(0).cast(DType::i32);
  EXPECT_ERROR(infer(conv, {{1, 1, 3}, {2, 1, 1}}), "must give float32");
}

TEST(Conv, ShapeRule) {
  const Conv conv({{2, 2}, {1, 1}, {3, 3}, {3, 3}});
  const Dim n = Dim::symbol("n"), h = Dim::symbol("h");
  EXPECT_EQ(infer(conv, {{n, 3, h, 224}, {64, 3, 7, 7}}), "[n, 64, floor_div(h + 1, 2), 112]");
  EXPECT_ERROR(infer(conv, {{1, 4, 8, 8}, {64, 3, 7, 7}}), "has 4 channels, but the weights [64, 3, 7, 7] need 3");
  EXPECT_ERROR(infer(conv, {{1, 3, 1, 8}, {64, 3, 9, 9}}), "too small");
  EXPECT_ERROR(infer(conv, {{1, 3, 8, 8}, {64, 3, 0, 1}}), "the window must be from 1");
  EXPECT_ERROR(infer(conv, {{1, 3, 8, 8}, {64, 3, 7}}), "same number of axes");
  EXPECT_ERROR(infer(conv, {{1, 3, 8}, {64, 3, 7}}), "strides");
  EXPECT_ERROR(infer(conv, {{1, 3, 8, 8}, {64, 3, 7, 7}, {64}}), "expected 2 inputs");
  EXPECT_ERROR(infer(Conv({{0}, {1}, {0}, {0}}), {{1, 1, 4}, {1, 1, 1}}), "strides must be from 1");
  EXPECT_ERROR(infer(Conv(Sliding::unit(1, -1)), {{1, 1, 4}, {1, 1, 1}}), "padding must be from 0");
  EXPECT_ERROR(infer(Conv(Sliding::unit(1), 0), {{1, 1, 4}, {1, 1, 1}}), "groups");
  EXPECT_ERROR(infer(Conv(Sliding::unit(1), 2), {{1, 2, 4}, {3, 1, 1}}), "3 filters cannot be split");
}

TEST(MatMul, TransposesAndBroadcasts) {
  expect_result(MatMul(), {ramp({2, 3}, 1), ramp({2, 3}, 1)}, {2, 2}, {14, 32, 32, 77});
  expect_result(MatMul(), {ramp({2, 1, 1, 1}, 1), ramp({3, 1, 1}, 10)}, {2, 3, 1, 1}, {10, 11, 12, 20, 22, 24});
  expect_result(MatMul(), {ramp({1, 6}, 0, DType::i64), ramp({1, 6}, 0, DType::i64)}, {1, 1}, {55});
  expect_result(MatMul(), {ramp({1, 0}), ramp({2, 0})}, {1, 2}, {0, 0});
  expect_result(MatMul(), {ramp({0, 3}), ramp({2, 3})}, {0, 2}, {});
  EXPECT_ERROR(infer(MatMul(), {{2, 3}, {3, 2}}), "sizes 3 and 2");
  EXPECT_ERROR(infer(MatMul(), {{3}, {2, 3}}), "at least 2 axes");
}

TEST(MatMul, TakesWeightsStoredNarrower) {
  const std::vector<Tensor> outputs = {Tensor(DType::f32, {1, 1})};
  MatMul().evaluate(std::vector{tensor_of({1, 2}, {2049, 1}), tensor_of({1, 2}, {1, 0.5}, DType::f16)}, outputs);
  EXPECT_EQ(values_of(outputs[0]), Values{2049.5});
}

TEST(Pool, MaximumIgnoresPaddingAndKeepsNan) {
  expect_result(make_pool(PoolKind::max, 2, 3, 2, 1, true), {ramp({1, 1, 4, 6}, -24)}, {1, 1, 3, 4},
                {-17, -15, -13, -13, -5, -3, -1, -1, -5, -3, -1, -1});
  EXPECT_TRUE(
      std::isnan(values_of(run(make_pool(PoolKind::max, 1, 3, 1, 0), {tensor_of({1, 1, 3}, {1, kNan, 2})}))[0]));
}

TEST(Pool, AverageCountsOnlyDeclaredPadding) {
  Pool pool = make_pool(PoolKind::average, 1, 3, 2, 1, true);
  const Tensor x = tensor_of({1, 1, 4}, {3, 6, 9, 12});
  expect_result(pool, {x}, {1, 1, 3}, {4.5, 9, 12});
  pool.count_padding = true;
  expect_result(pool, {x}, {1, 1, 3}, {3, 9, 6});
}

TEST(Pool, NoWindowStartsPastTheInput) {
  EXPECT_EQ(infer(make_pool(PoolKind::max, 1, 2, 2, 1, true), {{1, 1, 3}}), "[1, 1, 2]");
  EXPECT_EQ(infer(make_pool(PoolKind::max, 1, 2, 2, 0, true), {{1, 1, Dim::symbol("h")}}),
            "[1, 1, floor_div(h + 1, 2)]");
}

TEST(AdaptivePool, ShrinksAndGrows) {
  AdaptivePool pool;
  pool.output = {2, 3};
  expect_result(pool, {ramp({1, 1, 1, 5})}, {1, 1, 2, 3}, {0.5, 2, 3.5, 0.5, 2, 3.5});
  pool.kind = PoolKind::max;
  expect_result(pool, {ramp({1, 1, 3, 2})}, {1, 1, 2, 3}, {2, 3, 3, 4, 5, 5});
  EXPECT_ERROR(infer(pool, {{1, 1, 0, 2}}), "empty axis 2");
  EXPECT_ERROR(infer(pool, {{1, 1, 2}}), "output size");
}

TEST(Reduce, EachKind) {
  const Tensor x = ramp({2, 2, 2}, 1);
  expect_result(Reduce(ReduceKind::sum, {0, 2}), {x}, {1, 2, 1}, {14, 22});
  expect_result(Reduce(ReduceKind::mean, {1}), {x}, {2, 1, 2}, {2, 3, 6, 7});
  expect_result(Reduce(ReduceKind::max, {0, 1}), {x}, {1, 1, 2}, {7, 8});
  expect_result(Reduce(ReduceKind::min, {1, 2}), {x}, {2, 1, 1}, {1, 5});
  expect_result(Reduce(ReduceKind::product, {2}), {x}, {2, 2, 1}, {2, 12, 30, 56});
  expect_result(Reduce(ReduceKind::max, {0}), {ramp({0})}, {1}, {-kInf});
  expect_result(Reduce(ReduceKind::min, {0}), {ramp({0}, 0, DType::i8)}, {1}, {127});
  expect_result(Reduce(ReduceKind::max, {1}), {tensor_of({2, 2}, {0, 0, 0, 1}, DType::boolean)}, {2, 1}, {0, 1});
  EXPECT_ERROR(infer(Reduce(ReduceKind::sum, {1, 1}), {{2, 2}}), "ascend");
  EXPECT_ERROR(infer(Reduce(ReduceKind::sum, {2}), {{2, 2}}), "no axis 2");
}

TEST(Softmax, IsStableAlongAnyAxis) {
  const Tensor x = tensor_of({1, 2, 2}, {1000, 5, 1000, -kInf});
  expect_result(Softmax(1), {x}, {1, 2, 2}, {0.5, 1, 0.5, 0});
  expect_result(Softmax(1, true), {x}, {1, 2, 2}, {-std::log(2), 0, -std::log(2), -kInf});
  EXPECT_ERROR(infer(Softmax(-1), {{2}}), "no axis -1");
}

TEST(Views, MoveElements) {
  const Tensor x = ramp({2, 3});
  expect_result(Reshape({3, 1, 2}), {x}, {3, 1, 2}, {0, 1, 2, 3, 4, 5});
  expect_result(Transpose({1, 0}), {x}, {3, 2}, {0, 3, 1, 4, 2, 5});
  expect_result(make_slice({1, 2}, {1, 2}, {INT64_MAX, -2}), {x}, {1, 2}, {5, 3});
  expect_result(make_slice({9, 0}, {0, 3}, {1, 1}), {x}, {0, 3}, {});
  expect_result(Expand({2, 2, 2}), {ramp({2, 1})}, {2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1});
}

TEST(Views, ShapeRules) {
  EXPECT_ERROR(infer(Reshape({4}), {{2, 3}}), "cannot reshape [2, 3] (6 elements) to [4] (4 elements)");
  EXPECT_ERROR(infer(Reshape({-2, -3}), {{2, 3}}), "negative");
  EXPECT_ERROR(infer(Transpose({0, 0}), {{2, 3}}), "each axis");
  EXPECT_ERROR(infer(Transpose({0}), {{2, 3}}), "each axis");
  EXPECT_ERROR(infer(make_slice({1}, {2}, {2}), {{3}}), "reads index 3");
  EXPECT_ERROR(infer(make_slice({0}, {2}, {-1}), {{3}}), "reads index -1");
  EXPECT_ERROR(infer(make_slice({0}, {2}, {0}), {{3}}), "step");
  EXPECT_ERROR(infer(Expand({1}), {{3}}), "does not broadcast");
}

TEST(Reshape, IsAViewUnlessItMergesAxesThatLieApart) {
  const Strided channels_last{{2, 6, 4, 5}, {120, 1, 30, 6}, 7};
  const auto view = Reshape({2, 2, 3, 20}).view(channels_last);
  ASSERT_TRUE(view);
  EXPECT_EQ(view->strides, (Sizes{120, 3, 1, 6}));
  EXPECT_EQ(view->offset, 7);
  EXPECT_FALSE(Reshape({2, 120}).view(channels_last));
}

TEST(Concat, JoinsAlongAnAxis) {
  expect_result(Concat(1), {ramp({2, 1}), ramp({2, 0}), ramp({2, 2}, 10)}, {2, 3}, {0, 10, 11, 1, 12, 13});
  EXPECT_EQ(infer(Concat(1), {{Dim::symbol("n"), 1}, {4, Dim::symbol("m")}}), "[4, m + 1]");
  EXPECT_ERROR(infer(Concat(1), {{2, 1}, {3, 1}}), "cannot join");
  EXPECT_ERROR(infer(Concat(0), {{2, 1}, {2}}), "cannot join");
  EXPECT_ERROR(infer(Concat(0), {}), "at least one");
}

TEST(Pad, EachMode) {
  const Tensor x = ramp({3}, 1);
  expect_result(make_pad(PadMode::constant, {1}, {2}), {x, tensor_of({}, {9})}, {6}, {9, 1, 2, 3, 9, 9});
  expect_result(make_pad(PadMode::reflect, {1}, {4}), {x}, {8}, {2, 1, 2, 3, 2, 1, 2, 3});
  expect_result(make_pad(PadMode::reflect, {1}, {1}), {ramp({1}, 5)}, {3}, {5, 5, 5});
  expect_result(make_pad(PadMode::wrap, {4}, {1}), {x}, {8}, {3, 1, 2, 3, 1, 2, 3, 1});
  expect_result(make_pad(PadMode::edge, {1, 0}, {0, 1}), {ramp({2, 2})}, {3, 3}, {0, 1, 1, 0, 1, 1, 2, 3, 3});
  EXPECT_ERROR(infer(make_pad(PadMode::edge, {1}, {0}), {{0}}), "nothing to pad with");
  EXPECT_ERROR(infer(make_pad(PadMode::edge, {-1}, {0}), {{3}}), "negative");
  EXPECT_ERROR(infer(make_pad(PadMode::constant, {1}, {0}), {{3}, {0}}), "scalar");
}

TEST(Gather, PicksAndChecksIndices) {
  expect_result(Gather(1), {ramp({2, 3}), tensor_of({2, 1}, {-1, 0}, DType::i32)}, {2, 2, 1}, {2, 0, 5, 3});
  expect_result(Gather(0), {ramp({2, 3}), tensor_of({}, {1}, DType::i64)}, {3}, {3, 4, 5});
  EXPECT_ERROR(run(Gather(0), {ramp({2}), tensor_of({}, {2}, DType::i64)}), "index 2 is out of range");
  EXPECT_ERROR(run(Gather(0), {ramp({2}), tensor_of({}, {-3}, DType::i64)}), "index -3 is out of range");
  EXPECT_ERROR(infer(Gather(0), {{2}, {1}}), "int32 or int64");
}

}  // namespace
}  // namespace burnish::ir
