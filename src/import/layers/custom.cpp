// Layers of operators that the user registered.
#include "ir/ops/custom.h"

#include "base/message.h"
#include "import/layers/definition.h"

namespace burnish {

std::vector<nn::Value> Network::custom(const std::string& name, const std::vector<Value>& inputs) {
  return custom(name, inputs, {});
}

std::vector<nn::Value> Network::custom(const std::string& name, const std::vector<Value>& inputs,
                                       const Attributes& attributes) {
  const auto count = std::make_shared<size_t>();
  const auto add = [=](const nn::Scope& scope, const std::vector<ir::ValueId>& operands) {
    std::vector<ir::TensorType> types;
    types.reserve(operands.size());
    for (const ir::ValueId id : operands) types.push_back(scope.graph.type(id));
    auto outputs = scope.graph.add_node(std::make_shared<ir::Custom>(name, attributes, types), operands, scope.layers);
    if (*count == 0) *count = outputs.size();
    if (outputs.size() != *count) fail("it had {} outputs when it was added, but now has {}", *count, outputs.size());
    return outputs;
  };
  std::vector<Value> results{
      edit().add_unnamed(name, inputs, [=](const nn::Scope& scope) { return add(scope, scope.inputs)[0]; })};

  // A layer gives one value, so each further output is a layer that finds the node by its first. While a layer is being
  // added, that is only a stand-in, and the node is made again.
  std::vector<Value> operands = inputs;
  operands.push_back(results[0]);
  for (size_t i = 1; i < *count; ++i) {
    results.push_back(edit().add_unnamed(name, operands, [=](const nn::Scope& scope) {
      for (auto node = scope.graph.nodes.rbegin(); node != scope.graph.nodes.rend(); ++node)
        if (node->outputs[0] == scope.inputs.back()) return node->outputs[i];
      return add(scope, {scope.inputs.begin(), scope.inputs.end() - 1})[i];
    }));
  }
  return results;
}

}  // namespace burnish
