#include "compress/prune.h"

#include <algorithm>

#include "base/message.h"
#include "compress/prune_choose.h"
#include "passes/pipeline.h"

namespace burnish {
namespace compress {
namespace {

/// Notes which layers may be fitted and which become sparse, and describes them.
std::vector<PrunedLayer> settle_layers(const EditableModel& model, Pruning& pruning, bool two_of_four) {
  const ir::Graph& graph = model.graph();
  std::vector<PrunedLayer> layers;
  for (const ir::Node& node : graph.nodes) {
    if (!model.is_editable(node)) continue;
    const ir::ValueId result = node.outputs[0];
    const Sizes shape = graph.sizes(node.inputs[1]);
    const int axis = passes::channel_axis(graph, node);
    const bool is_dense = passes::filtering_of(graph, node) == passes::Filtering::dense;
    const bool is_sparse = two_of_four && is_dense && pruning.kept(node.inputs[0], axis, shape[1]).size() % 4 == 0;
    if (is_dense) pruning.editable.insert(result);
    if (is_sparse) pruning.sparse.insert(result);
    layers.push_back({passes::name_of(node), shape[0], std::ssize(pruning.kept(result, axis, shape[0])), is_sparse});
  }
  if (two_of_four && pruning.sparse.empty())
    fail(
        "no layer can be made 2:4 sparse: that takes a convolution or linear layer that reads a multiple of 4 "
        "channels");
  return layers;
}

/// A model may read a channel count from a shape and compute with it, which its graph no longer shows.
void check_written(const Engine& written, const Engine& intended, const SampleSet& samples) {
  if (const double error = Reference(intended, samples.part(0, 1)).measure(written).error; !(error < 0.01)) {
    fail(
        "the model cannot be pruned: with fewer channels it computes something else (error {:.2g}), as when a formula "
        "uses a tensor's shape",
        error);
  }
}

}  // namespace

void check_options(const PruneOptions& options) {
  if (!(options.share >= 0 && options.share < 1))
    fail("the share to remove is {}, but must be at least 0 and less than 1; 0.3 means 30%", options.share);
  if (options.share == 0 && !options.two_of_four) fail("nothing is asked for; give a share to remove, or 2:4 sparsity");
  if (!options.calibration) fail("pruning needs samples to fit the remaining weights on: {}", kWhatToSupply);
}

PrunedModel prune(const EditableModel& model, const SampleSet& samples, const PruneOptions& options, const Load& load) {
  if (samples.is_constant()) fail("the samples are constant, as a placeholder of ones is: {}", kWhatToSupply);
  if (samples.size() < 2) fail("one sample is too few to both fit and check the weights: {}", kWhatToSupply);
  const size_t held = std::max<size_t>(1, samples.size() / 10);
  const SampleSet held_out = samples.part(0, held), fitting = samples.part(held, samples.size());
  const ir::Graph& graph = model.graph();
  const passes::Channels channels = model.channels();

  Pruning pruning{channels, channels.all()};
  if (options.share > 0)
    pruning.choice = choose_channels(graph, channels, options.share, fitting, load, options.progress);
  PrunedModel result{.report{.layers = settle_layers(model, pruning, options.two_of_four)}};
  const Fitted fitted = fit_weights(graph, pruning, fitting, load, options.progress);
  result.onnx = model.write(pruning, fitted);

  const EditableModel written =
      naming_errors([] { return "the model cannot be pruned, since the result is not valid"; },
                    [&] { return EditableModel(onnx::Model::from_bytes(result.onnx)); });
  const Engine engine = load(written.graph());
  check_written(engine, load(fitted.graph), fitting);
  PruneReport& report = result.report;
  report.operations_before = total_operations(graph, fitting.sizes());
  report.operations_after = total_operations(written.graph(), fitting.sizes());
  report.bytes_before = model.weight_bytes();
  report.bytes_after = written.weight_bytes();
  report.error = Reference(load(graph), held_out).measure(engine).error;
  report.fitted_samples = fitting.size();
  report.held_out_samples = held;
  return result;
}

}  // namespace compress

std::string to_string(const PruneReport& report) {
  constexpr std::string_view kLongest = "Arithmetic, MFLOP";
  size_t width = kLongest.size();
  for (const PrunedLayer& layer : report.layers) width = std::max(width, layer.layer.size());
  std::string text = fmt::format("{:<{}}  {:>9}  {:>9}\n", "Filters", width, "Before", "After");
  for (const PrunedLayer& layer : report.layers) {
    if (layer.filters_after == layer.filters_before && !layer.is_sparse) continue;
    text += fmt::format("{:<{}}  {:>9}  {:>9}{}\n", layer.layer, width, layer.filters_before, layer.filters_after,
                        layer.is_sparse ? "  2:4" : "");
  }
  const auto add_total = [&](std::string_view title, double before, double after) {
    text += fmt::format("\n{:<{}}  {:>9.2f}  {:>9.2f}  {:+.1f}%", title, width, before / 1e6, after / 1e6,
                        before > 0 ? 100 * (after / before - 1) : 0);
  };
  add_total(kLongest, report.operations_before, report.operations_after);
  add_total("Weights, MB", static_cast<double>(report.bytes_before), static_cast<double>(report.bytes_after));
  text += fmt::format("\n{:<{}}  {:>9}  {:>9.4f}  on {} samples that were held out; fitted on {}", "Relative error",
                      width, 0, report.error, report.held_out_samples, report.fitted_samples);
  if (std::ranges::any_of(report.layers, &PrunedLayer::is_sparse))
    text += "\n2:4 sparsity can save time only on a Hopper GPU, in 16 or 8 bits";
  return text;
}

}  // namespace burnish
