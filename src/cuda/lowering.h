// From a graph to the stages of a contest: chooses layouts, groups operators, and names the tactics for each step.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "cuda/homes.h"
#include "cuda/tactic.h"
#include "cuda/tactics/problems.h"
#include "ir/graph.h"
#include "ir/ops/normalize.h"
#include "ir/ops/window.h"

namespace burnish::cuda {

/// For each value of a graph with symbolic shapes, the axes that are not constant.
std::vector<Axes> varying_axes(const ir::Graph& general);

/// `graph` has constant shapes. `varying` is empty, or else has the `Operand::varying` of each value. Needs no GPU.
std::vector<Stage> lower(const ir::Graph& graph, const Target& target, std::span<const Axes> varying = {});

/// The state of `lower`.
class Lowering {
 public:
  Lowering(const ir::Graph& graph, const Target& target, std::span<const Axes> varying);

  const ir::Graph& graph;
  const ir::Uses uses;
  const Target& target;

  Axes varying(ir::ValueId id) const { return varying_.empty() ? 0 : varying_[id]; }
  /// Whether the node is a product whose weights sparse tensor cores could take.
  bool has_sparse_weights(const ir::Node& product) const;
  /// Where a value that has been lowered lies.
  const Operand& operand(ir::ValueId id) const { return *operands_[id]; }
  /// Whether `view` has been lowered, to the memory of `base`.
  bool is_view_of(ir::ValueId view, ir::ValueId base) const {
    return operands_[view] && operand(view).memory == operand(base).memory;
  }
  std::vector<Operand> inputs_of(const ir::Node& node) const;
  /// Finds a node's result its place: the caller's memory if it is an output, its part of a concatenation if that suits
  /// it, or else the arena. Convolutions and pools give channels-last results, and most other operators follow their
  /// input.
  const Operand& place(ir::ValueId id, bool channels_last, bool pad_rows = false);

  /// The same, with its axes in memory in that order, outermost first.
  const Operand& place_in_order(ir::ValueId id, const Sizes& order);
  /// The same, laid out so that a transposition that alone reads it gives a contiguous tensor.
  const Operand& place_for_reader(ir::ValueId id);

  /// On which side of a convolution's result others may lie. A concatenation takes the other side, or both.
  enum class Room { none, before, after, any };
  Room room_beside(ir::ValueId id) const;
  /// Places such results side by side along their channels, and gives them as one tensor.
  Operand place_together(std::span<const ir::ValueId> ids);

  /// The nodes that were lowered together with an earlier one that is not their neighbour.
  std::set<size_t> lowered_early;
  /// The stage that makes each elementwise result, which a product may take into its own.
  std::map<ir::ValueId, size_t> map_stages;
  /// Rows that were flattened from [N, C, spatial...] but left channels-last, with that shape. The one product that
  /// reads them reorders its weights to match.
  std::map<ir::ValueId, Sizes> flattened;

  /// A linear layer that is a stage of one step, which an attention may take into its own. That leaves the stage empty.
  struct Linear {
    size_t stage;
    ConvProblem problem;
  };
  /// By the index of the node.
  std::map<size_t, Linear> linears;
  std::vector<Stage> stages;

  std::vector<Stage> run();

 private:
  /// Where `id` goes in the concatenation that it is part of, if that suits a layout with `inner_axis` innermost.
  std::optional<Operand> place_at_home(ir::ValueId id, int inner_axis);
  Route lower_node(const ir::Node& node);
  Route lower_concat(const ir::Node& node, int64_t axis);
  bool flattens_for_product(const ir::Node& node, const Operand& x) const;
  Route lower_view(const ir::Node& node, const ir::ViewOp& op);

  std::span<const Axes> varying_;
  std::unordered_map<ir::ValueId, Home> homes_ = find_homes(graph, uses);
  std::vector<std::optional<Operand>> operands_;
  std::vector<Operand> outputs_;
};

template <class T>
const T& unshared(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used within one expression
}
template <class T>
const T& unshared(const std::shared_ptr<T>& value) {
  return *value;
}

/// The tactic whose candidates are `function(target, arguments...)`. Tactics can share an argument through a pointer.
template <class Function, class... Arguments>
Tactic make_tactic(std::string name, Function function, const Target& target, const Arguments&... arguments) {
  return {std::move(name), [=](const Sizes& settings) {
            Target asked = target;
            asked.settings = settings;
            return function(asked, unshared(arguments)...);
          }};
}

/// `what` and the operands identify the work. Its precision is that of `y` unless `work` says otherwise.
Step make_step(std::string_view what, const std::vector<Operand>& inputs, const Operand& y,
               std::vector<std::string> layers, std::vector<Tactic> tactics, std::optional<Work> work = {});
/// The step that copies `operand` to `to`, which then replaces it.
Step repack(const Target& target, Operand& operand, const Operand& to);
Step matmul_step(const Target& target, const MatMulProblem& problem, std::vector<std::string> layers);
Step copy_step(const Target& target, const Operand& x, const Operand& y, std::vector<std::string> layers = {});
Step elementwise_step(const Target& target, const ir::Expr& expr, const std::vector<Operand>& inputs, const Operand& y,
                      std::vector<std::string> layers);
/// For a Pool or AdaptivePool node, with `x` and `y` as [N, C, spatial...].
PoolProblem pool_problem(const ir::Op& op, const Operand& x, const Operand& y);
Step pool_step(const Target& target, const PoolProblem& problem, const std::vector<std::string>& layers);
/// The window that takes [N, C, spatial...] `input` to `output`.
Window make_window(const Operand& input, const Operand& output, const Sizes& size, const ir::Sliding& sliding);

Stage lower_normalize(Lowering& lowering, const ir::Node& node, const ir::Normalize& op);
Stage lower_attention(Lowering& lowering, const ir::Node& node, const ir::Attention& op);
/// Lowers the convolution or product at `index`, perhaps together with the next node, and moves `index` to the last
/// node that it took.
Stage lower_product(Lowering& lowering, size_t& index);
/// Lowers the node at `index` together with the later convolutions of its input, if any can join it.
std::optional<Stage> lower_siblings(Lowering& lowering, size_t index);

}  // namespace burnish::cuda
