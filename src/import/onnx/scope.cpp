#include "import/onnx/scope.h"

#include <algorithm>

#include "base/allowance.h"
#include "base/message.h"
#include "import/onnx/context.h"
#include "import/onnx/custom.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {

std::string quoted_list(const std::vector<std::string>& names) {
  return join(names, ", ", [](const std::string& name) { return fmt::format("'{}'", name); });
}

Scope::Scope(const Model::Source& source, Builder& builder, const std::vector<std::string>& outputs)
    : source_(source), builder_(builder), graph_(source.model.graph()), opset_(source.opset), outputs_(outputs) {
  choose_nodes();
}

Scope::Scope(Scope& parent, const proto::GraphProto& graph, const proto::FunctionProto* function)
    : source_(parent.source_),
      builder_(parent.builder_),
      graph_(graph),
      parent_(&parent),
      function_(function),
      opset_(function ? function_opset(*function).value_or(parent.opset_) : parent.opset_),
      prefix_(parent.prefix_) {
  int depth = 0;
  for (const Scope* outer = parent_; outer; outer = outer->parent_) {
    if (function && outer->function_ == function) fail("its function calls itself");
    if (++depth > kMaxNesting) fail("functions and subgraphs are nested more than {} deep", kMaxNesting);
  }
  Allowance::spend((graph.node_size() + 1) * Allowance::kNodeBytes);
  for (const auto& output : graph.output()) outputs_.push_back(output.name());
  choose_nodes();
}

void Scope::choose_nodes() {
  nodes_ = needed_nodes(graph_, outputs_, parent_ && !function_);
  needed_.insert(outputs_.begin(), outputs_.end());
  for (const proto::NodeProto* node : nodes_) {
    for (const std::string_view name : tensors_read(*node)) needed_.emplace(name);
  }
}

void Scope::add_initializers() {
  for (const proto::TensorProto& tensor : graph_.initializer()) {
    if (needs(tensor.name()) && !values_.contains(tensor.name())) {
      define(tensor.name(), builder_.constant(source_.read(tensor), prefix_ + tensor.name()));
    }
  }
  for (const auto& sparse : graph_.sparse_initializer()) {
    const std::string& name = sparse.values().name();
    if (needs(name)) fail("tensor '{}' is stored as sparse, which is not supported", name);
  }
}

const std::optional<Value>* Scope::find(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return &found->second;
  return parent_ && !function_ ? parent_->find(name) : nullptr;
}

std::vector<std::string> Scope::convert() {
  const std::vector<std::string> layers = layer_names(nodes_);
  for (size_t i = 0; i < nodes_.size() && !Allowance::is_exceeded(); ++i) convert(*nodes_[i], prefix_ + layers[i]);
  std::vector<std::string> problems;
  problems.reserve(unsupported_.size() + refusals_.size());
  for (const auto& [name, nodes] : unsupported_) {
    problems.push_back(fmt::format("unsupported operator {}, in {}", name, quoted_list(nodes)));
  }
  problems.insert(problems.end(), refusals_.begin(), refusals_.end());
  return problems;
}

void Scope::convert(const proto::NodeProto& node, const std::string& layer) {
  const Converter custom = custom_converter(operator_name(node));
  const Converter* converter = custom ? &custom : find_converter(operator_name(node));
  const proto::FunctionProto* function = converter ? nullptr : find_function(source_, node);
  if (!converter && !function) return unsupported_[operator_name(node)].push_back(node_name(node));

  for (const std::string_view name : tensors_read(node)) {
    // Its producer has been reported, and nothing can be said of this node without its input's type.
    if (!name.empty() && !find(std::string(name))) return;
  }
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : node.input()) inputs.push_back(name.empty() ? std::nullopt : *find(name));
  try {
    builder_.set_layer(layer);
    NodeContext context(*this, node, std::move(inputs));
    if (function) {
      call(*function, node, context, layer);
    } else {
      context.set_output(0, (*converter)(context));
    }
    context.check_all_read();
    publish(node, context);
  } catch (const Error& error) {
    refusals_.push_back(fmt::format("{} node '{}': {}", operator_name(node), node_name(node), error.what()));
  }
}

void Scope::publish(const proto::NodeProto& node, const NodeContext& context) {
  for (int i = 0; i < node.output_size(); ++i) {
    const std::string& name = node.output(i);
    if (name.empty() || !needs(name)) continue;
    const std::optional<Value> value = context.output(i);
    if (!value) fail("its output {} ('{}') is not supported", i, name);
    builder_.suggest_name(*value, prefix_ + name);
    define(name, *value);
  }
}

std::vector<Value> Scope::outputs() const {
  std::vector<Value> values;
  for (const std::string& name : outputs_) {
    const std::optional<Value>* value = find(name);
    if (!value || !*value) fail("nothing makes the output '{}'", name);
    values.push_back(**value);
  }
  return values;
}

std::vector<Value> Scope::convert_nested(std::string_view what) {
  add_initializers();
  const std::vector<std::string> problems = convert();
  if (!problems.empty()) fail("in its {}: {}", what, join(problems, "; ", std::identity()));
  return outputs();
}

std::vector<Value> Scope::inline_graph(const proto::GraphProto& graph, std::string_view attribute,
                                       const std::vector<Value>& inputs) {
  if (graph.input_size() != inputs.size())
    fail("its {} has {} inputs, but must have {}", attribute, graph.input_size(), inputs.size());
  Scope inner(*this, graph, nullptr);
  for (int i = 0; i < graph.input_size(); ++i) inner.define(graph.input(i).name(), inputs[i]);
  const std::string layer = builder_.layer();
  std::vector<Value> results = inner.convert_nested(attribute);
  builder_.set_layer(layer);
  return results;
}

void Scope::call(const proto::FunctionProto& function, const proto::NodeProto& node, NodeContext& context,
                 const std::string& layer) {
  proto::GraphProto body = function_body(function, node);
  // Only the outputs that are needed, so that the others may come from anything.
  std::vector<int> wanted;
  for (int i = 0; i < std::min(node.output_size(), function.output_size()); ++i) {
    if (node.output(i).empty() || !needs(node.output(i))) continue;
    wanted.push_back(i);
    body.add_output()->set_name(function.output(i));
  }
  Scope inner(*this, body, &function);
  inner.prefix_ = layer + "/";
  for (int i = 0; i < function.input_size(); ++i) inner.values_.emplace(function.input(i), context.optional_input(i));
  for (const std::string& name : function.attribute()) context.ignore(name);
  for (const auto& attribute : function.attribute_proto()) context.ignore(attribute.name());
  const std::vector<Value> results = inner.convert_nested("function");
  for (size_t i = 0; i < wanted.size(); ++i) context.set_output(wanted[i], results[i]);
}

}  // namespace burnish::onnx
