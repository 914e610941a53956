// Which nodes are imported, what they are called, and what is refused.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "base/files.h"
#include "import/onnx/registry.h"
#include "onnx/models.h"

namespace burnish::testing {
namespace {

using Values = std::vector<double>;

const std::string kImage = input("x", {"1", "2", "4", "4"}) + output("y");

TEST(Graph, IsSorted) {
  const std::string nodes = node("Neg", {"b"}, {"y"}) + node("Add", {"a", "a"}, {"b"}) + node("Relu", {"x"}, {"a"});
  EXPECT_EQ(run(import(input("x", {"3"}) + nodes + output("y"))), (Values{0, -2, -4}));
}

TEST(Graph, MustBeWellFormed) {
  EXPECT_REFUSED(import(kImage + node("Add", {"x", "y"}, {"a"}) + node("Relu", {"a"}, {"y"})), "cycle", "y_node");
  EXPECT_REFUSED(import(kImage + node("Relu", {"z"}, {"y"})), "y_node", "'z'", "nothing makes");
  EXPECT_REFUSED(import(kImage + node("Relu", {"x"}, {"y"}) + node("Neg", {"x"}, {"y"})), "'y'", "already has");
  EXPECT_REFUSED(import(kImage), "no tensor named 'y'");
  EXPECT_REFUSED(import(input("x", {})), "no outputs");
}

TEST(Graph, MayBeVeryDeep) {
  constexpr int kDepth = 20000;
  std::string text = input("t0", {"2"}) + output("t" + std::to_string(kDepth));
  for (int i = kDepth; i > 0; --i) text += node("Neg", {"t" + std::to_string(i - 1)}, {"t" + std::to_string(i)});
  EXPECT_EQ(import(text).nodes.size(), kDepth);
}

TEST(Graph, AnInitializerListedAsAnInputIsAConstant) {
  const std::string text =
      input("x", {"2"}) + input("w", {"2"}) + floats("w", {2}, {5, 7}) + node("Add", {"x", "w"}, {"y"}) + output("y");
  EXPECT_EQ(onnx::Model::from_bytes(serialize(text)).inputs().size(), 1);
  EXPECT_EQ(run(import(text)), (Values{5, 8}));
  EXPECT_REFUSED(import(text, {.shapes = {{"w", {2}}}}), "'w'", "inputs are: 'x'");
}

TEST(Graph, ChosenOutputsDropTheRest) {
  const std::string text = kImage + input("z", {"1"}) + node("Relu", {"x"}, {"a"}) + node("Mystery", {"a", "z"}, {"y"});
  const ir::Graph graph = import(text, {.outputs = {"a", "x"}});
  EXPECT_EQ(operators(graph), "Elementwise");
  EXPECT_EQ(graph.inputs.size(), 1);
  EXPECT_EQ(graph.outputs[0].name, "a");
  EXPECT_EQ(graph.outputs[1].value, graph.inputs[0].value);
}

TEST(Refusals, AreAllInOneMessage) {
  EXPECT_REFUSED(import(kImage + node("Foo", {"x"}, {"a"}, "domain: 'acme'") + node("Bar", {"a"}, {"b"}) +
                        node("Bar", {"b"}, {"c"}) + node("Relu", {"x"}, {"d"}, attribute("slope", 1)) +
                        node("Add", {"c", "d"}, {"y"})),
                 "acme.Foo, in 'a_node'", "Bar, in 'b_node', 'c_node'", "Relu node 'd_node'", "'slope'");
}

TEST(Refusals, CoverWhatOnlyASubgraphReads) {
  const std::string body = node("Neg", {"a"}, {"inner"}) + node("Neg", {"inner"}, {"result"}) + output("result");
  EXPECT_REFUSED(import(kImage + node("Foo", {"x"}, {"a"}) +
                        node("Repeat", {"x"}, {"y"}, "attribute { name: 'body' type: GRAPH g { " + body + " } }")),
                 "Foo, in 'a_node'", "Repeat, in 'y_node'");
}

TEST(Refusals, NothingIsIgnored) {
  const std::string window = list_attribute("kernel_shape", {2, 2});
  EXPECT_REFUSED(import(kImage + node("Relu", {"x"}, {"y"}, "domain: 'acme'")), "acme.Relu");
  EXPECT_REFUSED(import(kImage + node("Relu", {"x", "x"}, {"y"})), "y_node", "input 1");
  EXPECT_REFUSED(import(kImage + node("Add", {"x"}, {"y"})), "y_node", "input 1 is missing");
  EXPECT_REFUSED(import(kImage + node("Elu", {"x"}, {"y"}, attribute("alpha", 1))), "'alpha'", "INT", "FLOAT");
  EXPECT_REFUSED(import(kImage + node("MaxPool", {"x"}, {"y"})), "'kernel_shape' is missing");
  EXPECT_REFUSED(import(kImage + node("Relu", {"x"}, {"a", "y"})), "a_node", "output 1");
  EXPECT_EQ(operators(import(kImage + node("MaxPool", {"x"}, {"y", "unused"}, window))), "Pool");
  EXPECT_REFUSED(import(kImage + node("Gelu", {"x"}, {"y"}, "attribute { name: 'approximate' type: STRING s: 'x' }")),
                 "'approximate' is 'x'", "'tanh'");
  EXPECT_REFUSED(import(kImage + node("Add", {"x", "x"}, {"y"}, attribute("broadcast", 1)), {}, 6), "'broadcast'");
}

TEST(Refusals, NameTheNodeWhoseShapesAreWrong) {
  const std::string weights = floats("w", {1, 2, 1, 1}, {1, 2}) + floats("b", {2}, {1, 2});
  EXPECT_REFUSED(import(kImage + weights + node("Conv", {"x", "w", "b"}, {"y"})), "Conv node 'y_node'", "1 channels");
  EXPECT_REFUSED(import(kImage + weights + node("Conv", {"x", "w"}, {"y"}, list_attribute("strides", {0, 1}))),
                 "'strides' is [0, 1]");
  EXPECT_REFUSED(import(kImage + weights + node("Add", {"x", "b"}, {"y"})), "Add node 'y_node'");
  EXPECT_REFUSED(import(kImage + node("Softmax", {"x"}, {"y"}, attribute("axis", 4))), "y_node", "axis 4");
}

TEST(Lowering, ABiasAndABatchNormAreLeftForThePassesToFuse) {
  const ir::Graph graph =
      import(input("x", {"1", "1", "1", "2"}) + floats("w", {1, 1, 1, 1}, {2}) + floats("b", {1}, {1}) +
             floats("scale", {1}, {6}) + floats("shift", {1}, {10}) + floats("mean", {1}, {2}) +
             floats("var", {1}, {4}) + node("Conv", {"x", "w", "b"}, {"a"}) +
             node("BatchNormalization", {"a", "scale", "shift", "mean", "var"}, {"y"},
                  "attribute { name: 'epsilon' type: FLOAT f: 0 }") +
             output("y"));
  ASSERT_EQ(operators(graph), "Conv Elementwise Elementwise Elementwise");
  EXPECT_EQ(run(graph), (Values{7, 13}));
  EXPECT_EQ(graph.nodes[1].layers, Names{"a_node"});
  EXPECT_EQ(graph.values[graph.nodes[1].outputs[0]].name, "a");
  EXPECT_EQ(graph.sizes(graph.nodes[1].inputs[1]), (Sizes{1, 1, 1, 1}));
  EXPECT_EQ(graph.values[graph.nodes[1].inputs[1]].origins, Names{"b"});
  EXPECT_EQ(graph.values[graph.nodes[2].inputs[1]].origins, (Names{"scale", "var"}));
}

TEST(Lowering, SoftmaxJoinsAxesBeforeOpset13) {
  const std::string text = input("x", {"1", "2", "2"}) + floats("zero", {}, {0}) + node("Mul", {"x", "zero"}, {"a"}) +
                           node("Softmax", {"a"}, {"y"}, attribute("axis", 1)) + output("y");
  EXPECT_EQ(run(import(text, {}, 12)), Values(4, 0.25));
  EXPECT_EQ(run(import(text, {}, 13)), Values(4, 0.5));
}

TEST(Lowering, AdaptivePoolsTakeAnInputWithoutABatch) {
  const auto pool = [](const std::string& type, const Sizes& size) {
    const std::string fields = "domain: 'burnish'" + list_attribute("output_size", size);
    return run(import(input("x", {"1", "1", "3"}) + node(type, {"x"}, {"y"}, fields) + output("y")));
  };
  EXPECT_EQ(pool("AdaptiveAvgPool", {2}), (Values{0.5, 1.5}));
  EXPECT_EQ(pool("AdaptiveMaxPool", {2, 2}), (Values{1, 2, 1, 2}));
  EXPECT_EQ(pool("AdaptiveAvgPool", {1, 1}), Values{1});
}

Names layers_of_chain(const Names& fields) {
  std::string text = input("t0", {"1"}) + output("t" + std::to_string(fields.size()));
  for (size_t i = 0; i < fields.size(); ++i) {
    text += "node { op_type: 'Relu' input: 't" + std::to_string(i) + "' output: 't" + std::to_string(i + 1) + "' " +
            fields[i] + " }";
  }
  Names layers;
  for (const ir::Node& node : import(text).nodes) layers.push_back(node.layers.at(0));
  return layers;
}

TEST(Layers, AreNamedAfterModules) {
  const Names expected = {"layer1.0.downsample.1", "layer1.0.add", "flatten", "t4"};
  EXPECT_EQ(layers_of_chain({"name: '/layer1/layer1.0/downsample/downsample.1/Relu'", "name: '/layer1/layer1.0/add'",
                             "name: '/flatten'", ""}),
            expected);
  const auto scopes = [](const std::string& list) {
    return "name: 'node' metadata_props { key: 'pkg.torch.onnx.name_scopes' value: \"" + list + "\" }";
  };
  EXPECT_EQ(layers_of_chain({scopes("['', 'layer1', 'layer1.0', 'layer1.0.downsample.1', 'relu']"),
                             scopes("['', 'layer1', 'layer1.0', 'add']"), scopes("['', 'flatten']"), ""}),
            expected);
}

TEST(Docs, HoldTheRegistrysTable) {
  std::string page = read_file(BURNISH_ONNX_MANUAL);
  const size_t first = page.find("| Family |"), size = page.find("\n\n", first) + 1 - first;
  if (std::getenv("BURNISH_UPDATE_DOCS")) {
    std::ofstream(BURNISH_ONNX_MANUAL) << page.replace(first, size, onnx::support_table());
    GTEST_SKIP() << "the table was written";
  }
  EXPECT_EQ(page.substr(first, size), onnx::support_table())
      << "to write the table, run: BURNISH_UPDATE_DOCS=1 build/bin/test_onnx --gtest_filter='Docs.*'";
}

}  // namespace
}  // namespace burnish::testing
