#include "ir/graph.h"

#include <algorithm>
#include <functional>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "ir/ops/checks.h"
#include "ir/ops/elementwise.h"

namespace burnish::ir {
namespace {

std::string type_text(const TensorType& type) {
  return fmt::format("{}{}", to_string(type.dtype), shape_text(type.shape));
}

const Value& value_at(const Graph& graph, ValueId id) {
  if (id < 0 || id >= graph.values.size()) fail("there is no value %{} among {}", id, graph.values.size());
  return graph.values[id];
}

ValueId add_value(Graph& graph, std::string name, TensorType type) {
  const DType storage = type.dtype;
  graph.values.push_back({std::move(name), std::move(type), storage});
  return static_cast<ValueId>(graph.values.size()) - 1;
}

void verify_value(const Value& value) {
  require_valid_shape(value.type.shape);
  size_of(value.type.dtype);
  if (value.storage != value.type.dtype && !(is_float(value.storage) && is_float(value.type.dtype)))
    fail("{} cannot be stored as {}", to_string(value.type.dtype), to_string(value.storage));
  if (!value.constant) return;
  const Tensor& tensor = *value.constant;
  const TensorType found{tensor.dtype(), to_shape(tensor.shape())}, expected{value.storage, value.type.shape};
  if (found != expected) fail("its elements are {}, but should be {}", type_text(found), type_text(expected));
  if (tensor.device().is_cuda() || !tensor.is_contiguous() || (!tensor.data() && tensor.count() > 0))
    fail("its elements must be contiguous and on the host");
}

/// One symbolic size can be written in several ways, so those need only be possibly equal; `specialize` works every
/// shape out again.
bool agrees(const TensorType& recorded, const TensorType& inferred) {
  return recorded.dtype == inferred.dtype &&
         std::equal(recorded.shape.begin(), recorded.shape.end(), inferred.shape.begin(), inferred.shape.end(),
                    [](const Dim& a, const Dim& b) { return !known_different(a, b); });
}

/// Follows which values exist so far.
class Definitions {
 public:
  explicit Definitions(const Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) defined_.push_back(value.constant.has_value());
  }

  void define(ValueId id) {
    value_at(graph_, id);
    if (defined_[id]) fail("value %{} is defined twice", id);
    defined_[id] = true;
  }

  void use(ValueId id) const {
    value_at(graph_, id);
    if (!defined_[id]) fail("value %{} is used before it is defined", id);
  }

 private:
  const Graph& graph_;
  std::vector<bool> defined_;
};

void verify_node(const Graph& graph, const Node& node, Definitions& definitions) {
  const std::vector<TensorType> types = graph.infer(node);
  naming_errors([&] { return node.label(); },
                [&] {
                  for (const ValueId id : node.inputs) definitions.use(id);
                  require_entry_count("the list of outputs", node.outputs.size(), types.size());
                  for (size_t i = 0; i < types.size(); ++i) {
                    definitions.define(node.outputs[i]);
                    if (const TensorType& recorded = graph.type(node.outputs[i]); !agrees(recorded, types[i]))
                      fail("output {} is {}, but is recorded as {}", i, type_text(types[i]), type_text(recorded));
                  }
                });
}

}  // namespace

std::string Node::label() const {
  std::string text(op ? op->name() : "a node");
  if (layers.empty()) return text;
  return text + ' ' + join(layers, ", ", [](const std::string& layer) { return fmt::format("'{}'", layer); });
}

ValueId Graph::add_input(std::string name, TensorType type) {
  naming_errors([&] { return fmt::format("input '{}'", name); }, [&] { require_valid_shape(type.shape); });
  const ValueId id = add_value(*this, name, std::move(type));
  inputs.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(const Tensor& tensor, std::string name) {
  if (tensor.device().is_cuda())
    fail("constant '{}' must be on the host, but is on {}", name, to_string(tensor.device()));
  Tensor elements = tensor.contiguous();  // before `values` grows, since `tensor` may lie in it
  const ValueId id = add_value(*this, std::move(name), {elements.dtype(), to_shape(elements.shape())});
  Value& value = values[id];
  value.constant = std::move(elements);
  if (!value.name.empty()) value.origins = {value.name};
  return id;
}

std::vector<TensorType> Graph::infer(const Node& node) const {
  return naming_errors([&] { return node.label(); },
                       [&] {
                         if (!node.op) fail("it has no operator");
                         std::vector<TensorType> types;
                         types.reserve(node.inputs.size());
                         for (const ValueId id : node.inputs) types.push_back(value_at(*this, id).type);
                         types = node.op->infer(types);
                         for (const TensorType& type : types) require_valid_shape(type.shape);
                         return types;
                       });
}

std::vector<ValueId> Graph::add_node(OpPtr op, std::vector<ValueId> inputs, std::vector<std::string> layers) {
  check_interrupt();
  Node node{std::move(op), std::move(inputs), {}, std::move(layers)};
  for (TensorType& type : infer(node)) node.outputs.push_back(add_value(*this, {}, std::move(type)));
  return nodes.emplace_back(std::move(node)).outputs;
}

ValueId Graph::call(Fn fn, std::vector<ValueId> inputs, std::vector<std::string> layers) {
  const auto label = [&] { return Node{std::make_shared<Elementwise>(), {}, {}, layers}.label(); };
  Expr expr = naming_errors(label, [&] {
    std::vector<Expr> args;
    args.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) args.push_back(Expr::input(i, value_at(*this, inputs[i]).type.dtype));
    return Expr::call(fn, args);
  });
  return add(Elementwise(std::move(expr)), std::move(inputs), std::move(layers));
}

void Graph::verify() const {
  for (size_t id = 0; id < values.size(); ++id)
    naming_errors([&] { return fmt::format("value %{} '{}'", id, values[id].name); },
                  [&] { verify_value(values[id]); });
  Definitions definitions(*this);
  for (const Port& port : inputs)
    naming_errors([&] { return fmt::format("input '{}'", port.name); }, [&] { definitions.define(port.value); });
  for (const Node& node : nodes) verify_node(*this, node, definitions);
  for (const Port& port : outputs)
    naming_errors([&] { return fmt::format("output '{}'", port.name); }, [&] { definitions.use(port.value); });
}

std::string Graph::text() const {
  const auto declared = [&](ValueId id) {
    const Value& value = value_at(*this, id);
    const bool is_narrowed = value.storage != value.type.dtype;
    return fmt::format("%{}: {}{}{}", id, type_text(value.type), is_narrowed ? " as " : "",
                       is_narrowed ? to_string(value.storage) : "");
  };
  const auto used = [&](ValueId id) { return value_at(*this, id).constant ? declared(id) : fmt::format("%{}", id); };
  std::string text;
  for (const Node& node : nodes) {
    text +=
        fmt::format("{} = {}({})", join(node.outputs, ", ", declared), node.op->text(), join(node.inputs, ", ", used));
    if (!node.layers.empty()) text += "  # " + join(node.layers, ", ", std::identity());
    text += '\n';
  }
  return text;
}

Uses::Uses(const Graph& graph)
    : producer(graph.values.size(), -1), consumers(graph.values.size()), is_output(graph.values.size()) {
  for (int index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs)
      if (consumers[id].empty() || consumers[id].back() != index) consumers[id].push_back(index);
    for (const ValueId id : graph.nodes[index].outputs) producer[id] = index;
  }
  for (const Port& port : graph.outputs) is_output[port.value] = true;
}

int Uses::sole_consumer(ValueId value) const {
  return consumers[value].size() == 1 && !is_output[value] ? consumers[value][0] : -1;
}

}  // namespace burnish::ir
