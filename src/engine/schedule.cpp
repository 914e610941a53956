#include "engine/schedule.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/message.h"
#include "ir/data_sizes.h"
#include "ir/ops/control.h"
#include "passes/passes.h"

namespace burnish::engine {
namespace {

using namespace ir;
using Values = std::span<const ValueId>;

/// A node that several branches need is scheduled in each, which a damaged file could repeat without end.
constexpr int kMaxDepth = 128;
constexpr size_t kMaxBlocks = 1 << 16;

/// Finds the nodes of each block: those that its results need, and that no enclosing block has run by then.
class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) : graph_(graph) {
    for (int index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      const auto* control = node.op->as<ControlOp>();
      for (const std::string& name : control ? symbols_of(control->defines) : SymbolSet()) definers_[name] = index;
      is_free_[index] = !control && std::ranges::all_of(node.inputs, [&](ValueId id) { return is_free(id); });
    }
    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Port& port : graph.outputs) outputs.push_back(port.value);
    main_ = schedule(outputs, {}, 0);
  }

  Schedule finish() {
    Schedule result{std::move(main_)};
    cut_segments(result.main, result.segments);
    std::ranges::copy_if(wanted_, std::back_inserter(result.constants),
                         [&](ValueId id) { return graph_.values[id].constant.has_value(); });
    return result;
  }

  std::vector<int> opening_nodes() const {
    return !main_.empty() && main_[0].segment ? groups_[*main_[0].segment] : std::vector<int>();
  }

 private:
  /// Whether a value comes from constants and sizes alone. Each segment computes those itself, so that they fold.
  bool is_free(ValueId id) const {
    return graph_.values[id].constant || (producers_[id] >= 0 && is_free_[producers_[id]]);
  }

  std::vector<Node> loop_inputs(const Node& node) const {
    std::vector<Node> nodes;
    const auto* loop = node.op->as<Loop>();
    for (const ValueId id : Values(node.inputs).first(loop ? loop->carried + loop->scanned : 0)) {
      if (producers_[id] < 0 || !graph_.nodes[producers_[id]].op->as<LoopInput>())
        fail("{} has an input that is not its own", node.label());
      nodes.push_back(graph_.nodes[producers_[id]]);
    }
    return nodes;
  }

  /// The values that must exist before a node can start.
  std::vector<ValueId> first_inputs(const Node& node) const {
    if (const auto* branch = node.op->as<If>()) return {node.inputs.begin() + 2 * branch->results, node.inputs.end()};
    const auto* loop = node.op->as<Loop>();
    if (!loop) return node.inputs;
    std::vector<ValueId> inputs(node.inputs.begin() + 2 * loop->carried + loop->scanned + loop->stacked,
                                node.inputs.end());
    for (const Node& input : loop_inputs(node)) inputs.push_back(input.inputs[0]);
    return inputs;
  }

  SymbolSet first_sizes(const Node& node) const {
    if (const auto* branch = node.op->as<If>()) return symbols_of(branch->condition);
    if (const auto* loop = node.op->as<Loop>()) return symbols_of(Shape{loop->limit[0], loop->starts[0]});
    return node.op->as<ReadSize>() ? SymbolSet() : symbols_of(graph_, node);
  }

  /// The nodes that have yet to run to give these.
  std::vector<int> pending(Values values, const SymbolSet& sizes) const {
    std::vector<int> nodes;
    for (const ValueId id : values) nodes.push_back(producers_[id]);
    for (const std::string& name : sizes)
      if (const auto found = definers_.find(name); found != definers_.end()) nodes.push_back(found->second);
    std::erase_if(nodes, [&](int index) { return index < 0 || has_run_[index]; });
    return nodes;
  }

  /// Stage 2n has the nodes that can run after n stops, and stage 2n + 1 the control nodes of the next stop.
  std::map<int, std::vector<int>> stages(Values results, const SymbolSet& sizes) const {
    std::map<int, std::vector<int>> needs;
    for (std::vector<int> stack = pending(results, sizes); !stack.empty();) {
      const Node& node = graph_.nodes[stack.back()];
      const auto [entry, is_new] = needs.try_emplace(stack.back());
      stack.pop_back();
      if (!is_new) continue;
      if (node.op->as<LoopInput>()) fail("{} is read outside its loop", node.label());
      entry->second = pending(first_inputs(node), first_sizes(node));
      stack.insert(stack.end(), entry->second.begin(), entry->second.end());
    }
    std::map<int, int> stage_of;
    std::map<int, std::vector<int>> stages;
    for (const auto& [index, earlier] : needs) {
      int stage = 0;
      for (const int other : earlier) {
        if (other >= index) fail("{} uses a size before it is known", graph_.nodes[index].label());
        stage = std::max(stage, stage_of.at(other));
      }
      if (stage % 2 != (graph_.nodes[index].op->as<ControlOp>() ? 1 : 0)) ++stage;
      stages[stage_of[index] = stage].push_back(index);
    }
    return stages;
  }

  Block schedule(Values results, const SymbolSet& sizes, int depth) {
    if (depth > kMaxDepth || ++blocks_ > kMaxBlocks) fail("the model has too many branches and loops");
    wanted_.insert(results.begin(), results.end());
    const std::map<int, std::vector<int>> ordered = stages(results, sizes);
    Block block;
    for (const auto& [stage, nodes] : ordered) {
      if (stage % 2 == 0) block.push_back(group(nodes));
      for (const int index : nodes) {
        if (stage % 2 != 0) block.push_back(control(graph_.nodes[index], depth + 1));
        has_run_[index] = true;
      }
    }
    for (const auto& [stage, nodes] : ordered)
      for (const int index : nodes) has_run_[index] = false;
    return block;
  }

  Instruction group(const std::vector<int>& nodes) {
    for (const int index : nodes)
      for (const ValueId id : graph_.nodes[index].inputs)
        if (!is_free(id) && !std::ranges::binary_search(nodes, producers_[id])) wanted_.insert(id);
    groups_.push_back(nodes);
    return {groups_.size() - 1};
  }

  Instruction control(const Node& node, int depth) {
    for (const ValueId id : first_inputs(node)) wanted_.insert(id);
    Instruction result{.node = node, .loop_inputs = loop_inputs(node)};
    const Values inputs = node.inputs;
    if (const auto* branch = node.op->as<If>()) {
      for (const int64_t first : {int64_t{0}, branch->results})
        result.blocks.push_back(schedule(inputs.subspan(first, branch->results), {}, depth));
    } else if (const auto* loop = node.op->as<Loop>()) {
      const Values own = inputs.first(result.loop_inputs.size());
      for (const ValueId id : own) has_run_[producers_[id]] = true;
      result.blocks.push_back(
          schedule(inputs.subspan(own.size(), loop->carried + loop->stacked), symbols_of(loop->goes_on), depth));
      for (const ValueId id : own) has_run_[producers_[id]] = false;
    }
    return result;
  }

  /// Comes last, since only then is it known which values are wanted from each group.
  void cut_segments(Block& block, std::vector<Segment>& segments) const {
    Block kept;
    for (Instruction& instruction : block) {
      for (Block& inner : instruction.blocks) cut_segments(inner, segments);
      if (instruction.segment) {
        Segment segment = cut(groups_[*instruction.segment]);
        if (segment.outputs.empty()) continue;
        instruction.segment = segments.size();
        segments.push_back(std::move(segment));
      }
      kept.push_back(std::move(instruction));
    }
    block = std::move(kept);
  }

  /// The nodes that make `outputs`, from what other segments give.
  std::set<int> nodes_for(const std::vector<int>& group, std::vector<ValueId> outputs) const {
    std::set<int> nodes;
    while (!outputs.empty()) {
      const int index = producers_[outputs.back()];
      outputs.pop_back();
      if (index >= 0 && (is_free_[index] || std::ranges::binary_search(group, index)) && nodes.insert(index).second)
        std::ranges::copy(graph_.nodes[index].inputs, std::back_inserter(outputs));
    }
    return nodes;
  }

  Segment cut(const std::vector<int>& group) const {
    Segment segment;
    Graph& part = segment.graph;
    for (const int index : group)
      std::ranges::copy_if(graph_.nodes[index].outputs, std::back_inserter(segment.outputs),
                           [&](ValueId id) { return wanted_.contains(id); });
    std::map<ValueId, ValueId> ids;
    const auto adopt = [&](ValueId id) {
      part.values.push_back(graph_.values[id]);
      return ids[id] = static_cast<ValueId>(part.values.size()) - 1;
    };
    // A plan's inputs and outputs are stored in their own types.
    const auto port = [&](ValueId id) {
      Value& value = part.values[id];
      value.storage = value.type.dtype;
      return Port{value.name, id};
    };
    SymbolSet sizes;
    for (const int index : nodes_for(group, segment.outputs)) {
      Node node = graph_.nodes[index];
      sizes.merge(symbols_of(graph_, node));
      for (ValueId& id : node.inputs) {
        if (!ids.contains(id) && !graph_.values[id].constant) {
          segment.inputs.push_back(id);
          part.inputs.push_back(port(adopt(id)));
        }
        id = ids.contains(id) ? ids.at(id) : adopt(id);
      }
      for (ValueId& id : node.outputs) id = adopt(id);
      part.nodes.push_back(std::move(node));
    }
    for (const ValueId id : segment.outputs) part.outputs.push_back(port(ids.at(id)));
    for (const ValueId id : segment.inputs)
      for (const Dim& size : graph_.type(id).shape) sizes.erase(size.as_symbol().value_or(""));
    segment.sizes.assign(sizes.begin(), sizes.end());
    for (const std::string& name : sizes) part.add_input(name, {DType::u8, {0, Dim::symbol(name)}});
    return segment;
  }

  const Graph& graph_;
  const std::vector<int> producers_ = Uses(graph_).producer;
  std::map<std::string, int> definers_;
  /// One for each node.
  std::vector<bool> is_free_ = std::vector<bool>(graph_.nodes.size()), has_run_ = is_free_;
  /// The values that pass from one instruction to another.
  std::set<ValueId> wanted_;
  /// The nodes of each segment to be, ascending.
  std::vector<std::vector<int>> groups_;
  size_t blocks_ = 0;
  Block main_;
};

}  // namespace

Schedule make_schedule(const Graph& graph) { return Scheduler(graph).finish(); }

Graph opening_nodes(const Graph& graph) {
  Graph opening{graph.values, {}, graph.inputs};
  for (const int index : Scheduler(graph).opening_nodes()) opening.nodes.push_back(graph.nodes[index]);
  return opening;
}

std::optional<Bounded> as_bounded(const Graph& graph) {
  const Uses uses(graph);
  std::map<std::string, ValueId> counts;
  for (const Node& node : graph.nodes)
    if (const auto* read = node.op->as<ReadSize>()) counts[*read->defines[0].as_symbol()] = node.inputs[0];

  Bounded bounded{graph};
  std::vector<Port>& ports = bounded.graph.outputs;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const Shape& shape = graph.type(ports[output].value).shape;
    auto& axes = bounded.counts.emplace_back(shape.size());
    const int producer = uses.producer[ports[output].value];
    if (producer < 0 || !graph.nodes[producer].op->as<Trim>()) continue;
    ports[output].value = graph.nodes[producer].inputs[0];
    if (Value& buffer = bounded.graph.values[ports[output].value]; !buffer.constant) buffer.storage = buffer.type.dtype;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == graph.type(ports[output].value).shape[axis]) continue;
      const std::string name = shape[axis].as_symbol().value_or("");
      if (!counts.contains(name)) return {};
      axes[axis] =
          std::ranges::find(ports.begin() + graph.outputs.size(), ports.end(), name, &Port::name) - ports.begin();
      if (axes[axis] == ports.size()) ports.push_back({name, counts.at(name)});
    }
  }
  passes::remove_dead(bounded.graph);
  if (has_control(bounded.graph)) return {};
  return bounded;
}

}  // namespace burnish::engine
