// The functions that a model defines for itself.
#include <algorithm>

#include "base/allowance.h"
#include "base/message.h"
#include "import/onnx/source.h"

namespace burnish::onnx {
namespace {

/// Functions that call each other twice over let a small file spell any number of nodes.
constexpr int64_t kMaxInlinedNodes = 1'000'000;

/// Counts the nodes that calls add, going through each function once.
class Expansion {
 public:
  explicit Expansion(const Model::Source& source) : source_(source) {}

  int64_t of(const google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes, int depth) {
    if (depth > kMaxNesting) fail("the model's functions and subgraphs are nested more than {} deep", kMaxNesting);
    int64_t count = 0;
    for (const proto::NodeProto& node : nodes) {
      for (const proto::AttributeProto& attribute : node.attribute())
        if (attribute.has_g()) count += attribute.g().node_size() + of(attribute.g().node(), depth + 1);
      if (const proto::FunctionProto* function = find_function(source_, node)) count += of(*function, depth + 1);
      if (count > kMaxInlinedNodes)
        fail("the model's functions and subgraphs expand to more than {} nodes", kMaxInlinedNodes);
    }
    return count;
  }

 private:
  /// A function that calls itself counts once here, and is refused where it is called.
  int64_t of(const proto::FunctionProto& function, int depth) {
    const auto [entry, is_new] = counts_.try_emplace(&function);
    if (is_new) entry->second = function.node_size() + of(function.node(), depth);
    return entry->second;
  }

  const Model::Source& source_;
  std::map<const proto::FunctionProto*, int64_t> counts_;
};

/// A message takes many times its encoded size in memory.
void spend_on_copy(const google::protobuf::MessageLite& message) {
  constexpr double kGrowth = 16;
  Allowance::spend(kGrowth * static_cast<double>(message.ByteSizeLong()));
}

const proto::AttributeProto* find_argument(const proto::FunctionProto& function, const proto::NodeProto& call,
                                           const std::string& name) {
  for (const auto* attributes : {&call.attribute(), &function.attribute_proto()}) {
    const auto found = std::ranges::find(*attributes, name, &proto::AttributeProto::name);
    if (found != attributes->end()) return &*found;
  }
  return nullptr;
}

/// An attribute that refers to one which neither the call nor the function gives is left out.
void bind_attributes(proto::GraphProto& graph, const proto::FunctionProto& function, const proto::NodeProto& call) {
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (int i = node.attribute_size() - 1; i >= 0; --i) {
      proto::AttributeProto& attribute = *node.mutable_attribute(i);
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) bind_attributes(*attribute.mutable_g(), function, call);
      } else if (const proto::AttributeProto* argument = find_argument(function, call, attribute.ref_attr_name())) {
        const std::string name = attribute.name();
        spend_on_copy(*argument);
        attribute = *argument;
        attribute.set_name(name);
      } else {
        node.mutable_attribute()->DeleteSubrange(i, 1);
      }
    }
  }
}

}  // namespace

const proto::FunctionProto* find_function(const Model::Source& source, const proto::NodeProto& node) {
  const auto found = source.functions.find({node.domain(), node.op_type(), node.overload()});
  return found == source.functions.end() ? nullptr : found->second;
}

void require_bounded_expansion(const Model::Source& source) { Expansion(source).of(source.model.graph().node(), 0); }

proto::GraphProto function_body(const proto::FunctionProto& function, const proto::NodeProto& call) {
  spend_on_copy(function);
  proto::GraphProto body;
  for (const std::string& name : function.input()) body.add_input()->set_name(name);
  *body.mutable_node() = function.node();
  bind_attributes(body, function, call);
  return body;
}

}  // namespace burnish::onnx
