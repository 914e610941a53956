// The passes of `optimize`, each in the file of its name. A pass expects a graph with no dead nodes, and may leave
// some.
#pragma once

#include <cstddef>

#include "ir/graph.h"

namespace burnish::passes {

/// Fusion stops before an expression has more terms or reads more tensors than this, since each costs registers.
inline constexpr size_t kMaxTerms = 64, kMaxOperands = 8;

/// Drops the nodes and values that no output needs, and renumbers the rest.
void remove_dead(ir::Graph& graph);
/// Drops nodes that give back their input, and joins runs of reshapes or of transposes.
void remove_identities(ir::Graph& graph);
/// Makes 8-bit the products whose inputs and weights are dequantised.
void recognize_quantized(ir::Graph& graph);
/// Turns global pools into reductions, and adaptive pools of even cells into plain ones.
void simplify_pools(ir::Graph& graph);
/// Computes the nodes that do not depend on the inputs.
void fold_constants(ir::Graph& graph);
/// Keeps one of each set of equal nodes, of equal small constants, and of constants that share their memory.
void merge_duplicates(ir::Graph& graph);
/// Turns gathers of one position into slices, and avoids the reshapes that would take copies or part a product from
/// what follows it.
void simplify_views(ir::Graph& graph);
/// Finds layer, RMS, instance and group norms.
void recognize_norms(ir::Graph& graph);
/// Finds softmax and log-softmax.
void recognize_softmax(ir::Graph& graph);
/// Finds attention, with its scales and masks.
void recognize_attention(ir::Graph& graph);
/// Moves zero padding into the convolution that reads it.
void fold_padding(ir::Graph& graph);
/// Moves the scales and shifts of a product's output channels, such as a batch norm, into its weights and one bias.
void fold_scales(ir::Graph& graph);
/// Removes the channels that filters of zeros leave uniform, and those that no weight reads.
void remove_zero_filters(ir::Graph& graph);
/// Lets elementwise nodes read through an `Expand`, and turns their uniform constants into literals.
void shrink_operands(ir::Graph& graph);
/// Joins connected elementwise nodes into one.
void fuse_elementwise(ir::Graph& graph);
/// Gives each activation its one spelling, and drops arithmetic that changes nothing.
void respell(ir::Graph& graph);
/// Moves elementwise nodes into the epilogues of the products and normalisations that they read.
void fuse_epilogues(ir::Graph& graph);
/// Computes only the rows that a slice keeps.
void trim_rows(ir::Graph& graph);
/// Turns linear layers of one input, such as those for queries, keys and values, into slices of one.
void join_products(ir::Graph& graph);

}  // namespace burnish::passes
