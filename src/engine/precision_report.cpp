#include <algorithm>
#include <cstdlib>

#include "base/message.h"
#include "burnish/precision.h"
#include "compress/compress.h"
#include "engine/calibrate.h"
#include "engine/engine.h"
#include "ir/cost.h"
#include "ir/ops/attention.h"
#include "ir/ops/product.h"
#include "ir/zeros.h"

namespace burnish {
namespace {

std::string usual_reason(const Engine& engine, const ir::Node& node, DType dtype) {
  const engine::Program& program = engine.impl().program;
  if (ir::is_8bit(dtype)) {
    if (program.metadata.contains(compress::kErrorKey)) return "the error stays within the tolerance";
    return program.metadata.contains(compress::kSummaryKey) ? "no tolerance was set" : "the model quantises it";
  }
  if (compress::allows_8bit(program.precision) && !program.graph.values[node.inputs[1]].constant)
    return "it has no weights to quantise";
  return fmt::format("the engine's precision is {}", to_string(program.precision));
}

bool is_sparse(const ir::Graph& graph, const ir::Node& node) {
  if (!node.op->as<ir::Product>()) return false;
  const std::optional<Tensor>& weights = graph.values[node.inputs[1]].constant;
  return weights && (node.op->as<ir::Conv>() || weights->rank() == 2) && ir::is_two_of_four(*weights);
}

/// What becomes of a node's sparse weights under the engine's tuned `steps`, and why.
std::string sparsity_of(const Engine& engine, const std::vector<Step>& steps, const ir::Node& node) {
  const auto unused = [](std::string_view why) { return fmt::format("2:4 sparsity is not used, since {}", why); };
  if (!engine.impl().backend->has_sparse_kernels()) return unused("the sparse kernel needs a Hopper GPU");
  if (size_of(engine.impl().program.graph.values[node.inputs[1]].storage) > 2)
    return unused("the sparse kernel needs weights of 16 or 8 bits");
  if (const auto* conv = node.op->as<ir::Conv>(); conv && (conv->groups > 1 || conv->sliding.strides.size() > 2))
    return unused("the sparse kernel takes no grouped or 3-D convolution");
  if (steps.empty()) return "2:4 sparsity is used at the shapes where the sparse kernel is expected to be the fastest";
  const auto uses_it = [&](const Step& step) {
    return step.tactic.starts_with("sparse") && std::ranges::search(step.layers, node.layers);
  };
  return std::ranges::any_of(steps, uses_it) ? "2:4 sparsity is used, since the sparse kernel is the fastest"
                                             : unused("a dense kernel is faster");
}

double share_in_8_bits(const PrecisionReport& report) {
  double share = 0;
  for (const LayerPrecision& layer : report.layers) share += ir::is_8bit(layer.dtype) ? layer.share : 0;
  return share;
}

std::string headline(const PrecisionReport& report) {
  const auto count = std::ranges::count_if(report.layers, ir::is_8bit, &LayerPrecision::dtype);
  return fmt::format("{} of {} layers, with {:.0f}% of the arithmetic, are 8-bit{}{}", count, report.layers.size(),
                     100 * share_in_8_bits(report), report.calibration.empty() ? "" : "; ", report.calibration);
}

}  // namespace

PrecisionReport precision_report(const Engine& engine) {
  const engine::Program& program = engine.impl().program;
  const ir::Bindings sizes = engine::example_sizes(program.symbols);
  const std::vector<Step> steps = engine.steps();
  PrecisionReport report;
  double total = 0;
  for (const ir::Node& node : program.graph.nodes) {
    if (!node.op->as<ir::Product>() && !node.op->as<ir::Attention>()) continue;
    const DType stored = program.graph.values[node.inputs[node.op->as<ir::Product>() ? 1 : 2]].storage;
    LayerPrecision& layer = report.layers.emplace_back();
    layer = {passes::name_of(node), stored, usual_reason(engine, node, stored),
             ir::operations(program.graph, node, sizes)};
    // Rounding to 8 bits is part of the function, whatever the device multiplies in.
    if (!ir::is_8bit(stored) && !engine.impl().backend->computes_in(stored)) {
      layer.dtype = DType::f32;
      if (!compress::allows_8bit(program.precision))
        layer.reason = fmt::format("the device has no {}", to_string(stored));
    }
    const auto wide = std::ranges::find(program.wide_layers, layer.layer, &WideLayer::layer);
    if (wide != program.wide_layers.end() && !ir::is_8bit(stored)) layer.reason = wide->reason;
    if (is_sparse(program.graph, node)) layer.sparsity = sparsity_of(engine, steps, node);
    total += layer.share;
  }
  for (LayerPrecision& layer : report.layers) layer.share = total > 0 ? layer.share / total : 0;
  if (program.metadata.contains(compress::kSummaryKey)) report.calibration = program.metadata.at(compress::kSummaryKey);
  if (program.metadata.contains(compress::kErrorKey))
    report.error = std::strtod(program.metadata.at(compress::kErrorKey).c_str(), nullptr);
  return report;
}

std::string to_string(const PrecisionReport& report) {
  size_t width = 5;
  for (const LayerPrecision& layer : report.layers) width = std::max(width, layer.layer.size());
  std::string text = fmt::format("{:<{}}  {:<13}  {:>6}  Reason\n", "Layer", width, "Precision", "Share");
  for (const LayerPrecision& layer : report.layers)
    text += fmt::format("{:<{}}  {:<13}  {:>5.1f}%  {}{}\n", layer.layer, width, to_string(layer.dtype),
                        100 * layer.share, layer.reason, layer.sparsity.empty() ? "" : "; " + layer.sparsity);
  return text + headline(report);
}

void engine::report_sparsity(const Engine& engine) {
  const ir::Graph& graph = engine.impl().program.graph;
  const std::vector<Step> steps = engine.steps();
  std::map<std::string, int> counts;
  for (const ir::Node& node : graph.nodes)
    if (is_sparse(graph, node)) ++counts[sparsity_of(engine, steps, node)];
  for (const auto& [outcome, count] : counts) log_message(LogLevel::info, "in {} of the layers, {}", count, outcome);
}

void engine::report_calibration(const Engine& engine) {
  if (!compress::allows_8bit(engine.impl().program.precision)) return;
  const PrecisionReport report = precision_report(engine);
  const bool in_vain = engine.impl().program.precision != Precision::automatic && share_in_8_bits(report) == 0;
  write_log(in_vain ? LogLevel::warning : LogLevel::info, headline(report));
}

}  // namespace burnish
