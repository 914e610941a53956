// A parsed model file, and the tensors stored in it or beside it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "burnish/proto/onnx.pb.h"
#include "import/onnx/import.h"

namespace burnish::onnx {

/// How deep functions and subgraphs may lie in one another.
constexpr int kMaxNesting = 100;

struct Model::Source {
  proto::ModelProto model;
  size_t file_bytes = 0;
  /// The version of ONNX's own operators.
  int64_t opset = 0;
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const proto::FunctionProto*> functions;
  /// External data is named relative to the first, and may lie in any. Empty if the model has no folder.
  std::vector<std::filesystem::path> folders;
  std::unordered_map<std::string, const proto::TensorProto*> initializers;
  /// The initializers' bytes, moved out of `model` so that a constant keeps only its own alive.
  std::unordered_map<const proto::TensorProto*, std::shared_ptr<std::string>> raw_data;
  /// The names that Identity nodes give to initializers, which is how PyTorch stores equal weights once.
  std::unordered_map<std::string, const proto::TensorProto*> aliases;

  /// The initializer with that name or alias, or null.
  const proto::TensorProto* stored(const std::string& name) const;
  /// The elements of a tensor of `model`. Throws if they do not fit its type and shape.
  Tensor read(const proto::TensorProto& tensor) const;
  /// The size of the files that hold the model's external data, of those that can be found.
  size_t external_bytes() const;
};

/// "Conv", or "domain.Name" outside ONNX's own domain.
std::string operator_name(const proto::NodeProto& node);
/// The node's name, or else its first output's.
std::string node_name(const proto::NodeProto& node);

/// The nodes that `outputs` need, each after those it reads and otherwise in the file's order. Throws on a cycle, and
/// on a tensor that is made twice or, unless the graph `sees_outer` tensors, not at all.
std::vector<const proto::NodeProto*> needed_nodes(const proto::GraphProto& graph,
                                                  const std::vector<std::string>& outputs, bool sees_outer);
/// A node's inputs, and what its subgraphs take from outside themselves.
std::vector<std::string_view> tensors_read(const proto::NodeProto& node);

/// The model's own function that `node` calls, or null.
const proto::FunctionProto* find_function(const Model::Source& source, const proto::NodeProto& node);
/// The version of ONNX's own operators that it names.
std::optional<int64_t> function_opset(const proto::FunctionProto& function);
/// Throws if the model's functions nest too deep or spell too many nodes. It does not expand them.
void require_bounded_expansion(const Model::Source& source);
/// The function's inputs and nodes, with the attributes that `call` gives them.
proto::GraphProto function_body(const proto::FunctionProto& function, const proto::NodeProto& call);

/// A name for each of `nodes` that its author would know: the path of its PyTorch module, where the exporter left one.
std::vector<std::string> layer_names(const std::vector<const proto::NodeProto*>& nodes);

ir::Graph lower(const Model::Source& source, const ImportOptions& options);

/// Throws unless it is a tensor of a supported type.
Input describe_input(const proto::ValueInfoProto& input);

}  // namespace burnish::onnx
