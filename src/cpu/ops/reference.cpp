#include "base/message.h"
#include "cpu/ops/lower.h"
#include "ir/ops/custom.h"
#include "ir/ops/select_boxes.h"

namespace burnish::cpu {
namespace {

/// With the inputs that `stays` names left where they lie.
std::vector<Place> place_operands(Planner& planner, const std::function<bool(int)>& stays = {}) {
  const ir::Node& node = planner.node();
  std::vector<Place> places;
  places.reserve(node.inputs.size() + node.outputs.size());
  for (int i = 0; i < node.inputs.size(); ++i)
    places.push_back(stays && stays(i) ? planner.input(i)
                                       : planner.arrange(planner.input(i), row_major(planner.input(i).rank())));
  for (int i = 0; i < node.outputs.size(); ++i)
    places.push_back(planner.new_output(row_major(planner.output_shape(i).size()), i));
  return places;
}

std::vector<Tensor> tensors_at(const std::vector<Place>& places, void* const* addresses) {
  std::vector<Tensor> tensors;
  tensors.reserve(places.size());
  for (size_t i = 0; i < places.size(); ++i) tensors.push_back(places[i].tensor(addresses[i]));
  return tensors;
}

void evaluate(const ir::Node& node, std::span<const Tensor> tensors) {
  naming_errors([&] { return node.label(); },
                [&] { node.op->evaluate(tensors.first(node.inputs.size()), tensors.last(node.outputs.size())); });
}

}  // namespace

void lower_to_reference(Planner& planner) {
  const ir::Node& node = planner.node();
  const std::vector<Place> places = place_operands(planner);
  planner.emit_whole(node.op->as<ir::Custom>() ? "custom" : "reference", places,
                     [node, places](void* const* addresses) { evaluate(node, tensors_at(places, addresses)); });
}

void lower_real_rows(Planner& planner) {
  const ir::Node& node = planner.node();
  if (const auto* op = node.op->as<ir::SelectBoxes>()) {
    const std::vector<Place> places = place_operands(planner);
    return planner.emit("select boxes", places, [op = *op, places](void* const* addresses) {
      const std::vector<Tensor> tensors = tensors_at(places, addresses);
      op.list_kept(std::span(tensors).first(tensors.size() - 1), tensors.back());
    });
  }
  const RealRows rows = planner.real_rows(node.outputs[0]).value();
  std::vector<int> axes = row_axes_of_inputs(planner.graph(), node, rows.axis).value();
  axes.push_back(rows.axis);
  std::vector<Place> places = place_operands(planner, [&](int input) { return axes[input] >= 0; });
  places.push_back(planner.place_of(rows.count));
  planner.emit("real rows", places, [node, places, axes](void* const* at) {
    std::vector<Tensor> tensors;
    tensors.reserve(axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      tensors.push_back(axes[i] < 0 ? places[i].tensor(at[i]) : real_part(places[i], at[i], axes[i], at[axes.size()]));
    if (tensors.back().count() == 0) return;
    for (Tensor& input : std::span(tensors).first(node.inputs.size())) input = input.to(working_type(input.dtype()));
    evaluate(node, tensors);
  });
}

}  // namespace burnish::cpu
