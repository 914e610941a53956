#include "import/onnx/context.h"

#include <algorithm>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/onnx/scope.h"

namespace burnish::onnx {
namespace {

using proto::AttributeProto;

const AttributeProto& typed(const AttributeProto* attribute, AttributeProto::AttributeType type) {
  if (attribute->type() != type) {
    fail("its attribute '{}' has type {}, but must be {}", attribute->name(),
         AttributeProto::AttributeType_Name(attribute->type()), AttributeProto::AttributeType_Name(type));
  }
  return *attribute;
}

}  // namespace

NodeContext::NodeContext(Scope& scope, const proto::NodeProto& node, std::vector<std::optional<Value>> inputs)
    : scope_(scope), node_(node), builder_(scope.builder()), inputs_(std::move(inputs)), outputs_(node.output_size()) {
  if (operator_name(node) == node.op_type() && opset() < 1) fail("the model names no version of ONNX's operators");
}

int64_t NodeContext::opset() const { return scope_.opset(); }

void NodeContext::require_opset(int64_t version) const {
  if (opset() < version) fail("it is supported from opset {}, but the model uses opset {}", version, opset());
}

std::optional<Value> NodeContext::optional_input(int index) {
  inputs_read_.insert(index);
  if (index >= inputs_.size() || !inputs_[index]) return std::nullopt;
  if (builder_.parts(*inputs_[index]))
    fail("its input {} ('{}') is a sequence, which only SequenceAt can read", index, node_.input(index));
  return inputs_[index];
}

std::vector<Value> NodeContext::sequence(int index) {
  inputs_read_.insert(index);
  const std::vector<Value>* parts =
      index < inputs_.size() && inputs_[index] ? builder_.parts(*inputs_[index]) : nullptr;
  if (!parts) fail("its input {} must be a sequence from SplitToSequence", index);
  return *parts;
}

Value NodeContext::input(int index) {
  if (const std::optional<Value> value = optional_input(index)) return *value;
  fail("its input {} is missing", index);
}

std::vector<Value> NodeContext::inputs() {
  std::vector<Value> values = {input(0)};
  for (int i = 1; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

void NodeContext::refuse_unknown_value(int index, std::string_view cause) const {
  fail("its input {} ('{}') must be known when the engine is built, but {}", index, node_.input(index), cause);
}

ir::Shape NodeContext::dims(int index) {
  const Value value = input(index);
  if (is_float(value.dtype())) {
    fail("its input {} ('{}') is {}, but must hold integers", index, node_.input(index), to_string(value.dtype()));
  }
  if (std::optional<ir::Shape> dims = builder_.dims(value)) return *std::move(dims);
  refuse_unknown_value(index, "is computed when it runs");
}

bool NodeContext::is_computed(int index) {
  const std::optional<Value> value = optional_input(index);
  return value && !is_float(value->dtype()) && !builder_.dims(*value);
}

ir::Shape NodeContext::sizes(int index) { return is_computed(index) ? read_sizes(input(index)) : dims(index); }

Sizes NodeContext::integers(int index) {
  const ir::Shape values = dims(index);
  if (!ir::is_constant(values)) {
    refuse_unknown_value(index, fmt::format("is {}; give the inputs fixed shapes", ir::shape_text(values)));
  }
  return ir::to_sizes(values);
}

std::vector<double> NodeContext::numbers(int index) {
  const std::optional<Tensor> tensor = builder_.fold(input(index));
  if (!tensor) refuse_unknown_value(index, "is computed when it runs");
  const Tensor wide = tensor->to(DType::f64);
  return {wide.data<double>(), wide.data<double>() + wide.count()};
}

double NodeContext::number(int index) {
  scalar(input(index));
  return numbers(index).front();
}

ir::Dim NodeContext::dim(int index) {
  scalar(input(index));
  return dims(index).front();
}

int64_t NodeContext::fixed_dim(int index) {
  scalar(input(index));
  return integers(index).front();
}

std::optional<ir::Shape> NodeContext::moved_dims(std::string_view name, int64_t since, int index) {
  if (opset() >= since) return optional_input(index) ? std::optional(dims(index)) : std::nullopt;
  const std::optional<Sizes> values = attribute<Sizes>(name);
  return values ? std::optional(ir::to_shape(*values)) : std::nullopt;
}

std::optional<Sizes> NodeContext::moved_integers(std::string_view name, int64_t since, int index) {
  if (opset() < since) return attribute<Sizes>(name);
  return optional_input(index) ? std::optional(integers(index)) : std::nullopt;
}

const AttributeProto* NodeContext::find(std::string_view name) {
  for (int i = 0; i < node_.attribute_size(); ++i) {
    if (node_.attribute(i).name() == name) {
      attributes_read_.insert(i);
      return &node_.attribute(i);
    }
  }
  return nullptr;
}

template <class T>
std::optional<T> NodeContext::attribute(std::string_view name) {
  const AttributeProto* found = find(name);
  if (!found) return {};
  const auto to_vector = [](const auto& list) { return std::optional<T>(std::in_place, list.begin(), list.end()); };
  if constexpr (std::is_same_v<T, int64_t>) {
    return typed(found, AttributeProto::INT).i();
  } else if constexpr (std::is_same_v<T, double>) {
    return typed(found, AttributeProto::FLOAT).f();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return typed(found, AttributeProto::STRING).s();
  } else if constexpr (std::is_same_v<T, Sizes>) {
    return to_vector(typed(found, AttributeProto::INTS).ints());
  } else if constexpr (std::is_same_v<T, std::vector<double>>) {
    return to_vector(typed(found, AttributeProto::FLOATS).floats());
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return to_vector(typed(found, AttributeProto::STRINGS).strings());
  } else {
    return scope_.source().read(typed(found, AttributeProto::TENSOR).t());
  }
}

template std::optional<int64_t> NodeContext::attribute(std::string_view);
template std::optional<double> NodeContext::attribute(std::string_view);
template std::optional<std::string> NodeContext::attribute(std::string_view);
template std::optional<Sizes> NodeContext::attribute(std::string_view);
template std::optional<std::vector<double>> NodeContext::attribute(std::string_view);
template std::optional<std::vector<std::string>> NodeContext::attribute(std::string_view);
template std::optional<Tensor> NodeContext::attribute(std::string_view);

void NodeContext::refuse_missing(std::string_view name) { fail("its attribute '{}' is missing", name); }

int NodeContext::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::optional<std::string> value = attribute<std::string>(name);
  if (!value) return 0;
  if (const auto* found = std::ranges::find(choices, *value); found != choices.end()) return found - choices.begin();
  std::string list;
  for (const std::string_view choice : choices) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", choice);
  fail("its attribute '{}' is '{}', but must be one of {}", name, *value, list);
}

void NodeContext::require(std::string_view name, int64_t supported) {
  const int64_t value = integer(name, supported);
  if (value != supported) fail("its attribute '{}' is {}, but only {} is supported", name, value, supported);
}

std::vector<Value> NodeContext::inline_graph(std::string_view name, const std::vector<Value>& inputs) {
  const AttributeProto* found = find(name);
  if (!found) refuse_missing(name);
  return scope_.inline_graph(typed(found, AttributeProto::GRAPH).g(), name, inputs);
}

int NodeContext::output_count() const { return node_.output_size(); }

void NodeContext::set_output(int index, Value value) {
  if (index < outputs_.size()) outputs_[index] = value;
}

std::optional<Value> NodeContext::output(int index) const { return outputs_[index]; }

void NodeContext::check_all_read() const {
  for (int i = 0; i < node_.attribute_size(); ++i) {
    if (!attributes_read_.contains(i)) fail("its attribute '{}' is not supported", node_.attribute(i).name());
  }
  for (int i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !inputs_read_.contains(i)) fail("its input {} ('{}') is not supported", i, node_.input(i));
  }
}

}  // namespace burnish::onnx
