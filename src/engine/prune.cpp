// The engine's side of pruning.
#include "compress/prune.h"

#include <array>

#include "base/files.h"
#include "engine/calibrate.h"
#include "engine/shapes.h"

namespace burnish {
namespace {

Engine load_on_cpu(ir::Graph graph) {
  passes::widen_precision(graph);
  passes::optimize(graph);
  engine::Symbols symbols;
  for (const std::string& name : engine::input_symbols(graph)) symbols[name] = {};
  return engine::loader(symbols, Device())(std::move(graph));
}

PruneReport prune_model(onnx::Model model, const std::filesystem::path& output, const PruneOptions& options) {
  compress::check_options(options);
  const compress::EditableModel editable(std::move(model));
  const ir::Graph& graph = editable.graph();
  std::vector<TensorInfo> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ir::Port& port : graph.inputs) inputs.push_back(engine::describe(port.name, graph.type(port.value), {}));
  const auto [onnx, report] = compress::prune(editable, {options.calibration, graph, inputs}, options, load_on_cpu);
  write_file_atomically(output, std::array{std::string_view(onnx)});
  return report;
}

}  // namespace

PruneReport prune(const std::filesystem::path& model, const std::filesystem::path& output,
                  const PruneOptions& options) {
  return prune_model(onnx::Model::from_file(model), output, options);
}

PruneReport prune_onnx(std::string_view bytes, const std::filesystem::path& output, const PruneOptions& options) {
  return prune_model(onnx::Model::from_bytes(bytes), output, options);
}

}  // namespace burnish
