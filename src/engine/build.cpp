#include <algorithm>

#include "base/allowance.h"
#include "base/message.h"
#include "compress/compress.h"
#include "engine/blueprint.h"
#include "engine/calibrate.h"
#include "engine/devices.h"
#include "engine/engine.h"
#include "engine/frames.h"
#include "engine/network.h"
#include "engine/schedule.h"
#include "ir/data_sizes.h"
#include "passes/pipeline.h"

namespace burnish {
namespace engine {
namespace {

Precision own_precision(const ir::Graph& graph) {
  for (const Precision precision : {Precision::fp16, Precision::bf16})
    if (std::ranges::count(graph.values, storage_type(precision), &ir::Value::storage) > 0) return precision;
  return Precision::fp32;
}

std::unique_ptr<plan::Backend> open_for_build(const BuildOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  if (options.time_budget && !(*options.time_budget >= 0))
    fail("the time budget must be a number of seconds from 0 up, not {}", *options.time_budget);
  auto backend = open_backend(options.device);
  if (options.time_budget) backend->set_deadline(start + std::chrono::duration<double>(*options.time_budget));
  return backend;
}

void report_wide_layers(const std::vector<passes::KeptWide>& layers, std::string_view type) {
  const size_t shown = std::min<size_t>(layers.size(), 5);
  for (const passes::KeptWide& wide : std::span(layers).first(shown))
    log_message(LogLevel::info, "layer '{}' stays in {}: {}", wide.layer, type, wide.reason);
  if (layers.size() > shown) log_message(LogLevel::info, "{} more layers stay in {}", layers.size() - shown, type);
}

void warn_of_unmatched(const ir::Graph& graph, const std::vector<std::string>& globs) {
  for (const std::string& glob : globs)
    if (std::ranges::none_of(graph.nodes,
                             [&](const ir::Node& node) { return passes::match_layers(node, glob).has_value(); }))
      log_message(LogLevel::warning, "no layer matches '{}', so none is kept in float32 for it", glob);
}

/// Whether the model's own narrow floats must go, for it to have the precision that was asked for.
bool replaces_own_types(const ir::Graph& graph, const BuildOptions& options) {
  if (!options.precision) return false;
  if (needs_calibrating(options) || storage_type(*options.precision) == DType::f32) return true;
  const DType other_half = options.precision == Precision::fp16 ? DType::bf16 : DType::f16;
  return std::ranges::count(graph.values, other_half, &ir::Value::storage) > 0;
}

/// Comes before optimising, so that weights are folded in f32, and layers are not yet fused.
std::vector<passes::KeptWide> widen(ir::Graph& graph, const BuildOptions& options) {
  warn_of_unmatched(graph, options.keep_fp32);
  if (!replaces_own_types(graph, options)) return passes::widen_layers(graph, options.keep_fp32);
  passes::widen_precision(graph);
  return {};
}

void set_precision(Program& program, const BuildOptions& options, std::vector<passes::KeptWide> kept) {
  program.precision = options.precision.value_or(own_precision(program.graph));
  // This finds the widened layers again.
  if (needs_calibrating(options))
    kept = calibrate(program, options);
  else if (options.precision)
    kept = passes::lower_precision(program.graph, storage_type(program.precision), options.keep_fp32);
  if (program.precision == Precision::tf32)
    for (const ir::Node& node : program.graph.nodes)
      for (const std::string& glob : options.keep_fp32)
        if (auto reason = passes::match_layers(node, glob)) kept.push_back({node.layers.front(), *std::move(reason)});
  if (!compress::allows_8bit(program.precision)) report_wide_layers(kept, "fp32");
  const std::vector<passes::KeptWide> doubles = passes::find_double_layers(program.graph);
  if (options.precision) report_wide_layers(doubles, "fp64");
  kept.insert(kept.end(), doubles.begin(), doubles.end());
  for (auto& [layer, reason] : kept) program.wide_layers.push_back({std::move(layer), std::move(reason)});
}

}  // namespace

Imported import_network(const Network& network, const BuildOptions& options, importer::Provenance* provenance) {
  std::vector<std::string> outputs = network.impl().outputs;
  for (const std::string& name : options.outputs)
    if (std::ranges::count(outputs, name) == 0) outputs.push_back(name);
  const importer::Source& source = *network.impl().source;
  Imported result{.shapes = choose_shapes(source.inputs(), options), .metadata = options.metadata};
  result.metadata.merge(source.metadata());
  std::optional<FrameInput> frames;
  if (options.frames) frames.emplace(source.inputs(), *options.frames, result.shapes, result.metadata);
  result.graph = source.import({outputs, result.shapes.shapes, provenance});
  if (frames) frames->prepend_to(result.graph);
  return result;
}

Program make_program(ir::Graph graph, const BuildOptions& options, const ShapeChoice& shapes,
                     std::optional<size_t> stored_bytes) {
  const auto progress = [&](size_t done) {
    if (options.progress) options.progress("Optimising the graph", done, 2);
  };
  Program program{.graph = std::move(graph), .workspace = options.workspace, .metadata = options.metadata};
  progress(0);
  std::optional<Allowance> allowance(stored_bytes);
  if (options.precision) passes::narrow_doubles(program.graph);
  std::vector<passes::KeptWide> widened = widen(program.graph, options);
  passes::pad_to_bounds(program.graph, example_sizes(shapes.symbols));
  passes::optimize(program.graph);
  allowance.reset();
  progress(1);
  program.symbols = ir::has_control(program.graph) ? settle_symbols(opening_nodes(program.graph), shapes)
                                                   : settle_symbols(program.graph, shapes);
  progress(2);
  set_precision(program, options, std::move(widened));
  return program;
}

Engine build_graph(ir::Graph graph, std::unique_ptr<plan::Backend> backend, const BuildOptions& options,
                   const ShapeChoice& shapes, importer::Provenance provenance) {
  const std::optional<size_t> stored_bytes = provenance.stored_bytes;
  auto blueprint = make_blueprint(graph, std::move(provenance), options);
  Program program = make_program(std::move(graph), options, shapes, stored_bytes);
  program.blueprint = std::move(blueprint);
  Engine result = make_engine(std::move(program), std::move(backend), IfNoPlan::plan, options.progress);
  report_widening(result);
  report_calibration(result);
  report_sparsity(result);
  return result;
}

}  // namespace engine

Engine build(const Network& network, const BuildOptions& options) {
  compress::check_options(options);
  auto backend = engine::open_for_build(options);
  importer::Provenance provenance;
  auto [graph, shapes, metadata] = engine::import_network(network, options, &provenance);
  BuildOptions completed = options;
  completed.metadata = std::move(metadata);
  return engine::build_graph(std::move(graph), std::move(backend), completed, shapes, std::move(provenance));
}

Engine build(const Engine& engine, const BuildOptions& options) {
  engine::Program program = engine.impl().program;
  const auto refuse_if = [](bool given, std::string_view what) {
    if (given) fail("an engine's {} cannot be changed; build again from the model", what);
  };
  refuse_if(options.precision.value_or(program.precision) != program.precision || !options.keep_fp32.empty(),
            "precision");
  refuse_if(!options.shapes.empty() || !options.bounds.empty(), "shapes");
  refuse_if(!options.outputs.empty(), "outputs");
  refuse_if(options.frames.has_value(), "inputs");
  refuse_if(options.calibration || options.tolerance || !options.calibration_cache.empty() ||
                options.calibration_method != CalibrationMethod::automatic,
            "calibration");
  for (const auto& [key, value] : options.metadata) program.metadata[key] = value;

  auto backend = engine::open_for_build(options);
  if (options.workspace && options.workspace != program.workspace) {
    program.workspace = options.workspace;
    std::erase_if(program.plans, [&](const auto& plan) { return plan.fingerprint == backend->fingerprint(); });
  }
  Engine result = make_engine(std::move(program), std::move(backend), engine::IfNoPlan::plan, options.progress);
  if (result.device() != engine.device()) engine::report_widening(result);
  return result;
}

}  // namespace burnish
