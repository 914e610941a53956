#include <algorithm>

#include "cpu/ops/lower.h"
#include "cpu/silu.h"

namespace burnish::cpu {
namespace {

/// The output takes the layout of the first input that is as large, so that both are walked in order. If that input is
/// needed no more it takes its memory too, which is likely to be in cache.
Place place_output(Planner& planner) {
  const Sizes shape = planner.output_shape();
  for (int i = 0; i < planner.node().inputs.size(); ++i) {
    Place input = planner.input(i);
    if (input.shape() != shape || planner.is_constant(input) || std::ranges::count(input.at.strides, 0) > 0) continue;
    const AxisOrder order = order_of(input.at);
    if (input.dtype != planner.output_storage() || !is_dense(input.at, order) || !planner.may_overwrite(i))
      return planner.new_stored_output(order);
    planner.set_output(input);
    return input;
  }
  return planner.new_stored_output(row_major(shape.size()));
}

/// Whether `expr` is only the SiLU of floats that lie as its results will, with no gaps.
bool is_plain_silu(const ir::Expr& expr, const Place& input, const Place& output) {
  const std::vector<ir::Term>& terms = expr.terms();
  return terms.size() == 2 && terms[0].fn == ir::Fn::input && terms[0].integer == 0 && terms[1].fn == ir::Fn::silu &&
         input.dtype == DType::f32 && output.dtype == DType::f32 && input.shape() == output.shape() &&
         is_dense(input.at, order_of(output.at)) && is_dense(output.at, order_of(output.at));
}

}  // namespace

void emit_expression(Planner& planner, const ir::Expr& expr, std::vector<Place> inputs, const Place& output) {
  if (!inputs.empty() && is_plain_silu(expr, inputs[0], output)) {
    return planner.emit("silu", {inputs[0], output}, [count = output.count()](void* const* at) {
      silu(static_cast<const float*>(at[0]), static_cast<float*>(at[1]), count);
    });
  }
  std::vector<Place> places = std::move(inputs);
  for (Place& input : places)
    if (planner.is_constant(input) && input.dtype != working_type(input.dtype))
      input = planner.arrange(input, order_of(input.at));
  places.push_back(output);
  planner.emit("elementwise", places, [expr, places](void* const* addresses) {
    std::vector<Tensor> tensors;
    tensors.reserve(places.size());
    for (size_t i = 0; i < places.size(); ++i) tensors.push_back(places[i].tensor(addresses[i]));
    expr.evaluate(std::span(tensors).first(tensors.size() - 1), tensors.back());
  });
}

void lower(Planner& planner, const ir::Elementwise& op) {
  std::vector<Place> inputs;
  inputs.reserve(planner.node().inputs.size());
  for (int i = 0; i < planner.node().inputs.size(); ++i) inputs.push_back(planner.input(i));
  emit_expression(planner, op.expr, std::move(inputs), place_output(planner));
}

}  // namespace burnish::cpu
