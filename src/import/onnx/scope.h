// The tensors of one graph by name, and the conversion of its nodes. A subgraph or a function's body has its own.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "import/onnx/context.h"
#include "import/onnx/source.h"

namespace burnish::onnx {

class NodeContext;

class Scope {
 public:
  /// For the model's own graph, of which `outputs` are wanted.
  Scope(const Model::Source& source, Builder& builder, const std::vector<std::string>& outputs);

  const Model::Source& source() const { return source_; }
  Builder& builder() const { return builder_; }
  int64_t opset() const { return opset_; }

  bool needs(const std::string& name) const { return needed_.contains(name); }
  void define(const std::string& name, Value value) { values_.emplace(name, value); }
  /// Defines the initializers that are needed and have no value yet.
  void add_initializers();

  /// Converts the nodes that the outputs need, and gives all that stood in the way, one line for each.
  std::vector<std::string> convert();
  bool lacks_operators() const { return !unsupported_.empty(); }
  /// After a conversion with no problems.
  std::vector<Value> outputs() const;

  /// Converts a subgraph of the node in hand, which may read this graph's tensors.
  std::vector<Value> inline_graph(const proto::GraphProto& graph, std::string_view attribute,
                                  const std::vector<Value>& inputs);

 private:
  /// A subgraph sees the tensors of its `parent`, and the body of a `function` does not.
  Scope(Scope& parent, const proto::GraphProto& graph, const proto::FunctionProto* function);

  void choose_nodes();
  /// Null if the tensor's producer failed, and empty if it is an optional input of a function that was left out.
  const std::optional<Value>* find(const std::string& name) const;
  void convert(const proto::NodeProto& node, const std::string& layer);
  std::vector<Value> convert_nested(std::string_view what);
  void call(const proto::FunctionProto& function, const proto::NodeProto& node, NodeContext& context,
            const std::string& layer);
  void publish(const proto::NodeProto& node, const NodeContext& context);

  const Model::Source& source_;
  Builder& builder_;
  const proto::GraphProto& graph_;
  Scope* parent_ = nullptr;
  const proto::FunctionProto* function_ = nullptr;
  int64_t opset_;
  /// What tells the names in one call of a function from those in another.
  std::string prefix_;

  std::vector<std::string> outputs_;
  std::vector<const proto::NodeProto*> nodes_;
  std::unordered_set<std::string> needed_;
  std::unordered_map<std::string, std::optional<Value>> values_;
  /// The nodes of each operator that has no converter.
  std::map<std::string, std::vector<std::string>> unsupported_;
  std::vector<std::string> refusals_;
};

/// 'a', 'b', 'c'
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace burnish::onnx
