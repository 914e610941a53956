// Gives a model its inputs and weights, and gathers everything that stands in the way of its nodes into one error.
#include <algorithm>

#include "base/allowance.h"
#include "base/message.h"
#include "import/onnx/context.h"
#include "import/onnx/scope.h"
#include "import/onnx/weight_roles.h"

namespace burnish::onnx {
namespace {

class Lowering {
 public:
  Lowering(const Model::Source& source, const ImportOptions& options)
      : source_(source), graph_(source.model.graph()), options_(options) {
    if (keys_)
      for (const auto& [key, name] : *keys_) key_of_[name] = key;
  }

  ir::Graph run() {
    add_weights();
    add_inputs();
    report(scope_.convert());
    const std::vector<Value> values = scope_.outputs();
    for (size_t i = 0; i < values.size(); ++i) builder_.add_output(outputs_[i], values[i]);
    if (options_.provenance != nullptr) *options_.provenance = provenance();
    return std::move(builder_).finish();
  }

 private:
  std::vector<std::string> output_names() const {
    std::vector<std::string> names = options_.outputs;
    if (names.empty()) {
      for (const auto& output : graph_.output()) names.push_back(output.name());
    }
    if (names.empty()) fail("the model has no outputs; name the tensors that are wanted");
    if (std::ranges::count(names, "") > 0) fail("an output has no name");
    return names;
  }

  ir::TensorType declared_type(const std::string& name) const {
    if (const proto::TensorProto* tensor = source_.stored(name)) {
      return {to_dtype(tensor->data_type()), ir::Shape(tensor->dims().begin(), tensor->dims().end())};
    }
    const auto input = std::ranges::find(graph_.input(), name, &proto::ValueInfoProto::name);
    if (input == graph_.input().end()) fail("a weight is given for '{}', but the model has none of that name", name);
    return describe_input(*input).type;
  }

  void add_weights() {
    for (const auto& [name, tensor] : options_.weights) {
      const ir::TensorType declared = declared_type(name);
      if (declared != ir::TensorType{tensor.dtype(), ir::to_shape(tensor.shape())}) {
        fail("the weight given for '{}' is {} {}, but the model declares {} {}", name, to_string(tensor.dtype()),
             ir::shape_text(ir::to_shape(tensor.shape())), to_string(declared.dtype), ir::shape_text(declared.shape));
      }
      if (scope_.needs(name)) define_weight(name, tensor.contiguous());
    }
    for (const proto::TensorProto& tensor : graph_.initializer()) add_stored_weight(tensor.name());
    // Weights that are equal now, and so are stored once, need not stay so when they are refitted.
    for (const proto::NodeProto& node : graph_.node())
      if (node.output_size() == 1 && source_.aliases.contains(node.output(0))) add_stored_weight(node.output(0));
    scope_.add_initializers();
  }

  void add_stored_weight(const std::string& name) {
    if (!scope_.needs(name) || options_.weights.contains(name)) return;
    const auto is_weight = [&] {
      const ir::TensorType type = declared_type(name);
      return roles_.is_weight(name, type.dtype, element_count(ir::to_sizes(type.shape)));
    };
    if (keys_ ? !key_of_.contains(name) : !naming_errors([&] { return fmt::format("tensor '{}'", name); }, is_weight))
      return;
    const proto::TensorProto* stored = source_.stored(name);
    if (!read_.contains(stored)) read_.emplace(stored, source_.read(*stored));
    define_weight(name, read_.at(stored));
  }

  void define_weight(const std::string& name, const Tensor& tensor) {
    const auto key = key_of_.find(name);
    scope_.define(name, builder_.constant(tensor, key == key_of_.end() ? name : key->second));
  }

  importer::Provenance provenance() const {
    importer::Provenance result = builder_.provenance();
    result.is_exact = keys_.has_value();
    if (keys_) {
      result.known.clear();
      for (const auto& [key, name] : *keys_) result.known.insert(key);
      result.trained = result.known;
      return result;
    }
    for (const ir::Value& value : result.folds.values)
      if (value.constant && !roles_.is_weight(value.name, value.type.dtype, value.constant->count()))
        result.trained.erase(value.name);
    for (const auto* stored : {&source_.initializers, &source_.aliases})
      for (const auto& [name, tensor] : *stored) result.known.insert(name);
    for (const auto& [name, tensor] : options_.weights) result.known.insert(name);
    return result;
  }

  ir::TensorType chosen_type(const Input& input) const {
    const auto chosen = options_.shapes.find(input.name);
    if (chosen == options_.shapes.end()) {
      if (!input.has_shape) fail("the model does not say what shape input '{}' has; give it one", input.name);
      return input.type;
    }
    if (input.has_shape && chosen->second.size() != input.type.shape.size()) {
      fail("the shape given for input '{}' is {}, but the model declares {} axes: {}", input.name,
           ir::shape_text(chosen->second), input.type.rank(), ir::shape_text(input.type.shape));
    }
    return {input.type.dtype, chosen->second};
  }

  void add_inputs() {
    std::map<std::string, ir::Shape> unclaimed = options_.shapes;
    std::vector<std::string> names;
    for (const proto::ValueInfoProto& input : graph_.input()) {
      const std::string& name = input.name();
      if (source_.initializers.contains(name) || options_.weights.contains(name)) continue;
      unclaimed.erase(name);
      names.push_back(name);
      if (options_.outputs.empty() || scope_.needs(name)) {
        scope_.define(name, builder_.input(name, chosen_type(describe_input(input))));
      }
    }
    if (!unclaimed.empty()) {
      fail("a shape is given for '{}', but the model's inputs are: {}", unclaimed.begin()->first, quoted_list(names));
    }
  }

  void report(const std::vector<std::string>& problems) const {
    if (problems.empty()) return;

    std::string message = "cannot import the model:";
    for (const std::string& problem : problems) message += (problems.size() > 1 ? "\n  " : " ") + problem;
    if (scope_.lacks_operators())
      message +=
          "\nTo import only the part before these nodes, choose its tensors as outputs. To supply an operator, "
          "register it as a custom one.";
    throw Error(message);
  }

  const Model::Source& source_;
  const proto::GraphProto& graph_;
  const ImportOptions& options_;
  const Roles roles_{graph_};
  const std::optional<std::map<std::string, std::string>> keys_ = state_dict_keys(source_.model);
  std::map<std::string, std::string> key_of_;
  std::map<const proto::TensorProto*, Tensor> read_;
  Builder builder_;
  const std::vector<std::string> outputs_ = output_names();
  Scope scope_{source_, builder_, outputs_};
};

}  // namespace

ir::Graph lower(const Model::Source& source, const ImportOptions& options) {
  size_t stored_bytes = source.file_bytes + source.external_bytes();
  for (const auto& [name, tensor] : options.weights) stored_bytes += tensor.bytes();
  const Allowance allowance(stored_bytes);
  ir::Graph graph = Lowering(source, options).run();
  if (options.provenance != nullptr) options.provenance->stored_bytes = stored_bytes;
  return graph;
}

}  // namespace burnish::onnx
