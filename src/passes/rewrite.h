// What the passes share: a sweep that replaces nodes, and the pieces that replacements are built from.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/ops/view.h"

namespace burnish::passes {

using Names = std::vector<std::string>;
using Replacement = std::optional<ir::ValueId>;

/// One pass over a graph's nodes, in order. A rule never edits a node: it adds new ones, which take the place of the
/// node being visited, and the old ones are left for `remove_dead`. So ids and references to nodes stay valid.
class Sweep {
 public:
  /// Gives the value that stands for the node's output, or nothing to keep it. It sees the nodes with one output, with
  /// their inputs already replaced. A replacement whose type is not provably the same is declined.
  using Rule = std::function<Replacement(Sweep&, const ir::Node&)>;

  static void run(ir::Graph& graph, const Rule& rule);

  /// Its `nodes` are not there during the sweep.
  const ir::Graph& graph() const { return graph_; }
  const ir::TensorType& type(ir::ValueId value) const { return graph_.type(value); }
  const std::optional<Tensor>& constant(ir::ValueId value) const { return graph_.values[value].constant; }
  /// The node that makes `value`, if its operator is a `T`.
  template <class T = ir::Op>
  const ir::Node* producer(ir::ValueId value) const {
    const ir::Node* node = producers_[value];
    return node && node->op->as<T>() ? node : nullptr;
  }
  /// How many nodes read `value`, or more. Being an output counts as two.
  int readers(ir::ValueId value) const { return readers_[value]; }
  /// Whether the node being visited, which reads `value`, is all that needs it.
  bool is_private(ir::ValueId value) const { return readers_[value] <= 1; }

  ir::ValueId add_node(ir::OpPtr op, std::vector<ir::ValueId> inputs, Names layers);
  template <class T>
  ir::ValueId add(T op, std::vector<ir::ValueId> inputs, Names layers) {
    return add_node(std::make_shared<T>(std::move(op)), std::move(inputs), std::move(layers));
  }
  /// A constant that was computed from the constants `sources`.
  ir::ValueId add_constant(const Tensor& tensor, const std::vector<ir::ValueId>& sources);
  /// Records that the node that makes `value` covers `layers` too.
  void cover(ir::ValueId value, const Names& layers);

 private:
  explicit Sweep(ir::Graph& graph);
  void keep(ir::Node node);
  void track_new_values();

  ir::Graph& graph_;
  std::deque<ir::Node> nodes_;
  std::vector<ir::Node*> producers_;
  std::vector<int> readers_;
};

/// Numbers the values that an expression reads, as it is being built.
struct Operands {
  const ir::Graph& graph;
  std::vector<ir::ValueId> values;

  ir::Expr read(ir::ValueId value);
};

/// `names`, then those of `more` that it lacks.
Names joined(Names names, const Names& more);

/// Adds an Elementwise node that has only those of `inputs` that `expr` reads.
ir::ValueId add_elementwise(Sweep& sweep, const ir::Expr& expr, const std::vector<ir::ValueId>& inputs, Names layers);

/// For an `operand` that broadcasts to `from`: what broadcasts to `to` as that does once reshaped. Nothing if an axis
/// along which it repeats would be merged with one along which it varies.
Replacement reshape_operand(Sweep& sweep, ir::ValueId operand, const ir::Shape& from, const ir::Shape& to);

/// `size` positions from `start` along one axis of `shape`.
ir::Slice slice_along(const ir::Shape& shape, int64_t axis, const ir::Dim& start, const ir::Dim& size);

/// Whether a contiguous tensor has elements, and all are the same.
bool is_uniform(const Tensor& tensor);

/// Null unless `op` is a product or a normalisation.
const ir::Expr* epilogue_of(const ir::Op& op);
/// Such an `op` with another epilogue.
ir::OpPtr with_epilogue(const ir::Op& op, ir::Expr epilogue);

/// Whether broadcasting `shape` against `target` gives `target`, whatever the symbols are.
bool broadcasts_to(const ir::Shape& shape, const ir::Shape& target);

bool all_equal(const ir::Shape& dims, int64_t value);

/// The value of a literal of any type.
double literal_value(const ir::Term& term);

}  // namespace burnish::passes
