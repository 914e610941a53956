// The bookkeeping that turns a graph into a program: where each value lies, and which copies that takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cpu/layout.h"
#include "cpu/program.h"
#include "cpu/real_rows.h"
#include "cpu/storage.h"
#include "cpu/weights.h"
#include "ir/graph.h"

namespace burnish::cpu {

class Planner {
 public:
  Planner(const ir::Graph& graph, const plan::PlanOptions& options, WeightCache& weights,
          const plan::OutputCounts& counts, bool may_drop_nan);

  /// Makes `graph.nodes[index]` the node in hand. Nodes are taken in order.
  void begin_node(int index) { node_ = index; }
  /// Adds the steps that fill the outputs.
  Program finish() &&;

  const ir::Graph& graph() const { return graph_; }
  const plan::PlanOptions& options() const { return options_; }
  /// Whether the program may have steps with `Step::drops_nan`.
  bool may_drop_nan() const { return may_drop_nan_; }
  const ir::Node& node() const { return graph_.nodes[node_]; }

  std::optional<RealRows> real_rows(ir::ValueId value) const {
    return real_rows_.empty() ? std::nullopt : real_rows_[value];
  }
  /// Where a value that has been planned lies.
  const Place& place_of(ir::ValueId value) const { return places_[value]; }
  /// Where the node's input lies now. It may be narrower than their working type.
  const Place& input(int index) const { return places_[node().inputs[index]]; }
  Sizes output_shape(int index = 0) const { return graph_.sizes(node().outputs[index]); }
  DType output_type(int index = 0) const { return working_type(graph_.type(node().outputs[index]).dtype); }
  /// For steps that can write bf16 too: see `choose_storage`.
  DType output_storage() const { return storage_[node().outputs[0]]; }
  void set_output(const Place& place, int index = 0) { bind(node().outputs[index], place); }
  /// Allocates the node's output, and sets it.
  Place new_output(const AxisOrder& order, int index = 0);
  /// The same, of `output_storage`.
  Place new_stored_output(const AxisOrder& order);

  Place allocate(DType dtype, const Sizes& shape, const AxisOrder& order);
  Place allocate_bytes(size_t bytes);
  Place add_constant(const Tensor& tensor);
  /// `place` if it is dense in `order` and of `wanted_type`, by default its working type; or else a copy that is.
  Place arrange(const Place& place, const AxisOrder& order, std::optional<DType> wanted_type = {});
  /// Whether the node may write over its input: it is in the arena, and nothing else will read its buffer.
  bool may_overwrite(int input) const;

  /// Whether it can be converted while planning. A large broadcast cannot: it was left unfolded to save that memory.
  bool is_constant(const Place& place) const;
  /// A constant converted now, or by an earlier plan that gave the same `form`.
  Place convert_constant(const Place& place, const std::string& form, const WeightCache::Convert& convert);

  /// Adds a step of the node. `places` must name every buffer that it touches, since they decide what is alive.
  void emit(std::string tactic, std::vector<Place> places, Kernel kernel);
  /// `emit` for a step that does all of the node's arithmetic. Its traffic is that of the node's inputs and outputs,
  /// whatever packed forms and scratch memory are among `places`.
  Step& emit_whole(std::string tactic, std::vector<Place> places, Kernel kernel);
  void emit_copy(std::string tactic, const Place& from, const Place& to);
  void flush_denormals() { program_.flush_denormals = true; }

 private:
  Place add_buffer(Buffer buffer, DType dtype, ir::Strided at);
  void bind(ir::ValueId value, const Place& place);
  void add_layout_copy(const Place& from, const Place& to);
  /// The bytes that reading or writing each of `places` once moves. A broadcast moves no more than its buffer.
  double traffic(std::span<const Place> places) const;
  void fill_output(int port);

  const ir::Graph& graph_;
  const plan::PlanOptions& options_;
  WeightCache& weights_;
  bool may_drop_nan_;
  ir::Uses uses_;
  int node_ = 0;
  Program program_;
  /// By value.
  std::vector<DType> storage_;
  std::vector<std::optional<RealRows>> real_rows_;
  std::vector<Place> places_;
  /// By buffer: the last node that reads a value in it.
  std::vector<int> last_reader_;
};

}  // namespace burnish::cpu
