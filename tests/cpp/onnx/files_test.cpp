// Reading a model and its weights.
#include <gtest/gtest.h>

#include <fstream>

#include "onnx/models.h"
#include "support/temp_folder.h"

namespace burnish::testing {
namespace {

namespace fs = std::filesystem;
using onnx::Model;
using Values = std::vector<double>;

/// y = x + w, where the fields say what w holds.
std::string with_weight(const std::string& fields) {
  return input("x", {"2"}) + "initializer { name: 'w' data_type: 1 dims: 2 " + fields + " }" +
         node("Add", {"x", "w"}, {"y"}) + output("y");
}

TEST(Files, EachKindOfBadFileHasItsOwnError) {
  EXPECT_REFUSED(Model::from_file("no/such/model.onnx"), "no/such/model.onnx");
  EXPECT_REFUSED(Model::from_bytes(""), "is empty");
  EXPECT_REFUSED(Model::from_bytes("<!DOCTYPE html>"), "is not an ONNX model");
  EXPECT_REFUSED(Model::from_bytes("PK\3\4data.pkl"), "PyTorch checkpoint");
  EXPECT_REFUSED(Model::from_bytes("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
}

TEST(Files, ACutAnywhereIsRefused) {
  const std::string bytes = serialize(with_weight("float_data: [1, 2]"));
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_REFUSED(Model::from_bytes(bytes.substr(0, size)), "cut short");
  }
}

TEST(Files, AChangedByteGivesAnErrorOrAValidGraph) {
  const std::string bytes = serialize(
      input("x", {"N", "1", "4", "4"}) + floats("w", {1, 1, 1, 2}, {1, 2}) + integers("to", {0, -1}) +
      node("Conv", {"x", "w"}, {"a"}, list_attribute("strides", {1, 2})) +
      node("MaxPool", {"a"}, {"b"}, list_attribute("kernel_shape", {2, 2})) + node("Reshape", {"b", "to"}, {"c"}) +
      node("Softmax", {"c"}, {"y"}, attribute("axis", 1)) + output("y"));
  size_t refused = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    for (const char bits : {'\x01', '\x04', '\x40'}) {
      std::string changed = bytes;
      changed[i] ^= bits;
      std::optional<ir::Graph> graph;
      try {
        graph = Model::from_bytes(changed).import();
      } catch (const Error&) {
        ++refused;
      }
      if (graph) graph->verify();
    }
  }
  EXPECT_GT(refused, bytes.size());
}

TEST(Weights, DataOfTheWrongLengthIsRefused) {
  EXPECT_REFUSED(import(with_weight("float_data: [1, 2, 3]")), "'w'", "12 bytes", "2 values of float32");
  EXPECT_REFUSED(import(with_weight("raw_data: '1234567'")), "'w'", "7 bytes");
  EXPECT_REFUSED(import(with_weight("")), "'w'", "0 bytes");
  EXPECT_REFUSED(import(with_weight("dims: 1000000000000 raw_data: '12345678'")), "'w'", "8 bytes");
  EXPECT_REFUSED(import(with_weight("dims: -1 raw_data: '12345678'")), "'w'", "negative");
}

TEST(Weights, NarrowTypesAreReadFromWideLists) {
  const auto read = [](const std::string& fields) {
    return run(import("initializer { name: 'w' dims: 2 " + fields + " }" + output("w")));
  };
  EXPECT_EQ(read("data_type: 3 int32_data: [-128, 127]"), (Values{-128, 127}));
  EXPECT_EQ(read("data_type: 10 int32_data: [0x3c00, 0xc000]"), (Values{1, -2}));
  EXPECT_EQ(read("data_type: 12 uint64_data: [4294967295, 1]"), (Values{4294967295, 1}));
  EXPECT_EQ(read(R"(data_type: 9 raw_data: '\0\377')"), (Values{0, 1}));
  EXPECT_REFUSED(read("data_type: 8 string_data: ['a', 'b']"), "'w'", "STRING");
}

TEST(Weights, AreSharedBetweenImports) {
  const Model model = Model::from_bytes(serialize(with_weight("raw_data: '12345678'")));
  const ir::Graph first = model.import({.outputs = {"w"}}), second = model.import({.outputs = {"w"}});
  EXPECT_EQ(first.values[0].constant->data(), second.values[0].constant->data());
}

TEST(Weights, MayBeGivenInMemory) {
  std::vector<float> data = {10, 20};
  const Tensor weight = Tensor::view(data.data(), DType::f32, {2});
  const ir::Graph graph = import(with_weight(""), {.weights = {{"w", weight}}});
  EXPECT_EQ(run(graph), (Values{10, 21}));
  EXPECT_EQ(graph.values[graph.nodes[0].inputs[1]].constant->data(), data.data());

  EXPECT_TRUE(import(with_weight("float_data: [1, 2]"), {.weights = {{"x", weight}}}).inputs.empty());
  EXPECT_REFUSED(import(with_weight(""), {.weights = {{"v", weight}}}), "'v'");
  EXPECT_REFUSED(import(with_weight(""), {.weights = {{"w", weight.reshaped({1, 2})}}}), "'w'", "[1, 2]", "[2]");
}

/// A folder "model" with data in it, and more data beside it.
class ExternalData : public ::testing::Test {
 protected:
  ExternalData() {
    fs::create_directories(root / "model/sub");
    const std::vector<float> data = {10, 20, 30};
    for (const char* name : {"model/sub/data", "beside"}) {
      std::ofstream(root / name).write(reinterpret_cast<const char*>(data.data()), data.size() * sizeof(float));
    }
  }

  static std::string bytes(const std::string& location, const std::string& offset = "4",
                           const std::string& length = "8") {
    const auto entry = [](const std::string& key, const std::string& value) {
      return value.empty() ? "" : "external_data { key: '" + key + "' value: '" + value + "' }";
    };
    return serialize(with_weight("data_location: EXTERNAL " + entry("location", location) + entry("offset", offset) +
                                 entry("length", length)));
  }

  Values load(const std::string& model) const {
    std::ofstream(root / "model/model.onnx") << model;
    return run(Model::from_file(root / "model/model.onnx").import());
  }

  const TempFolder temporary;
  const fs::path& root = temporary.path;
};

TEST_F(ExternalData, IsReadFromItsOffset) {
  EXPECT_EQ(load(bytes("sub/data")), (Values{20, 31}));
  EXPECT_EQ(load(bytes("./sub/../sub/data", "4", "")), (Values{20, 31}));
  EXPECT_EQ(run(Model::from_bytes(bytes("sub/data", ""), root / "model").import()), (Values{10, 21}));
}

TEST_F(ExternalData, MustBeWhole) {
  EXPECT_REFUSED(load(bytes("absent")), "'w'", "absent", "No such file");
  EXPECT_REFUSED(load(bytes("sub")), "not a file");
  EXPECT_REFUSED(load(bytes("sub/data", "8")), "cut short");
  EXPECT_REFUSED(load(bytes("sub/data", "18446744073709551615")), "cut short");
  EXPECT_REFUSED(load(bytes("sub/data", "0", "12")), "12 bytes", "2 values");
  EXPECT_REFUSED(load(bytes("sub/data", "-4")), "offset", "'-4'");
  EXPECT_REFUSED(Model::from_bytes(bytes("sub/data")).import(), "sub/data", "from its path");
}

TEST_F(ExternalData, MustStayInTheFolder) {
  fs::create_symlink(root / "beside", root / "model/link");
  for (const std::string& location : Names{"../beside", "sub/../../beside", root / "beside", "link"}) {
    EXPECT_REFUSED(load(bytes(location)), "not inside the model's folder");
  }
}

TEST_F(ExternalData, MayBeLinkedToTheStoreThatTheModelIsLinkedTo) {
  std::ofstream(root / "model/sub/blob") << bytes("weights");
  fs::create_directory(root / "snapshot");
  fs::create_symlink("../model/sub/blob", root / "snapshot/model.onnx");
  fs::create_symlink("../model/sub/data", root / "snapshot/weights");
  EXPECT_EQ(run(Model::from_file(root / "snapshot/model.onnx").import()), (Values{20, 31}));
}

}  // namespace
}  // namespace burnish::testing
