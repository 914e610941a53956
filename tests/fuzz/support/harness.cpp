#include "harness.h"

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/unknown_field_set.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "base/allowance.h"
#include "base/message.h"
#include "engine/engine.h"
#include "engine/file.h"
#include "ir/ops/control.h"

namespace burnish::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kOpenSize = 3, kMostElements = 1 << 14, kMostSteps = 64;

struct Folder {
  fs::path path = fs::temp_directory_path() / fmt::format("burnish-fuzz-{}", getpid());

  Folder() { fs::create_directories(path); }
  ~Folder() { fs::remove_all(path); }
};

/// A size that depends on data counts as small, and the allowance stops a run in which it is not.
bool is_small(const ir::Graph& graph, const ir::Bindings& sizes) {
  for (const ir::Value& value : graph.values) {
    double count = 1;
    for (const ir::Dim& dim : value.type.shape)
      if (const ir::Dim size = dim.bind(sizes); size.is_constant()) count *= std::max<double>(size.value(), 1);
    if (count > kMostElements) return false;
  }
  return std::ranges::all_of(graph.nodes, [&](const ir::Node& node) {
    const auto* loop = node.op->as<ir::Loop>();
    return !loop || ir::known_at_most(loop->limit[0].bind(sizes), kMostSteps);
  });
}

/// 0, 1, 0, 1..., which is valid as indices, masks and sizes.
Tensor input_of(DType dtype, const Sizes& shape) {
  const Tensor values(DType::i64, shape);
  for (int64_t i = 0; i < values.count(); ++i) values.data<int64_t>()[i] = i % 2;
  return values.to(dtype);
}

[[noreturn]] void report(std::string_view finding, const Error& error) {
  fmt::print(stderr, "FINDING: {}: {}\n", finding, error.what());
  std::abort();
}

}  // namespace

fs::path write_file(std::string_view name, std::string_view bytes) {
  static const Folder folder;
  std::ofstream(folder.path / name, std::ios::binary) << bytes;
  return folder.path / name;
}

std::map<int, std::string> parts_of(std::string_view input) {
  using google::protobuf::UnknownField;
  google::protobuf::UnknownFieldSet fields;
  std::map<int, std::string> parts;
  if (!fields.ParseFromArray(input.data(), static_cast<int>(input.size()))) return parts;
  for (int i = 0; i < fields.field_count(); ++i)
    if (const UnknownField& field = fields.field(i); field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
      parts[field.number()] = field.length_delimited();
  return parts;
}

Engine plan_if_small(const std::function<Engine()>& make) {
  const Allowance allowance(0);
  return make();
}

void run_if_small(const Engine& engine) {
  const engine::Program& program = engine.impl().program;
  ir::Bindings sizes;
  for (const auto& [name, symbol] : program.symbols)
    sizes[name] = symbol.opt.value_or(std::clamp(kOpenSize, symbol.bounds.min, symbol.bounds.max));
  if (!is_small(program.graph, sizes)) return;
  std::vector<Tensor> inputs;
  for (const ir::Port& port : program.graph.inputs) {
    ir::TensorType type = program.graph.type(port.value);
    for (ir::Dim& dim : type.shape) dim = dim.bind(sizes);
    inputs.push_back(input_of(type.dtype, ir::to_sizes(type.shape)));
  }
  const Allowance allowance(0);
  Context(engine).run(inputs);
}

void build_and_run(const Network& network) {
  const Engine engine = plan_if_small([&] { return build(network, {.device = Device::cpu()}); });
  const std::string saved = engine.serialize();
  try {
    engine::deserialize_program(saved);
  } catch (const Error& error) {
    report("an engine that was just built does not load", error);
  }
  run_if_small(engine);
}

}  // namespace burnish::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  // The same checks stop a model under a small allowance, and much sooner.
  setenv("BURNISH_ALLOWANCE_MIB", "16", 0);
  setenv("BURNISH_DEBUG", "1", 0);
  burnish::set_log_callback([](burnish::LogLevel, std::string_view) {});
  google::protobuf::SetLogHandler(nullptr);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    burnish::fuzz::test({reinterpret_cast<const char*>(data), size});
  } catch (const burnish::Error& error) {
    if (std::string_view(error.what()).starts_with("the pass ")) burnish::fuzz::report("a pass broke the graph", error);
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
