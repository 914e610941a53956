// Engines whose shapes change from call to call.
#include "cpu/backend.h"
#include "engine/engine.h"
#include "gpu_test.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using GpuShapes = GpuTest;

Engine build_on(std::unique_ptr<plan::Backend> backend, const ir::Graph& graph, Precision precision,
                const engine::Symbols& symbols) {
  return engine::build_graph(graph, std::move(backend), {.precision = precision}, {.symbols = symbols});
}

TEST_F(GpuShapes, ARangeRunsFromItsSavedKernelsAlone) {
  const ir::Graph graph = network("resnet18", {kAnyBatch, 3, kAnySize, 64});
  const Engine built = build_on(cuda::make_backend(0), graph, Precision::fp16,
                                {{"batch", {{1, 4}, 1, true}}, {"size2", {{40, 64}, 64, true}}});
  const Context reference(build_on(cpu::make_backend(), graph, Precision::fp32, {}));
  const Context first(built),
      loaded(Engine::deserialize(built.serialize(), {.device = Device::cuda(), .replan = false}));
  size_t compiled = 0;
  set_log_callback([&](LogLevel, std::string_view text) { compiled += text.starts_with("compiling"); });
  for (const auto& [batch, height] : {std::pair{1, 40}, {3, 41}, {4, 63}, {2, 55}, {1, 57}, {3, 41}}) {
    const Tensor x = random_tensor({batch, 3, height, 64}, batch);
    const Tensor y = loaded.run({x})[0];
    EXPECT_LT(relative_error(y, reference.run({x})[0]), 1e-2) << batch << " " << height;
    EXPECT_EQ(relative_error(y, first.run({x})[0]), 0);
  }
  set_log_callback({});
  EXPECT_EQ(compiled, 0);
}

}  // namespace
}  // namespace burnish::testing
