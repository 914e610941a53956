// How floats are held in 8 bits. Zero is always code 0.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace burnish::compress {

/// Of an activation: value = code * step.
struct Encoding {
  DType dtype = DType::i8;
  /// One in all, or one for each position along `axis`.
  std::vector<float> steps;
  int axis = 1;

  float step(int64_t channel) const { return steps[steps.size() == 1 ? 0 : channel]; }
};

/// The largest code: 127, 255 or 448.
float highest_code(DType dtype);

/// A product's weights, for an input of some encoding, whose steps they have taken in.
struct QuantizedWeights {
  Tensor codes;
  /// For each filter: result = sum * scale + correction. The corrections may be left out.
  std::vector<float> scales, corrections;
};

/// A product with one constant f32 matrix or bank of filters, which is the kind that can be made 8-bit.
struct Filters {
  /// [count, channels, taps].
  Tensor weights;
  int64_t count, channels, taps, groups;
  /// Where the input and the output have their channels.
  int axis;

  static std::optional<Filters> of(const ir::Graph& graph, const ir::Node& node);

  const float* filter(int64_t index) const { return weights.data<float>() + index * channels * taps; }
  /// The input channel that a filter starts at.
  int64_t first_channel(int64_t index) const { return index / (count / groups) * channels; }
};

/// With the input's `means` by channel, the corrections cancel the mean error that rounding gives each filter.
QuantizedWeights quantize_weights(const Filters& filters, const Encoding& input, std::span<const double> means = {});

}  // namespace burnish::compress
