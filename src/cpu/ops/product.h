// What the steps for products of floats and of 8-bit integers share.
#pragma once

#include "cpu/epilogue.h"
#include "cpu/planner.h"

namespace burnish::cpu {

/// A product's node, with the orders that its factors and output need to be laid out as `problem` says.
struct Lowering {
  Product problem;
  Place source, weights;
  AxisOrder source_order, weights_order, output_order;
  int channel_axis;
};

/// Says how a post-op takes the link's operand. Only two kinds are quick: one value for each channel or for each
/// element.
bool describe_operand(const Planner& planner, const Lowering& lowering, std::span<const Link> earlier, Link& link);

/// The weights as `dtype`, in the layout that `primitive` wants.
Place place_weights(Planner& planner, const Lowering& lowering, const Primitive& primitive, DType dtype);

/// Makes `sums` the node's output, after the `rest` of its epilogue if there is any.
void emit_remainder(Planner& planner, const ir::Expr& rest, const Place& sums, const AxisOrder& order);

/// False unless the factors are 8-bit integers and oneDNN is quick with them. Such a product can also be done in f32.
bool emit_integer_product(Planner& planner, const Lowering& lowering, const ir::Expr& epilogue);

}  // namespace burnish::cpu
