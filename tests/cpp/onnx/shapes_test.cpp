// Sizes that are not known at import, and arithmetic on them.
#include <gtest/gtest.h>

#include <limits>

#include "onnx/models.h"

namespace burnish::testing {
namespace {

using ir::Dim;
using Values = std::vector<double>;

const Dim kN = Dim::symbol("N"), kH = Dim::symbol("H");

/// x [N, 3, H], with its sizes as the tensors n, c and h.
const std::string kSizes = input("x", {"N", "3", "H"}) + output("y") + integers("0", {0}) + integers("1", {1}) +
                           integers("2", {2}) + integers("-1", {-1}) + node("Shape", {"x"}, {"shape"}) +
                           node("Gather", {"shape", "0"}, {"n"}) + node("Gather", {"shape", "1"}, {"c"}) +
                           node("Slice", {"shape", "2", "end"}, {"h"}) +
                           integers("end", {std::numeric_limits<int64_t>::max()});

std::string concat(const Names& inputs, const std::string& result) {
  return node("Concat", inputs, {result}, attribute("axis", 0));
}

ir::Shape output_shape(const ir::Graph& graph) { return graph.type(graph.outputs[0].value).shape; }

TEST(Inputs, OpenAxesBecomeSymbols) {
  const std::string text = input("x", {"batch", "", "-1", "?", "?", "0"}) + output("x");
  EXPECT_EQ(ir::shape_text(output_shape(import(text))), "[batch, x_1, x_2, x_3, x_4, 0]");
}

TEST(Inputs, ShapesMayBeReplaced) {
  const std::string text = input("x", {"1", "W"}) + output("x");
  EXPECT_EQ(output_shape(import(text, {.shapes = {{"x", {kN, 5}}}})), (ir::Shape{kN, 5}));
  EXPECT_REFUSED(import(text, {.shapes = {{"x", {5}}}}), "'x'", "[5]", "[1, W]");
  const std::string unranked = "input { name: 'x' type { tensor_type { elem_type: 1 } } }" + output("x");
  EXPECT_REFUSED(import(unranked), "'x'", "shape");
  EXPECT_EQ(output_shape(import(unranked, {.shapes = {{"x", {5}}}})), ir::Shape{5});
}

TEST(Symbolic, AViewByBatchSizeIsOneReshape) {
  const ir::Graph graph = import(kSizes + concat({"n", "-1"}, "to") + node("Reshape", {"x", "to"}, {"y"}));
  EXPECT_EQ(operators(graph), "Reshape");
  EXPECT_EQ(output_shape(graph), (ir::Shape{kN, kH * 3}));
  EXPECT_EQ(graph.values.size(), 2);
}

TEST(Symbolic, TheUsualSpellingOfExpandKeepsItsSymbols) {
  const ir::Graph graph = import(kSizes + floats("w", {1, 2}, {1, 2}) + concat({"n", "-1"}, "asked") +
                                 node("Equal", {"asked", "-1"}, {"keep"}) +
                                 node("Where", {"keep", "1", "asked"}, {"to"}) + node("Expand", {"w", "to"}, {"y"}));
  EXPECT_EQ(operators(graph), "Expand");
  EXPECT_EQ(output_shape(graph), (ir::Shape{kN, 2}));
}

// Each chain makes "r" from h. The same chain is run as data on the references, and the two must agree.
TEST(Symbolic, ArithmeticAgreesWithTheReferences) {
  const auto then_whole = [](const std::string& chain) {
    return chain + node("Cast", {"g"}, {"r"}, attribute("to", 7));
  };
  const std::string real = node("Cast", {"h"}, {"f"}, attribute("to", 1)) + floats("k", {}, {-1.5F});
  const std::string signed_size = node("Sub", {"h", "c"}, {"s"}) + integers("-2", {-2});
  Names chains = {then_whole(real + node("Mul", {"f", "k"}, {"g"})), node("ReduceProd", {"shape"}, {"r"})};
  for (const char* type : {"Floor", "Ceil", "Abs", "Sign"}) {
    chains.push_back(then_whole(real + node("Div", {"f", "k"}, {"q"}) + node(type, {"q"}, {"g"})));
  }
  for (const char* divisor : {"2", "-2", "n"}) {
    for (const char* type : {"Div", "Mod", "Min", "Max", "Mul"}) {
      chains.push_back(signed_size + node(type, {"s", divisor}, {"r"}));
    }
    chains.push_back(signed_size + node("Mod", {"s", divisor}, {"r"}, attribute("fmod", 1)));
    for (const char* type : {"Less", "GreaterOrEqual", "Equal"}) {
      chains.push_back(then_whole(signed_size + node(type, {"s", divisor}, {"g"})));
    }
  }
  for (const std::string& chain : chains) {
    const std::string text = kSizes + chain + integers("50", {50}) + node("Add", {"r", "50"}, {"size"}) +
                             node("ConstantOfShape", {"size"}, {"y"});
    const Dim folded = output_shape(import(text))[0];
    const ir::Graph as_data = import(text, {.outputs = {"size"}});
    for (int64_t h = 0; h < 9; ++h) {
      const ir::Bindings sizes = {{"N", 2}, {"H", h}};
      EXPECT_EQ(folded.bind(sizes).value(), run(as_data, sizes)[0]) << chain << " at H = " << h;
    }
  }
}

TEST(Symbolic, ASizeUsedAsDataFollowsTheInput) {
  const ir::Graph graph =
      import(kSizes + node("Cast", {"n"}, {"rows"}, attribute("to", 1)) + node("Div", {"x", "rows"}, {"y"}));
  EXPECT_EQ(run(graph, {{"N", 1}, {"H", 1}}), (Values{0, 1, 2}));
  EXPECT_EQ(run(graph, {{"N", 2}, {"H", 1}}), (Values{0, 0.5, 1, 1.5, 2, 2.5}));
}

TEST(Symbolic, SlicesFollowTheStandardAtEverySize) {
  constexpr int64_t kMin = std::numeric_limits<int64_t>::min(), kMax = std::numeric_limits<int64_t>::max();
  for (const int64_t start : Sizes{kMin, -3, -1, 0, 2, kMax}) {
    for (const int64_t end : Sizes{kMin, -2, 0, 3, kMax}) {
      for (const int64_t step : Sizes{-2, -1, 1, 3}) {
        const std::string slice = integers("a", {start}) + integers("b", {end}) + integers("s", {step}) +
                                  node("Slice", {"x", "a", "b", "", "s"}, {"y"}) + output("y");
        const ir::Graph graph = import(input("x", {"N"}) + slice);
        for (const int64_t size : {0, 1, 2, 5}) {
          const int64_t high = step > 0 ? size : size - 1;
          const auto bound = [&](int64_t i, int64_t low) {
            return std::min(std::max(i < 0 ? i + size : i, low), high);
          };
          Values expected;
          for (int64_t i = bound(start, 0), last = bound(end, step > 0 ? 0 : -1); (last - i) * step > 0; i += step) {
            expected.push_back(i);
          }
          EXPECT_EQ(run(graph, {{"N", size}}), expected) << slice << size;
          EXPECT_EQ(run(import(input("x", {std::to_string(size)}) + slice)), expected) << slice << size;
        }
      }
    }
  }
}

TEST(Symbolic, ASliceBoundMayChangeSign) {
  const ir::Graph graph =
      import(kSizes + node("Sub", {"n", "2"}, {"from"}) + node("Slice", {"x", "from", "end", "1"}, {"y"}));
  EXPECT_EQ(run(graph, {{"N", 1}, {"H", 1}}), Values{2});
  EXPECT_EQ(run(graph, {{"N", 3}, {"H", 1}}), (Values{1, 2, 4, 5, 7, 8}));
}

TEST(Symbolic, SamePaddingFollowsTheSize) {
  const ir::Graph graph =
      import(input("x", {"1", "1", "H"}) + floats("w", {1, 1, 3}, {1, 1, 1}) + output("y") +
             node("Conv", {"x", "w"}, {"y"},
                  list_attribute("strides", {2}) + "attribute { name: 'auto_pad' type: STRING s: 'SAME_UPPER' }"));
  EXPECT_EQ(run(graph, {{"H", 4}}), (Values{3, 5}));
  EXPECT_EQ(run(graph, {{"H", 5}}), (Values{1, 6, 7}));
}

TEST(Symbolic, SizesStaySimpleThroughManyStridedLayers) {
  std::string text = input("t0", {"1", "1", "H"}) + output("t12");
  for (int i = 0; i < 12; ++i) {
    text += node("MaxPool", {"t" + std::to_string(i)}, {"t" + std::to_string(i + 1)},
                 list_attribute("kernel_shape", {1 + i % 3}) + list_attribute("strides", {2}) +
                     "attribute { name: 'auto_pad' type: STRING s: 'SAME_LOWER' }");
  }
  EXPECT_EQ(output_shape(import(text))[2].text(), floor_div(kH + 4095, 4096).text());
}

TEST(Symbolic, ABakedInBatchIsRefusedAtAnotherSize) {
  const ir::Graph graph = import(kSizes + integers("to", {1, 6}) + node("Reshape", {"x", "to"}, {"y"}));
  EXPECT_EQ(run(graph, {{"N", 1}, {"H", 2}}).size(), 6);
  EXPECT_REFUSED(run(graph, {{"N", 2}, {"H", 2}}), "y_node", "[1, 6]");
}

TEST(Symbolic, WhatCannotBeKnownIsRefused) {
  EXPECT_REFUSED(import(kSizes + node("Squeeze", {"x"}, {"y"})), "y_node", "fixed shapes");
  EXPECT_REFUSED(import(kSizes + node("ReduceSum", {"x", "n"}, {"y"})), "y_node", "'n'", "[N]");
  EXPECT_REFUSED(import(kSizes + input("z", {"2"}) + node("Cast", {"z"}, {"to"}, attribute("to", 7)) +
                        node("ReduceSum", {"x", "to"}, {"y"})),
                 "y_node", "'to'", "computed when it runs");
}

TEST(Folding, PaddingAmountsMayComeFromASubgraph) {
  const ir::Graph graph = import(input("x", {"3"}) + integers("backwards", {2, -1}) + integers("order", {1, 0}) +
                                 node("Gather", {"backwards", "order"}, {"pads"}) + floats("value", {}, {9}) +
                                 node("Pad", {"x", "pads", "value"}, {"y"}) + output("y"));
  EXPECT_EQ(operators(graph), "Pad Slice");
  EXPECT_EQ(run(graph), (Values{1, 2, 9, 9}));
}

TEST(Folding, AFixedSizeInASymbolicShapeIsAConstant) {
  EXPECT_EQ(run(import(kSizes + node("Range", {"0", "c", "1"}, {"y"})), {{"N", 1}, {"H", 1}}), (Values{0, 1, 2}));
}

}  // namespace
}  // namespace burnish::testing
