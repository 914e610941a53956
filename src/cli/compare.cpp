#include "burnish/precision.h"
#include "burnish/samples.h"
#include "commands.h"
#include "inputs.h"
#include "messages.h"
#include "workload.h"

namespace burnish::cli {
namespace {

Samples samples_from(Inputs inputs) {
  return [inputs = std::move(inputs)](const std::vector<TensorInfo>& ports, const BatchConsumer& consume) {
    for (size_t index = 0; index < std::max<size_t>(inputs.series.size(), 1); ++index) {
      std::vector<Tensor> batch;
      batch.reserve(ports.size());
      for (const TensorInfo& port : ports) {
        batch.push_back(inputs.tensors.contains(port.name)
                            ? inputs.tensors.at(port.name)
                            : inputs.series_converter(read_image(inputs.series[index].path)));
      }
      consume(batch);
    }
  };
}

}  // namespace

void CompareCommand::execute() const {
  if (is_engine_file(model))
    fail<UsageError>("{} is an engine; give the model first, and then its engine", model.string());
  const Model source({.path = engine, .device = device, .operators = operators});
  if (!source.is_engine()) fail<UsageError>("{} is a model, but must be an engine", engine.string());
  if (inputs.empty()) note("no --input is given, so the inputs are random; real ones say more about ranges");
  const Samples samples = inputs.empty() ? random_samples() : samples_from(read_inputs(inputs, recipe, source));

  const Comparison comparison =
      compare(Network::from_file(model, {.weights = weights}), source.engine({}), samples, tolerance);
  fmt::print("{}\n", json ? to_json(comparison) : to_string(comparison));
  if (!comparison.passed()) fail("the engine's error is past the tolerance of {}", comparison.tolerance);
}

}  // namespace burnish::cli
