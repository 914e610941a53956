#include "base/message.h"
#include "cpu/ops/lower.h"
#include "ir/ops/custom.h"

namespace burnish::cpu {

void lower_to_reference(Planner& planner) {
  const ir::Node& node = planner.node();
  std::vector<Place> places;
  places.reserve(node.inputs.size() + node.outputs.size());
  for (int i = 0; i < node.inputs.size(); ++i)
    places.push_back(planner.arrange(planner.input(i), row_major(planner.input(i).rank())));
  for (int i = 0; i < node.outputs.size(); ++i)
    places.push_back(planner.new_output(row_major(planner.output_shape(i).size()), i));

  planner.emit_whole(
      node.op->as<ir::Custom>() ? "custom" : "reference", places, [node, places](void* const* addresses) {
        std::vector<Tensor> tensors;
        tensors.reserve(places.size());
        for (size_t i = 0; i < places.size(); ++i) tensors.push_back(places[i].tensor(addresses[i]));
        try {
          node.op->evaluate(std::span(tensors).first(node.inputs.size()), std::span(tensors).last(node.outputs.size()));
        } catch (const Error& error) {
          fail("{}: {}", node.label(), error.what());
        }
      });
}

}  // namespace burnish::cpu
