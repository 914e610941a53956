#include <google/protobuf/text_format.h>

#include <fstream>

#include "base/message.h"
#include "burnish/proto/onnx.pb.h"
#include "cuda/backend.h"
#include "fixtures.h"

namespace burnish::testing {
namespace {

using Shapes = std::map<std::string, ShapeRange>;

/// An input in protobuf's text form. A size that starts with a letter is a symbol.
std::string input(std::string_view name, const std::vector<std::string>& sizes, int type = 1) {
  std::string dims;
  for (const std::string& size : sizes)
    dims += std::isalpha(size[0]) ? "dim { dim_param: '" + size + "' }" : "dim { dim_value: " + size + " }";
  return fmt::format("input {{ name: '{}' type {{ tensor_type {{ elem_type: {} shape {{ {} }} }} }} }}", name, type,
                     dims);
}

/// A model whose output is "y".
std::string onnx_bytes(const std::string& graph) {
  onnx::proto::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      "ir_version: 8 opset_import { version: 17 } graph { " + graph + " output { name: 'y' } }", &model));
  return model.SerializeAsString();
}

Network relu(const std::vector<std::string>& sizes, int type = 1) {
  return Network::from_onnx(onnx_bytes(input("x", sizes, type) + "node { op_type: 'Relu' input: 'x' output: 'y' }"));
}

Network add(const std::vector<std::string>& a, const std::vector<std::string>& b, NamedTensors weights = {}) {
  return Network::from_onnx(onnx_bytes(input("a", a) + input("b", b) + R"(
      node { op_type: 'Neg' input: 'a' output: 'negated' }
      node { op_type: 'Add' input: ['negated', 'b'] output: 'y' })"),
                            std::move(weights));
}

/// It reshapes [batch, 4] to [rows, 4].
Network baked(const std::string& batch, int rows) {
  return Network::from_onnx(onnx_bytes(input("x", {batch, "4"}) + fmt::format(R"(
      initializer {{ name: 'shape' data_type: 7 dims: 2 int64_data: [{}, 4] }}
      node {{ name: 'view' op_type: 'Reshape' input: ['x', 'shape'] output: 'y' }})",
                                                                              rows)));
}

struct Build : ::testing::Test {
  Messages messages;

  static Engine on_cpu(const Network& network, BuildOptions options = {}) {
    options.device = Device::cpu();
    return build(network, options);
  }
  static std::string input_with(const Network& network, const Shapes& shapes, size_t index = 0) {
    return to_string(on_cpu(network, {.shapes = shapes}).inputs()[index]);
  }
  static Sizes run(const Engine& engine, const Sizes& shape) {
    return Context(engine).run({random_tensor(shape, 0)})[0].shape();
  }
};

TEST(Names, DevicesAndPrecisionsParse) {
  EXPECT_EQ(parse_device("auto"), std::nullopt);
  EXPECT_EQ(parse_device("cpu"), Device::cpu());
  EXPECT_EQ(parse_device("cuda"), Device::cuda());
  EXPECT_EQ(parse_device("cuda:12"), Device::cuda(12));
  for (const char* bad : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "cpu:0"})
    EXPECT_ERROR(parse_device(bad), "expected auto, cpu, cuda or cuda:N");
  for (const char* name : {"fp32", "tf32", "fp16", "bf16", "int8", "fp8", "auto"})
    EXPECT_EQ(to_string(parse_precision(name)), name);
  EXPECT_ERROR(parse_precision("half"), "unknown precision 'half'");
}

TEST_F(Build, AutoPicksTheFirstDeviceAndTheCpuIsLast) {
  const std::vector<DeviceInfo> here = devices();
  EXPECT_EQ(here.size(), cuda::device_count() + 1);
  EXPECT_EQ(here.back().device, Device::cpu());
  EXPECT_EQ(here.back().precisions.at(0), Precision::fp32);
  EXPECT_EQ(build(relu({"4"})).device(), here.front().device);
  EXPECT_ERROR(build(relu({"4"}), {.device = Device::cuda(cuda::device_count())}), "cuda:");
}

TEST_F(Build, ReadsAFileAndRefusesAnEngineAsAModel) {
  const TempFolder folder;
  const auto path = folder.path / "model";
  std::ofstream(path) << onnx_bytes(input("x", {"n", "3"}) + "node { op_type: 'Neg' input: 'x' output: 'y' }");
  const Network network = Network::from_file(path);
  EXPECT_EQ(to_string(network.inputs().at(0)), "float32 [n, 3]");
  EXPECT_ERROR(Engine::load(path), "looks like an ONNX model");
  on_cpu(network).save(path);
  EXPECT_ERROR(Network::from_file(path), "is an engine");
}

TEST_F(Build, WithNoShapesTheBatchStaysDynamicAndIsTunedForOne) {
  const Engine engine = on_cpu(relu({"batch", "4"}));
  EXPECT_EQ(to_string(engine.outputs().at(0)), "float32 [batch, 4]");
  EXPECT_EQ(engine.outputs()[0].shape[0].size, 1);
  EXPECT_FALSE(engine.steps().empty());
  EXPECT_EQ(run(engine, {300, 4}), (Sizes{300, 4}));
  EXPECT_EQ(messages.lines, std::vector<std::string>());
}

TEST_F(Build, OtherAxesWithNoExampleArePlannedAtFirstUse) {
  const Engine engine = on_cpu(relu({"batch", "length"}));
  EXPECT_EQ(messages.count("no size was given for 'length'"), 1);
  EXPECT_EQ(engine.inputs()[0].shape[1].size, std::nullopt);
  EXPECT_TRUE(engine.steps().empty());
  EXPECT_EQ(run(Engine::deserialize(engine.serialize(), {.device = Device::cpu()}), {2, 9}), (Sizes{2, 9}));
  EXPECT_ERROR(Engine::deserialize(engine.serialize(), {.device = Device::cpu(), .replan = false}), "has no plan");
}

TEST_F(Build, AModelThatCannotTakeBatchOneStillBuilds) {
  EXPECT_EQ(run(on_cpu(baked("batch", 3)), {3, 4}), (Sizes{3, 4}));
  EXPECT_EQ(messages.count("cannot take batch = 1"), 1);
}

TEST_F(Build, AFixedShapeRefusesOthers) {
  const Engine engine = on_cpu(relu({"batch", "4"}), {.shapes = {{"x", ShapeRange::fixed({8, 4})}}});
  EXPECT_FALSE(engine.outputs()[0].shape[0].is_dynamic());
  EXPECT_ERROR(run(engine, {1, 4}), "input 'x' has shape 1x4, but the engine takes float32 [8, 4]");
}

TEST_F(Build, ARangeTakesItsEndsAndNothingPastThem) {
  const Engine engine = on_cpu(relu({"batch", "n"}), {.shapes = {{"x", {Sizes{2, 4}, {3, 4}, Sizes{8, 4}}}}});
  EXPECT_EQ(engine.inputs()[0].shape[0].size, 3);
  for (const int64_t batch : {2, 8}) EXPECT_EQ(run(engine, {batch, 4}), (Sizes{batch, 4}));
  for (const int64_t batch : {1, 9}) EXPECT_ERROR(run(engine, {batch, 4}), "outside the range 2..8");
}

TEST_F(Build, AnExampleOnlyTunes) {
  BuildOptions options{.shapes = {{"x", ShapeRange::example({2, 16})}}, .bounds = {{"length", {.min = 3}}}};
  const Engine engine = on_cpu(relu({"batch", "length"}), options);
  EXPECT_EQ(to_string(engine.inputs()[0]), "float32 [batch, length=3..]");
  EXPECT_EQ(engine.inputs()[0].shape[1].size, 16);
  EXPECT_EQ(run(engine, {70, 3}), (Sizes{70, 3}));
  EXPECT_ERROR(run(engine, {1, 2}), "outside the range 3..");
}

TEST_F(Build, TheBatchIsTunedInsideItsBounds) {
  EXPECT_EQ(on_cpu(relu({"batch"}), {.bounds = {{"batch", {2, 5}}}}).inputs()[0].shape[0].size, 2);
}

TEST_F(Build, AShapeReachesEveryInputThatSharesItsSymbol) {
  const Network network = add({"batch", "4"}, {"batch", "4"});
  EXPECT_EQ(input_with(network, {{"a", ShapeRange::fixed({3, 4})}}, 1), "float32 [3, 4]");
  EXPECT_EQ(input_with(network, {{"a", {Sizes{1, 4}, {2, 4}, Sizes{6, 4}}}}, 1), "float32 [batch=1..6, 4]");
  EXPECT_ERROR(input_with(network, {{"a", ShapeRange::fixed({3, 4})}, {"b", ShapeRange::fixed({2, 4})}}),
               "makes 'batch' 2, but it is 3 elsewhere");
}

TEST_F(Build, ReplacingAFixedAxisIsWarnedOf) {
  EXPECT_EQ(input_with(relu({"1", "4"}), {{"x", ShapeRange::fixed({1, 4})}}), "float32 [1, 4]");
  EXPECT_EQ(messages.count("fixes axis"), 0);
  EXPECT_EQ(input_with(relu({"1", "4"}), {{"x", {Sizes{1, 4}, {1, 4}, Sizes{5, 4}}}}), "float32 [x_0=1..5, 4]");
  EXPECT_EQ(messages.count("the model fixes axis 0 of input 'x' at 1"), 1);
}

TEST_F(Build, ARangeThatTheModelCannotTakeNamesTheNode) {
  for (const char* batch : {"batch", "1"}) {
    const std::string error =
        error_of([&] { input_with(baked(batch, 1), {{"x", {Sizes{1, 4}, {1, 4}, Sizes{12, 4}}}}); });
    EXPECT_TRUE(has(error, "'view'"));
    EXPECT_TRUE(has(error, "[1, 4]"));
  }
}

TEST_F(Build, RefusesShapesThatMakeNoSense) {
  const Network network = relu({"batch", "4"});
  const auto error_with = [&](const ShapeRange& range) {
    return error_of([&] { input_with(network, {{"x", range}}); });
  };
  EXPECT_ERROR(input_with(network, {{"z", ShapeRange::fixed({1, 4})}}), "no input 'z'; its inputs are 'x'");
  EXPECT_TRUE(has(error_with(ShapeRange::fixed({4})), "has 1 axes, but the model's [batch, 4] has 2"));
  EXPECT_TRUE(has(error_with(ShapeRange::fixed({-1, 4})), "negative"));
  EXPECT_TRUE(has(error_with(ShapeRange::example({1, 5})), "does not fit"));
  EXPECT_TRUE(has(error_with({Sizes{4, 4}, {2, 4}, Sizes{8, 4}}), "min <= opt <= max"));
  EXPECT_TRUE(has(error_with({Sizes{1}, {2, 4}, Sizes{8, 4}}), "differ in their number of axes"));
  EXPECT_TRUE(has(error_with({Sizes{1, 4}, {2, 4}}), "both a minimum and a maximum"));
  EXPECT_ERROR(on_cpu(network, {.bounds = {{"n", {1, 2}}}}), "no dynamic axis 'n' to bound; it has batch");
  EXPECT_ERROR(on_cpu(network, {.bounds = {{"batch", {3, 2}}}}), "0 <= min <= max");
  EXPECT_ERROR(on_cpu(network, {.shapes = {{"x", ShapeRange::example({9, 4})}}, .bounds = {{"batch", {1, 2}}}}),
               "outside its bounds");
}

TEST_F(Build, MarkedOutputsReplaceTheModelsInOrder) {
  const Network original = add({"n"}, {"m"});
  Network marked = original;
  marked.mark_output("negated");
  const Engine pruned = on_cpu(marked);
  EXPECT_EQ(pruned.inputs().size(), 1);
  EXPECT_EQ(pruned.outputs().at(0).name, "negated");
  EXPECT_EQ(on_cpu(marked, {.outputs = {"y", "negated"}}).output_index("y"), 1);
  EXPECT_ERROR(on_cpu(original).output_index("negated"), "no output 'negated'; its outputs are 'y'");
  EXPECT_ERROR(on_cpu(original, {.outputs = {"absent"}}), "'absent'");
}

TEST_F(Build, TakesWeightsFromMemory) {
  const Tensor b = random_tensor({4}, 1);
  const Network network = add({"4"}, {"4"}, {{"b", b}});
  EXPECT_EQ(network.inputs().size(), 1);
  const Tensor y = Context(on_cpu(network)).run({b})[0];
  EXPECT_EQ(std::vector(y.data<float>(), y.data<float>() + 4), std::vector<float>(4, 0));
  EXPECT_ERROR(add({"4"}, {"4"}, {{"b", Tensor::view(b.data(), DType::f32, {4}, Device::cuda())}}), "is on cuda:0");
}

TEST_F(Build, Refuses8BitsWithoutSamples) {
  for (const char* name : {"int8", "fp8", "auto"})
    EXPECT_ERROR(on_cpu(relu({"4"}), {.precision = parse_precision(name)}), "needs samples");
}

TEST_F(Build, KeepsTheModelsOwnPrecisionUnlessAsked) {
  FakeGpu gpu;
  EXPECT_EQ(engine::build_graph(small_network(), gpu.backend()).precision(), Precision::fp32);
  const Engine half = on_cpu(relu({"4"}, onnx::proto::TensorProto::FLOAT16));
  EXPECT_EQ(half.outputs()[0].dtype, DType::f16);
  EXPECT_EQ(load_on(gpu, half.serialize(), engine::IfNoPlan::plan).precision(), Precision::fp16);
}

TEST_F(Build, WidensAHalfModelWhenAsked) {
  const Network half = relu({"4"}, onnx::proto::TensorProto::FLOAT16);
  FakeGpu gpu;
  const Engine wide = on_cpu(half, {.precision = Precision::fp32});
  EXPECT_EQ(wide.inputs()[0].dtype, DType::f16);
  EXPECT_EQ(wide.outputs()[0].dtype, DType::f16);
  EXPECT_EQ(load_on(gpu, wide.serialize(), engine::IfNoPlan::plan).precision(), Precision::fp32);
  EXPECT_EQ(on_cpu(half, {.keep_fp32 = {"y", "z"}}).wide_layers().at(0).layer, "y");
  EXPECT_EQ(messages.count("no layer matches"), 1);
}

TEST_F(Build, ADeviceWithoutFp16ComputesInFp32AndSaysSoOnce) {
  FakeGpu gpu{.has_fp16 = false};
  const Engine engine = engine::build_graph(small_network(), gpu.backend(), {.precision = Precision::fp16});
  const Tensor x = random_tensor({2, 2, 6, 6}, 0), y = Context(engine).run({x})[0];
  EXPECT_EQ(engine.precision(), Precision::fp32);
  EXPECT_EQ(messages.count("has no fp16 arithmetic, so it computes in fp32"), 1);
  EXPECT_EQ(y.dtype(), DType::f32);
  EXPECT_LT(error_against_reference(small_network(), {x}, y), 2e-3);
}

TEST_F(Build, ReportsLayersKeptWide) {
  FakeGpu gpu;
  const Engine engine =
      engine::build_graph(small_network(), gpu.backend(), {.precision = Precision::fp16, .keep_fp32 = {"f?"}});
  ASSERT_EQ(engine.wide_layers().size(), 1);
  EXPECT_EQ(engine.wide_layers()[0].layer, "fc");
  EXPECT_EQ(messages.count("layer 'fc' stays in fp32"), 1);
}

TEST_F(Build, PassesOnTheWorkspaceAndReportsMemory) {
  FakeGpu gpu;
  const MemoryUse memory = engine::build_graph(small_network(), gpu.backend(), {.workspace = 123}).memory();
  EXPECT_EQ(gpu.last_workspace, 123);
  EXPECT_EQ(std::tuple(memory.activations, memory.live_activations, memory.weights), std::tuple(1000, 900, 800));
}

TEST_F(Build, ReportsProgressAndCanBeCancelled) {
  bool finished = false;
  on_cpu(relu({"4"}), {.progress = [&](std::string_view, size_t done, size_t total) { finished = done == total; }});
  EXPECT_TRUE(finished);
  struct Cancelled {};
  EXPECT_THROW(on_cpu(relu({"4"}), {.progress = [](auto...) { throw Cancelled(); }}), Cancelled);
}

}  // namespace
}  // namespace burnish::testing
