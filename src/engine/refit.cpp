#include "burnish/refit.h"

#include <algorithm>
#include <set>

#include "base/allowance.h"
#include "base/message.h"
#include "engine/blueprint.h"
#include "engine/devices.h"
#include "engine/refit.h"
#include "import/caffe/open.h"
#include "import/caffe/weights.h"
#include "import/onnx/import.h"
#include "import/wts/weights.h"
#include "ir/cost.h"

namespace burnish {

Engine engine::refit_on(std::unique_ptr<plan::Backend> backend, const Program& old, const Weights& weights,
                        const RefitOptions& options) {
  if (!old.blueprint) {
    fail(
        "this engine cannot be refitted: its model has no named weights, its precision was calibrated for the old "
        "ones, or an earlier release saved it; build it again from the model");
  }
  wts::require_on_host(weights.tensors);
  const BuildOptions same{.precision = old.blueprint->precision,
                          .keep_fp32 = old.blueprint->keep_fp32,
                          .workspace = old.workspace,
                          .progress = options.progress,
                          .metadata = old.metadata};
  const auto blueprint = std::make_shared<Blueprint>(old.blueprint->detached());
  size_t stored_bytes = ir::constant_bytes(blueprint->graph) + ir::constant_bytes(blueprint->recipe);
  for (const auto& [name, tensor] : weights.tensors) stored_bytes += tensor.bytes();
  std::optional<Allowance> allowance(stored_bytes);
  ir::Graph graph = instantiate(*blueprint, weights);
  allowance.reset();
  Program program = make_program(std::move(graph), same, {.symbols = old.symbols}, stored_bytes);
  program.blueprint = blueprint;
  program.plans = old.plans;
  Engine result = make_engine(std::move(program), std::move(backend), options.replan ? IfNoPlan::plan : IfNoPlan::fail,
                              options.progress);
  if (!std::ranges::equal(old.plans, result.impl().program.plans, {}, &SavedPlan::data, &SavedPlan::data)) {
    log_message(LogLevel::info,
                "the new weights needed other kernels, so those were tuned. That happens when a lone or uniform "
                "weight changes, one leaves its precision's range, other filters are zero, or 2:4 sparsity is lost");
  }
  return result;
}

std::vector<TensorInfo> required_weights(const Engine& engine) {
  const auto& blueprint = engine.impl().program.blueprint;
  if (!blueprint) return {};
  std::vector<TensorInfo> weights;
  std::set<std::string_view> seen;
  for (const ir::Port& port : blueprint->recipe.inputs) {
    const ir::Value& value = blueprint->recipe.values[port.value];
    if (seen.insert(value.name).second) weights.push_back(engine::describe(value.name, value.type, {}));
  }
  return weights;
}

Engine refit(const Engine& engine, const Weights& weights, const RefitOptions& options) {
  return engine::refit_on(engine::open_backend(engine.device()), engine.impl().program, weights, options);
}

Weights read_weights(const std::filesystem::path& path) {
  if (path.extension() == ".onnx") return {.tensors = onnx::Model::from_file(path).weights(), .file = path};
  if (caffe::is_caffe_file(path)) return {.tensors = caffe::read_caffemodel(path).named_blobs(), .file = path};
  return read_wts(path);
}

}  // namespace burnish
