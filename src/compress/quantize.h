// Rewrites an optimised graph to compute in 8 bits.
#pragma once

#include <map>

#include "compress/encoding.h"

namespace burnish::compress {

/// What to rewrite, by the ids of the float graph's values.
struct Scheme {
  /// By the result of each product that becomes 8-bit.
  std::map<ir::ValueId, QuantizedWeights> products;
  /// Those of their inputs, and of any residuals that may be 8-bit too.
  std::map<ir::ValueId, Encoding> encodings;
};

/// Whether `node` reads its input `index` as a residual: a convolution's operand that is as large as its result.
bool is_residual(const ir::Graph& graph, const ir::Node& node, size_t index);

/// A value that only 8-bit nodes read is made in 8 bits by the epilogue that computes it. One that others need too
/// keeps its type, and an Elementwise node directly after its maker quantises a copy.
ir::Graph quantize(ir::Graph graph, const Scheme& scheme);

/// What a value's floats were multiplied by to give its codes, if `quantize` made it. Folding loses this, so the graph
/// keeps it in a constant that nothing reads.
std::optional<Tensor> scales_of(const ir::Graph& graph, ir::ValueId value);

}  // namespace burnish::compress
