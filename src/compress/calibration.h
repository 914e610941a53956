// What calibrating an optimised f32 graph finds, and the graph that follows from it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compress/quantize.h"
#include "passes/pipeline.h"

namespace burnish::compress {

/// A product that can be made 8-bit.
struct Layer {
  const ir::Node* node;
  Filters filters;

  ir::ValueId input() const { return node->inputs[0]; }
  ir::ValueId result() const { return node->outputs[0]; }
};

/// In the graph's order. They point into it.
std::vector<Layer> find_layers(const ir::Graph& graph);

struct Calibration {
  /// By value: the layers' inputs and residuals, and the inputs' means by channel, where those are known.
  std::map<ir::ValueId, Encoding> encodings;
  std::map<ir::ValueId, std::vector<double>> means;
  /// By result: why a layer is not 8-bit.
  std::map<ir::ValueId, std::string> wider;
  /// The type of the values that are not 8-bit, but for those of the layers that come near its range.
  DType storage = DType::f16;
  std::vector<passes::KeptWide> near_range;
  /// For the report.
  std::string summary;
  std::optional<double> error;
  double tolerance = 0;

  bool is_8bit(const Layer& layer) const {
    return encodings.contains(layer.input()) && !wider.contains(layer.result());
  }
};

/// Quantises the weights of the 8-bit layers.
Scheme make_scheme(std::span<const Layer> layers, const Calibration& calibration);

struct Lowered {
  ir::Graph graph;
  std::vector<passes::KeptWide> kept;
};

/// `scheme` has at least the layers that are 8-bit in `calibration`.
Lowered lower(const ir::Graph& graph, Scheme scheme, const Calibration& calibration,
              const std::vector<std::string>& keep_fp32);

}  // namespace burnish::compress
