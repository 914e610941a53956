// What a converter sees of its node.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "import/lower/axes.h"
#include "import/lower/builder.h"
#include "import/onnx/import.h"

namespace burnish::onnx {

using namespace burnish::lower;

class Scope;

namespace proto {
class AttributeProto;
class NodeProto;
}  // namespace proto

/// The type for one of ONNX's codes. Throws if Burnish lacks it.
DType to_dtype(int64_t code);

/// Remembers which inputs and attributes were asked for, so that one a converter does not know is refused.
class NodeContext {
 public:
  NodeContext(Scope& scope, const proto::NodeProto& node, std::vector<std::optional<Value>> inputs);

  Builder& builder() const { return builder_; }
  int64_t opset() const;
  /// For an operator that meant something else before `version`.
  void require_opset(int64_t version) const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  Value input(int index);
  std::optional<Value> optional_input(int index);
  /// All of them, of which there is at least one.
  std::vector<Value> inputs();
  /// The tensors of an input that is a sequence.
  std::vector<Value> sequence(int index);
  /// The elements of an input that may depend on the sizes of the model's inputs, but not on their data.
  ir::Shape dims(int index);
  /// Whether the node has this input, and it holds integers that are only known when the engine runs.
  bool is_computed(int index);
  /// `dims`, for sizes that may depend on data too, and then cannot be negative.
  ir::Shape sizes(int index);
  /// The elements of an input that must not depend on the model's inputs at all.
  Sizes integers(int index);
  /// The same, for an input of any type.
  std::vector<double> numbers(int index);
  /// The same, for an input of one element.
  double number(int index);
  /// As `dims` and `integers`, for an input of one element.
  ir::Dim dim(int index);
  int64_t fixed_dim(int index);
  /// A list that is the attribute `name` before opset `since`, and input `index` from then on.
  std::optional<ir::Shape> moved_dims(std::string_view name, int64_t since, int index);
  std::optional<Sizes> moved_integers(std::string_view name, int64_t since, int index);

  /// T is int64_t, double, std::string, Sizes, std::vector<double>, std::vector<std::string> or Tensor.
  template <class T>
  std::optional<T> attribute(std::string_view name);
  template <class T>
  T required(std::string_view name) {
    if (std::optional<T> value = attribute<T>(name)) return *std::move(value);
    refuse_missing(name);
  }
  int64_t integer(std::string_view name, int64_t fallback) { return attribute<int64_t>(name).value_or(fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(std::string_view name, float fallback) { return attribute<double>(name).value_or(fallback); }
  /// Which of `choices` a string attribute is. The first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// Refuses an integer attribute unless it is absent or `supported`.
  void require(std::string_view name, int64_t supported);
  bool has_attribute(std::string_view name) { return find(name) != nullptr; }
  /// Accepts an attribute that has no bearing on what is computed here.
  void ignore(std::string_view name) { find(name); }

  /// Adds the nodes of the subgraph in an attribute, and gives its outputs.
  std::vector<Value> inline_graph(std::string_view name, const std::vector<Value>& inputs = {});

  int output_count() const;
  /// An optional output may be left unset, and is then refused if the model uses it.
  void set_output(int index, Value value);
  std::optional<Value> output(int index) const;

  /// Throws if the node has an input or attribute that was never asked for.
  void check_all_read() const;

 private:
  const proto::AttributeProto* find(std::string_view name);
  [[noreturn]] static void refuse_missing(std::string_view name);
  [[noreturn]] void refuse_unknown_value(int index, std::string_view cause) const;

  Scope& scope_;
  const proto::NodeProto& node_;
  Builder& builder_;
  std::vector<std::optional<Value>> inputs_, outputs_;
  std::set<int> inputs_read_, attributes_read_;
};

}  // namespace burnish::onnx
