// The graph under construction.
//
// Arithmetic on sizes becomes ordinary nodes, fed by DimValues. When a converter needs such a value, or a constant that
// nodes compute, the builder works it out; nodes that nothing else reads are dropped at the end. So no converter has a
// second version for shapes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "import/lower/emitter.h"
#include "import/lower/symbolic.h"
#include "import/provenance.h"
#include "ir/data_sizes.h"
#include "ir/graph.h"

namespace burnish::lower {

class Builder;

/// A tensor of the graph under construction.
class Value {
 public:
  Value(Builder& builder, ir::ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ir::ValueId id() const { return id_; }
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  // Copies, since adding a node moves the graph's values.
  ir::Shape shape() const { return type().shape; }
  ir::Dim dim(int64_t axis) const { return type().shape[axis]; }

 private:
  const ir::TensorType& type() const;

  Builder* builder_;
  ir::ValueId id_;
};

class Builder {
 public:
  Value input(std::string name, ir::TensorType type);
  /// One with a `name` is a weight of the model.
  Value constant(const Tensor& tensor, const std::string& name = {});
  /// An i64 tensor of `shape` that holds `values`.
  Value sizes(const ir::Shape& values, const Sizes& shape);
  Value add(std::shared_ptr<ir::Op> op, const std::vector<Value>& inputs);
  /// Adds a node with any number of outputs, which are never worked out while importing.
  std::vector<Value> add_opaque(ir::OpPtr op, const std::vector<Value>& inputs);
  /// Adds one of the compositions in import/lower/.
  Value compose(const std::function<ir::ValueId(const Emitter&)>& composition);

  /// The layer that the nodes added from now on belong to.
  void set_layer(std::string layer) { layer_ = std::move(layer); }
  const std::string& layer() const { return layer_; }
  /// Names a value that has no name yet.
  void suggest_name(Value value, const std::string& name);
  void add_output(std::string name, Value value);

  /// Makes `value` a constant and gives its elements, if it does not depend on the model's inputs.
  std::optional<Tensor> fold(Value value);
  /// `fold` for a caller that does not look at the elements, so that they may still be refitted.
  bool precompute(Value value);
  /// The elements of an integer `value`, if they follow from the sizes of the model's inputs.
  std::optional<ir::Shape> dims(Value value);

  bool depends_on_data(Value value) const { return origins_[value.id()].dependence == Dependence::data; }
  /// The node that makes `value`, if one does, until another is added.
  const ir::Node* producer(Value value) const;

  /// A symbol for a size that depends on data, which a control node is to define.
  ir::Dim new_size();
  bool is_data_size(const ir::Dim& size) const { return ir::overlap(size.symbols(), data_sizes_); }
  /// The size that `count`, an i64 scalar that is at most `bound`, holds when the engine runs. Counts that are computed
  /// alike are the same size, as those of x[mask] and y[mask] must be.
  ir::Dim read_size(Value count, const std::optional<ir::Dim>& bound = {});

  /// A value that stands for a sequence of `parts`, which are cut from `whole`. It is no tensor for a node to read.
  Value sequence(Value whole, std::vector<Value> parts);
  /// Null unless `value` stands for a sequence.
  const std::vector<Value>* parts(Value value) const;

  const ir::Graph& graph() const { return graph_; }
  /// The graph, with only what its outputs need.
  ir::Graph finish() &&;
  /// With every weight counted as trained.
  importer::Provenance provenance() const;

 private:
  /// What a value's elements depend on, from least to most.
  enum class Dependence { nothing, sizes, data };
  struct Origin {
    Dependence dependence;
    int producer = -1;
  };

  void spend_on_values(size_t count) const;
  Value track(ir::ValueId id, Origin origin);
  Dependence dependence_of(ir::Op& op, const std::vector<ir::ValueId>& inputs, ir::ValueId output) const;
  /// Works out `id`, which does not depend on data, and first all that it is computed from.
  void resolve(ir::ValueId id);
  void fold_node(const ir::Node& node);
  std::optional<Symbolic> symbolic(ir::ValueId id);
  /// The elements of a constant, which the graph's form may depend on from now on.
  const Tensor& read(ir::ValueId id);
  std::optional<Symbolic> evaluate_symbolically(const ir::Node& node);

  ir::Graph graph_;
  std::vector<Origin> origins_;
  /// The values that depend on sizes and have been worked out, or found to be beyond that.
  std::unordered_map<ir::ValueId, std::optional<Symbolic>> symbolic_;
  std::unordered_map<ir::ValueId, std::vector<Value>> sequences_;
  /// All symbols so far, and those that depend on data.
  ir::SymbolSet symbols_, data_sizes_;
  /// The ReadSize nodes.
  std::vector<size_t> reads_;
  std::string layer_;
  std::set<std::string> weights_, settings_;
};

/// Adds a node with one output.
template <class T>
Value add_node(T op, const std::vector<Value>& inputs) {
  return inputs.front().builder().add(std::make_shared<T>(std::move(op)), inputs);
}

// These add no node where they would change nothing.
Value reshape(Value x, const ir::Shape& shape);
Value transpose(Value x, const Sizes& order);
Value expand(Value x, const ir::Shape& shape);
/// Repeats the whole of `x` along each axis.
Value tile(Value x, const ir::Shape& repeats);
/// Reshapes a tensor of one element to no axes.
Value scalar(Value x);
/// Removes `axes`, which are not negative and have size 1.
Value squeeze(Value x, const Sizes& axes);
/// Reshapes one value for each channel of `x` [N, C, ...] so that it broadcasts to `x`.
Value per_channel(Value values, Value x);
/// The i64 values 0, 1, 2... along `axis` of `x`, shaped to broadcast to it.
Value positions(Value x, int64_t axis);

template <class T>
Tensor make_tensor(DType dtype, const Sizes& shape, const std::vector<T>& elements) {
  Tensor tensor(dtype, shape);
  std::copy(elements.begin(), elements.end(), tensor.data<T>());
  return tensor;
}

}  // namespace burnish::lower
