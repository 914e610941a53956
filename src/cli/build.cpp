#include <algorithm>

#include "burnish/precision.h"
#include "commands.h"
#include "files.h"
#include "messages.h"
#include "model.h"

namespace burnish::cli {

void BuildCommand::execute() const {
  check_can_write_file(output);
  const Stopwatch stopwatch;
  const Model source(model);
  if (!source.is_engine()) check_can_write_result(output, model);

  Metadata metadata;
  if (!model.recipe.empty()) metadata[kImageRecipeKey] = to_string(*source.recipe(model.recipe));
  const Engine engine = source.engine(source.shapes(), metadata);
  engine.save(output);

  fmt::print("{}: {:.1f} MB, {} on {} ({}), built in {:.1f} s\n", output.string(),
             std::filesystem::file_size(output) / 1e6, to_string(engine.precision()), to_string(engine.device()),
             engine.device_name(), stopwatch.seconds());
  for (const TensorInfo& info : engine.inputs()) fmt::print("  input  {}: {}\n", info.name, to_string(info));
  for (const TensorInfo& info : engine.outputs()) fmt::print("  output {}: {}\n", info.name, to_string(info));
  const PrecisionReport report = precision_report(engine);
  const bool is_sparse = std::ranges::any_of(report.layers, [](const auto& layer) { return !layer.sparsity.empty(); });
  if (source.has_samples() || model.calibration_cache || is_sparse) fmt::print("\n{}\n", to_string(report));
}

}  // namespace burnish::cli
