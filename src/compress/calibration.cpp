#include "compress/calibration.h"

#include <algorithm>

namespace burnish::compress {

std::vector<Layer> find_layers(const ir::Graph& graph) {
  std::vector<Layer> layers;
  for (const ir::Node& node : graph.nodes)
    if (std::optional<Filters> filters = Filters::of(graph, node)) layers.push_back({&node, std::move(*filters)});
  return layers;
}

Scheme make_scheme(std::span<const Layer> layers, const Calibration& calibration) {
  Scheme scheme{.encodings = calibration.encodings};
  for (const Layer& layer : layers) {
    if (!calibration.is_8bit(layer)) continue;
    const auto means = calibration.means.find(layer.input());
    scheme.products[layer.result()] =
        quantize_weights(layer.filters, calibration.encodings.at(layer.input()),
                         means == calibration.means.end() ? std::span<const double>() : means->second);
  }
  return scheme;
}

Lowered lower(const ir::Graph& graph, Scheme scheme, const Calibration& calibration,
              const std::vector<std::string>& keep_fp32) {
  std::erase_if(scheme.products, [&](const auto& product) { return calibration.wider.contains(product.first); });
  Lowered result{scheme.products.empty() ? graph : quantize(graph, scheme)};
  result.kept = passes::lower_precision(result.graph, calibration.storage, keep_fp32, calibration.near_range);
  for (const ir::Node& node : graph.nodes) {
    const auto reason = calibration.wider.find(node.outputs[0]);
    if (reason != calibration.wider.end() &&
        std::ranges::count(result.kept, passes::name_of(node), &passes::KeptWide::layer) == 0)
      result.kept.push_back({passes::name_of(node), reason->second});
  }
  return result;
}

}  // namespace burnish::compress
