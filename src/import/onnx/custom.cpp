#include "import/onnx/custom.h"

#include "ir/ops/custom.h"

namespace burnish::onnx {
namespace {

Value convert(NodeContext& node, const Operator& definition) {
  Attributes attributes = definition.attributes;
  for (auto& entry : attributes.values)
    std::visit([&]<class T>(T& value) { value = node.attribute<T>(entry.first).value_or(value); }, entry.second);

  std::vector<Value> inputs;
  std::vector<ir::TensorType> types;
  // An input after one that is left out stays unread, and so is refused.
  while (const std::optional<Value> input = node.optional_input(static_cast<int>(inputs.size()))) {
    inputs.push_back(*input);
    types.push_back({input->dtype(), input->shape()});
  }
  node.check_all_read();
  const std::vector<Value> outputs =
      node.builder().add_opaque(std::make_shared<ir::Custom>(definition.name, attributes, types), inputs);
  for (int i = 0; i < outputs.size(); ++i) node.set_output(i, outputs[i]);
  return outputs[0];
}

}  // namespace

Converter custom_converter(const std::string& name) {
  const std::shared_ptr<const Operator> definition = ir::find_operator(name);
  if (!definition) return {};
  return [definition](NodeContext& node) { return convert(node, *definition); };
}

}  // namespace burnish::onnx
