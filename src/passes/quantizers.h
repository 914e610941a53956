// The nodes that turn floats into 8-bit values, and the passes that make them free.
#pragma once

#include "ir/graph.h"

namespace burnish::passes {

/// quantize(input 0 * input 1 + zero), where input 1 is a positive constant: one in all, or one for each channel.
ir::Expr quantizer(DType dtype, int zero = 0);

/// Whether `op` only moves or picks the elements of its inputs, so that it may as well come after a quantizer.
bool passes_8bit(const ir::Op& op);

/// Moves quantizers above the nodes that pass 8-bit values, and keeps one of each set of equal ones.
void hoist_quantizers(ir::Graph& graph);
/// Moves the scale before each quantize term into the constants before it, and drops the clamps that saturating does.
void fold_quantizers(ir::Graph& graph);

}  // namespace burnish::passes
