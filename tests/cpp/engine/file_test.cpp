#include "engine/file.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "base/files.h"
#include "burnish/proto/engine.pb.h"
#include "fixtures.h"
#include "ir/ops/product.h"
#include "support/networks.h"

namespace burnish::testing {
namespace {

const LoadOptions on_cpu{.device = Device::cpu()};
const LoadOptions strictly{.device = Device::cpu(), .replan = false};

std::string load_error(const std::string& bytes) {
  return error_of([&] { Engine::deserialize(bytes, on_cpu); });
}

/// The engine's file with a changed header, and checksums that match it.
std::string edited(const Engine& engine, const std::function<void(format::Header&)>& edit) {
  engine::Encoded encoded = engine::encode(engine.impl().program);
  format::Header header;
  EXPECT_TRUE(header.ParseFromString(encoded.header));
  edit(header);
  encoded.header = header.SerializeAsString();
  return engine::frame(encoded);
}

struct EngineFile : ::testing::Test {
  Messages messages;
  TempFolder folder;
  std::filesystem::path path = folder.path / "model.engine";
  Engine engine = cpu_engine(small_network());
  std::string bytes = engine.serialize();
  Tensor x = random_tensor({1, 2, 6, 6}, 7);
};

TEST_F(EngineFile, LoadsWithTheSameBitsAndNoPlanning) {
  engine.save(path);
  EXPECT_EQ(read_file(path), bytes);
  const Engine loaded = Engine::load(path, strictly);
  std::filesystem::remove(path);
  for (const Tensor& input : {x, random_tensor({4, 2, 6, 6}, 8)})
    EXPECT_TRUE(same_bits(Context(loaded).run({input})[0], Context(engine).run({input})[0]));
  EXPECT_EQ(loaded.serialize(), bytes);
  EXPECT_EQ(messages.lines, std::vector<std::string>());
}

TEST_F(EngineFile, KeepsOptionsAndAnyBytesInMetadata) {
  const Metadata metadata = {{"recipe", std::string("\xff\0\n", 3)}, {"\xfe", ""}};
  const BuildOptions options{.precision = Precision::fp16, .keep_fp32 = {"fc"}, .workspace = 99, .metadata = metadata};
  FakeGpu gpu;
  const Engine built =
      engine::build_graph(small_network(), gpu.backend(), options, {.symbols = {{"batch", {{2, 9}, 4}}}});
  const Engine loaded = load_on(gpu, built.serialize());
  EXPECT_EQ(loaded.metadata(), metadata);
  EXPECT_EQ(loaded.precision(), Precision::fp16);
  EXPECT_EQ(loaded.wide_layers().at(0).layer, "fc");
  EXPECT_EQ(to_string(loaded.inputs()[0]), "float32 [batch=2..9, 2, 6, 6]");
  EXPECT_EQ(loaded.inputs()[0].shape[0].size, 4);
  gpu.last_workspace = 0;
  Context(loaded).run({random_tensor({3, 2, 6, 6}, 0)});
  EXPECT_EQ(gpu.last_workspace, 99);
}

TEST(EngineFormat, KeepsWholeNetworksExactly) {
  for (const std::string_view name : {"resnet18", "efficientnet_b0"}) {
    FakeGpu gpu;
    const Engine engine = engine::build_graph(network(name, {kAnyBatch, 3, 32, 32}), gpu.backend());
    const ir::Graph &built = engine.impl().program.graph,
                    loaded = engine::deserialize_program(engine.serialize()).graph;
    ASSERT_EQ(loaded.text(), built.text());
    for (size_t i = 0; i < built.values.size(); ++i) {
      EXPECT_EQ(loaded.values[i].origins, built.values[i].origins);
      EXPECT_TRUE(!built.values[i].constant || same_bits(*loaded.values[i].constant, *built.values[i].constant));
    }
  }
}

TEST(EngineFormat, HoldsWeightsOnceInTheirStorageType) {
  ir::Graph graph;
  const Tensor weights = random_tensor({256, 256}, 0);
  ir::ValueId x = graph.add_input("x", {DType::f32, {1, 256}});
  const ir::ValueId shared = graph.add_constant(weights);
  for (int i = 0; i < 2; ++i) x = graph.add(ir::MatMul(), {x, shared});
  graph.outputs = {{"y", x}};
  const Messages messages;
  EXPECT_NEAR(cpu_engine(graph, {.precision = Precision::fp16}).serialize().size(), weights.bytes() / 2.0, 2000);

  graph.outputs = {{"y", graph.add(ir::MatMul(), {x, graph.add_constant(weights)})}};
  EXPECT_NEAR(cpu_engine(graph).serialize().size(), weights.bytes(), 2000);
}

TEST_F(EngineFile, EveryChangedByteIsCaught) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    for (const int flip : {0x01, 0xff}) {
      std::string changed = bytes;
      changed[i] = static_cast<char>(changed[i] ^ flip);
      ASSERT_TRUE(has(load_error(changed), "is damaged")) << i;
    }
  }
  EXPECT_TRUE(has(load_error(bytes + '\0'), "is damaged"));
}

TEST_F(EngineFile, EveryCutIsCaught) {
  for (size_t size = 1; size < bytes.size(); ++size)
    ASSERT_TRUE(has(load_error(bytes.substr(0, size)), "is cut short")) << size;
}

TEST_F(EngineFile, EachKindOfWrongFileHasItsOwnError) {
  using namespace std::string_literals;
  const struct {
    std::string contents, error;
    bool is_engine;
  } cases[] = {
      {"", "is empty", false},
      {bytes.substr(0, 100), "is cut short: it has 100 of its " + std::to_string(bytes.size()), true},
      {"x" + bytes.substr(1), "is damaged", true},
      {"\x08\x0a\x12\x07pytorch", "looks like an ONNX model", false},
      {"ftrt" + std::string(100, '\0'), "is a TensorRT plan", true},
      {"\x02\0\0\0{}ftrt"s + std::string(100, '\0'), "is a TensorRT plan", true},
      {engine::frame(engine::encode(engine.impl().program), 2), "has format version 2", true},
      {"some text", "is not a Burnish engine", false},
      {std::string(4096, '\0'), "is not a Burnish engine", false},
  };
  for (const auto& [contents, error, is_engine] : cases) {
    std::ofstream(path, std::ios::binary) << contents;
    EXPECT_ERROR(Engine::load(path, on_cpu), "model.engine' " + error);
    EXPECT_EQ(is_engine_file(path), is_engine) << error;
  }
  EXPECT_ERROR(Engine::load(folder.path / "absent"), "absent");
  EXPECT_FALSE(is_engine_file(folder.path / "absent"));
  EXPECT_FALSE(is_engine_file(folder.path));
}

TEST_F(EngineFile, AnInvalidGraphIsRefusedThoughItsChecksumsMatch) {
  using format::Header;
  const auto conv = [](Header& h) { return h.mutable_graph()->mutable_nodes(0); };
  const auto weights = [&](Header& h) { return h.mutable_graph()->mutable_values(conv(h)->inputs(1)); };
  const std::function<void(Header&)> edits[] = {
      [&](Header& h) { conv(h)->set_inputs(0, 1000); },
      [&](Header& h) { conv(h)->set_inputs(0, -1); },
      [&](Header& h) { conv(h)->set_inputs(0, conv(h)->outputs(0)); },
      [&](Header& h) { conv(h)->clear_outputs(); },
      [&](Header& h) { conv(h)->set_op("Unheard"); },
      [&](Header& h) { conv(h)->mutable_attributes(0)->set_real(1); },
      [&](Header& h) { weights(h)->set_offset(1 << 20); },
      [&](Header& h) { weights(h)->set_offset(1); },
      [&](Header& h) { weights(h)->clear_offset(); },
      [&](Header& h) { weights(h)->set_storage("int8"); },
      [&](Header& h) { weights(h)->set_dtype("float128"); },
      [&](Header& h) { weights(h)->mutable_shape()->set_dims(0, "2"); },
      [&](Header& h) { weights(h)->mutable_shape()->set_dims(0, "4000000000000000000"); },
      [&](Header& h) { h.mutable_graph()->mutable_outputs(0)->set_value(1000); },
      [&](Header& h) { h.clear_symbols(); },
      [&](Header& h) { h.mutable_symbols(0)->set_min(5); },
  };
  for (const auto& edit : edits)
    EXPECT_TRUE(has(load_error(edited(engine, edit)), "is not a valid engine")) << &edit - edits;
  EXPECT_TRUE(has(load_error(engine::frame({.header = "\xff\xff"})), "header is malformed"));
}

TEST_F(EngineFile, AnAttributeFromALaterReleaseIsNamedAndAnAbsentOneIsItsDefault) {
  const std::string error = load_error(edited(engine, [](format::Header& header) {
    header.set_release("9.0.0");
    header.mutable_graph()->mutable_nodes(0)->add_attributes()->set_name("sparsity");
  }));
  EXPECT_TRUE(has(error, "Conv has an unknown attribute 'sparsity' (it was saved by Burnish 9.0.0"));

  const std::string older = edited(engine, [](format::Header& header) {
    auto& attributes = *header.mutable_graph()->mutable_nodes(0)->mutable_attributes();
    const auto groups = std::ranges::find(attributes, "groups", &format::Attribute::name);
    ASSERT_NE(groups, attributes.end());
    attributes.erase(groups);
  });
  EXPECT_EQ(Engine::deserialize(older, on_cpu).serialize(), bytes);
}

TEST_F(EngineFile, AFailedSaveLeavesTheOldFile) {
  std::ofstream(path) << "old";
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{100, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { engine.save(path); });
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(has(error, "model.engine"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 1);
}

TEST_F(EngineFile, AGpuEngineRunsOnTheCpuAndKeepsItsPlan) {
  FakeGpu gpu;
  const std::string from_gpu = engine::build_graph(small_network(), gpu.backend()).serialize();
  EXPECT_ERROR(Engine::deserialize(from_gpu, strictly), "it was planned for GPU fake-1");

  const Engine moved = Engine::deserialize(from_gpu, on_cpu);
  EXPECT_EQ(messages.count("Planning again"), 1);
  EXPECT_LT(error_against_reference(small_network(), {x}, Context(moved).run({x})[0]), 1e-5);

  EXPECT_NO_THROW(Engine::deserialize(moved.serialize(), strictly));
  load_on(gpu, moved.serialize());
  EXPECT_EQ(gpu.tuned, 1);
  EXPECT_EQ(gpu.restored, 1);
}

TEST_F(EngineFile, DiscardedPlansAreNeitherReadNorKept) {
  FakeGpu gpu;
  const Engine both = build(engine::build_graph(small_network(), gpu.backend()), {.device = Device::cpu()});
  const std::string foreign = edited(both, [](format::Header& header) {
    for (format::Plan& plan : *header.mutable_plans()) plan.set_data("foreign code");
  });
  EXPECT_TRUE(has(Engine::deserialize(foreign, on_cpu).serialize(), "foreign code"));

  const Engine clean = Engine::deserialize(foreign, {.device = Device::cpu(), .discard_plans = true});
  EXPECT_FALSE(has(clean.serialize(), "foreign code"));
  EXPECT_EQ(clean.impl().program.plans.size(), 1);
  EXPECT_TRUE(same_bits(Context(clean).run({x})[0], Context(engine).run({x})[0]));
}

TEST_F(EngineFile, ACpuEngineIsTunedOnEachNewGpu) {
  FakeGpu first, second{.fingerprint = "fake-2"};
  for (FakeGpu* gpu : {&first, &second}) {
    EXPECT_ERROR(load_on(*gpu, bytes), "no usable plan for GPU " + gpu->fingerprint);
    bytes = load_on(*gpu, bytes, engine::IfNoPlan::plan).serialize();
    EXPECT_EQ(gpu->tuned, 1);
  }
  EXPECT_EQ(load_on(first, bytes).impl().program.plans.size(), 3);
}

TEST_F(EngineFile, APlanThatCannotBeUsedIsReplaced) {
  FakeGpu gpu{.can_restore = false};
  const Engine built = engine::build_graph(small_network(), gpu.backend());
  EXPECT_EQ(load_on(gpu, built.serialize(), engine::IfNoPlan::plan).impl().program.plans.size(), 1);
  EXPECT_EQ(gpu.tuned, 2);

  const std::string older = edited(engine, [](format::Header& h) { h.mutable_plans(0)->set_release("0.0.1"); });
  EXPECT_ERROR(Engine::deserialize(older, strictly), "(Burnish 0.0.1)");
  EXPECT_EQ(Engine::deserialize(older, on_cpu).impl().program.plans.at(0).release, version());
}

TEST_F(EngineFile, BuildingAnEngineAddsThisDevicesPlan) {
  FakeGpu gpu;
  const Engine on_gpu = engine::build_graph(small_network(), gpu.backend(), {.metadata = {{"a", "1"}}});
  const Engine both = build(on_gpu, {.device = Device::cpu(), .metadata = {{"b", "2"}}});
  EXPECT_EQ(both.device(), Device::cpu());
  EXPECT_EQ(both.metadata(), (Metadata{{"a", "1"}, {"b", "2"}}));
  EXPECT_EQ(build(both, {.device = Device::cpu(), .workspace = 1 << 20}).impl().program.plans.size(), 2);
  EXPECT_EQ(on_gpu.impl().program.plans.size(), 1);

  EXPECT_ERROR(build(both, {.precision = Precision::fp16}), "precision cannot be changed");
  EXPECT_ERROR(build(both, {.shapes = {{"image", ShapeRange::fixed({2, 2, 6, 6})}}}), "shapes cannot be changed");
  EXPECT_ERROR(build(both, {.outputs = {"conv"}}), "outputs cannot be changed");
}

}  // namespace
}  // namespace burnish::testing
