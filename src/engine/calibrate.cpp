#include "engine/calibrate.h"

#include "base/message.h"
#include "compress/compress.h"
#include "engine/devices.h"
#include "engine/engine.h"

namespace burnish::engine {

bool needs_calibrating(const BuildOptions& options) {
  return options.precision &&
         (compress::allows_8bit(*options.precision) || options.calibration || !options.calibration_cache.empty());
}

compress::Load loader(const Symbols& symbols, Device device, std::optional<size_t> workspace) {
  Symbols untuned;
  for (const auto& [name, symbol] : symbols) untuned[name].bounds = symbol.bounds;
  return [untuned, device, workspace](ir::Graph graph) {
    return make_engine({.graph = std::move(graph), .symbols = untuned, .workspace = workspace}, open_backend(device),
                       IfNoPlan::wait);
  };
}

std::vector<passes::KeptWide> calibrate(Program& program, const BuildOptions& options) {
  const auto backend = open_backend(options.device);
  compress::Job job{program.graph, options, {}, loader(program.symbols, backend->device(), program.workspace)};
  for (const ir::Port& port : program.graph.inputs)
    job.inputs.push_back(describe(port.name, program.graph.type(port.value), program.symbols));
  for (const DType dtype : {DType::i8, DType::f8e4m3, DType::f16, DType::bf16})
    if (backend->computes_in(dtype)) job.device_types.push_back(dtype);

  const compress::Calibration found = compress::calibrate(job);
  const compress::Scheme scheme = compress::make_scheme(compress::find_layers(program.graph), found);
  auto [graph, kept] = compress::lower(program.graph, scheme, found, options.keep_fp32);
  program.graph = std::move(graph);
  if (!found.summary.empty()) program.metadata[compress::kSummaryKey] = found.summary;
  if (found.error) {
    program.metadata[compress::kErrorKey] = fmt::format("{}", *found.error);
    program.metadata[compress::kToleranceKey] = fmt::format("{}", found.tolerance);
  }
  return kept;
}

}  // namespace burnish::engine
