#include "cuda/lowering.h"

#include <algorithm>
#include <utility>

#include "base/indexing.h"
#include "base/message.h"
#include "burnish/interrupt.h"
#include "cuda/expr_source.h"
#include "cuda/tactics/custom.h"
#include "cuda/tactics/tactics.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

bool is_channels_last(const Operand& operand) {
  return operand.rank() > 2 && !operand.is_unit(1) && operand.strides[1] == 1;
}

/// Whether a convolution or a pool reads the value, within that many steps that keep a layout.
bool leads_to_windows(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id, int steps = 2) {
  return std::ranges::any_of(uses.consumers[id], [&](int reader) {
    const ir::Node& node = graph.nodes[reader];
    const ir::Op& op = *node.op;
    if (op.as<ir::Conv>() || op.as<ir::Pool>()) return node.inputs[0] == id;
    const bool keeps_layout = op.as<ir::Slice>() || op.as<ir::Elementwise>() || op.as<ir::Concat>() || op.as<ir::Pad>();
    return steps > 0 && keeps_layout && leads_to_windows(graph, uses, node.outputs[0], steps - 1);
  });
}

}  // namespace

Step make_step(std::string_view what, const std::vector<Operand>& inputs, const Operand& y,
               std::vector<std::string> layers, std::vector<Tactic> tactics, std::optional<Work> work) {
  if (!work) work = {y.dtype};
  work->bytes = y.bytes();
  for (const Operand& input : inputs) work->bytes += input.distinct_bytes();
  return {fmt::format("{} {} {}", what, join(inputs, " ", std::mem_fn(&Operand::text)), y.text()), std::move(layers),
          std::move(tactics), *work};
}

Step copy_step(const Target& target, const Operand& x, const Operand& y, std::vector<std::string> layers) {
  return make_step("copy", {x}, y, std::move(layers), {make_tactic("copy", copy, target, x, y)});
}

Step repack(const Target& target, Operand& operand, const Operand& to) {
  return copy_step(target, std::exchange(operand, to), to);
}

Step elementwise_step(const Target& target, const ir::Expr& expr, const std::vector<Operand>& inputs, const Operand& y,
                      std::vector<std::string> layers) {
  return make_step(expr.text(), inputs, y, std::move(layers),
                   {make_tactic("elementwise", elementwise, target, expr, inputs, y)});
}

Window make_window(const Operand& input, const Operand& output, const Sizes& size, const ir::Sliding& sliding) {
  Window window;
  WindowAxis* const axes[] = {&window.d, &window.h, &window.w};
  for (size_t i = 0; i < size.size(); ++i)
    *axes[3 - size.size() + i] = {input.shape[2 + i],
                                  output.shape[2 + i],
                                  size[i],
                                  sliding.strides[i],
                                  sliding.dilations[i],
                                  sliding.pads_before[i].value(),
                                  sliding.pads_after[i].value(),
                                  input.varies(2 + i) || output.varies(2 + i)};
  return window;
}

PoolProblem pool_problem(const ir::Op& op, const Operand& x, const Operand& y) {
  PoolProblem problem{.x = x.moved_last(1), .y = y.moved_last(1)};
  if (const auto* fixed = op.as<ir::Pool>()) {
    problem.kind = fixed->kind;
    problem.window = make_window(x, y, fixed->window, fixed->sliding);
    problem.count_padding = fixed->count_padding;
  } else {
    problem.kind = op.as<ir::AdaptivePool>()->kind;
    problem.window = make_window(x, y, Sizes(x.rank() - 2, 1), ir::Sliding::unit(x.rank() - 2));
    problem.adaptive = true;
  }
  return problem;
}

Step pool_step(const Target& target, const PoolProblem& problem, const std::vector<std::string>& layers) {
  const std::string what = fmt::format("pool {} {} {} {}", static_cast<int>(problem.kind), problem.window.text(),
                                       problem.count_padding, problem.adaptive);
  return make_step(what, {problem.x}, problem.y, layers, {make_tactic("pool", pool, target, problem)});
}

Lowering::Lowering(const ir::Graph& graph, const Target& target, std::span<const Axes> varying)
    : graph(graph), uses(graph), target(target), varying_(varying), operands_(graph.values.size()) {
  const auto callers = [&](Memory::Kind kind, int port, ir::ValueId id) {
    return callers_operand(kind, port, graph.type(id).dtype, graph.sizes(id), this->varying(id));
  };
  for (size_t id = 0; id < graph.values.size(); ++id)
    if (graph.values[id].constant) operands_[id] = constant_operand(*graph.values[id].constant);
  for (size_t port = 0; port < graph.inputs.size(); ++port)
    operands_[graph.inputs[port].value] = callers(Memory::Kind::input, port, graph.inputs[port].value);
  for (size_t port = 0; port < graph.outputs.size(); ++port)
    outputs_.push_back(callers(Memory::Kind::output, port, graph.outputs[port].value));
}

std::vector<Operand> Lowering::inputs_of(const ir::Node& node) const {
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const ir::ValueId id : node.inputs) inputs.push_back(operand(id));
  return inputs;
}

bool Lowering::has_sparse_weights(const ir::Node& product) const {
  const std::optional<Tensor>& weights = graph.values[product.inputs[1]].constant;
  const auto* conv = product.op->as<ir::Conv>();
  return target.gpu.has_wgmma() && weights && size_of(weights->dtype()) <= 2 &&
         (conv ? conv->groups == 1 : weights->rank() == 2) && target.sparse_weights->has(*weights);
}

bool Lowering::flattens_for_product(const ir::Node& node, const Operand& x) const {
  const ir::ValueId result = node.outputs[0];
  const int reader = uses.sole_consumer(result);
  if (reader < 0 || x.rank() < 3 || graph.sizes(result) != Sizes{x.shape[0], x.count() / x.shape[0]}) return false;
  const ir::Node& product = graph.nodes[reader];
  const Operand last = x.moved_last(1);
  return product.op->as<ir::MatMul>() && std::ranges::count(product.inputs, result) == 1 &&
         graph.values[product.inputs[1]].constant && product.inputs[0] == result &&
         graph.type(product.inputs[1]).rank() == 2 && last.strides == contiguous_strides(last.shape) &&
         !has_sparse_weights(product);  // which reordering would make dense
}

Route Lowering::lower_view(const ir::Node& node, const ir::ViewOp& op) {
  const Operand x = operand(node.inputs[0]);
  if (const auto layout = op.view(x)) {
    operands_[node.outputs[0]] = x.viewed(*layout, varying(node.outputs[0]));
    return {};
  }
  if (flattens_for_product(node, x)) {
    const Sizes shape = graph.sizes(node.outputs[0]);
    operands_[node.outputs[0]] = x.viewed({shape, {x.strides[0], 1}, x.offset}, varying(node.outputs[0]));
    flattened.emplace(node.outputs[0], x.shape);
    return {};
  }
  // Only a reshape gets here, and its input is copied to where the result lies.
  const ir::ValueId result = node.outputs[0];
  const ir::Reshape back(ir::to_shape(x.shape));
  std::optional<ir::Strided> layout = back.view(place(result, leads_to_windows(graph, uses, result)));
  if (!layout) {  // that has gaps in the wrong places
    homes_.erase(result);
    layout = back.view(place(result, false));
  }
  return {copy_step(target, x, operand(result).viewed(layout.value(), x.varying), node.layers)};
}

Route Lowering::lower_concat(const ir::Node& node, int64_t axis) {
  const ir::ValueId result = node.outputs[0];
  std::vector<Operand> parts;
  for (const ir::ValueId id : node.inputs)
    if (operand(id).count() > 0) parts.push_back(operand(id));
  if (!operands_[result]) {
    if (const auto whole = side_by_side(parts, axis)) {
      operands_[result] = parts[0].viewed(*whole, varying(result));
      return {};
    }
    place(result, std::ranges::any_of(parts, is_channels_last));
  }
  const Operand& y = operand(result);
  Route route;
  int64_t offset = y.offset;
  for (const Operand& x : parts) {
    const Operand to = y.viewed({x.shape, y.strides, offset}, x.varying);
    if (!x.is_same_as(to)) route.push_back(copy_step(target, x, to, node.layers));
    offset += x.shape[axis] * y.strides[axis];
  }
  return route;
}

Route Lowering::lower_node(const ir::Node& node) {
  const ir::Op& op = *node.op;
  if (op.as<ir::Custom>()) return lower_custom(*this, node);
  if (const auto* view = op.as<ir::ViewOp>()) return lower_view(node, *view);
  if (const auto* concat = op.as<ir::Concat>()) return lower_concat(node, concat->axis);
  const std::vector<Operand> inputs = inputs_of(node);
  const ir::ValueId result = node.outputs[0];

  if (const auto* map = op.as<ir::Elementwise>()) {
    const Sizes shape = graph.sizes(result);
    const bool channels_last =
        std::ranges::any_of(inputs, [&](const Operand& x) { return x.shape == shape && is_channels_last(x); });
    // Only a reduction is as content with any other order of axes as this step is.
    const auto like = std::ranges::find_if(
        inputs, [&](const Operand& x) { return x.shape == shape && x.distinct_bytes() == x.bytes(); });
    const int reader = uses.sole_consumer(result);
    const bool follows =
        like != inputs.end() && !shape.empty() && reader >= 0 && graph.nodes[reader].op->as<ir::Reduce>();
    const Operand& y = follows ? place_in_order(result, memory_order(like->strides)) : place(result, channels_last);
    return {elementwise_step(target, map->expr, inputs, y, node.layers)};
  }
  if (op.as<ir::Pool>() || op.as<ir::AdaptivePool>())
    return {pool_step(target, pool_problem(op, inputs[0], place(result, true)), node.layers)};

  const auto route = [&](const Operand& y, Tactic tactic) {
    // Attributes such as a pad's amounts may vary too.
    return Route{
        make_step(varying_.empty() ? op.text() : std::string(op.name()), inputs, y, node.layers, {std::move(tactic)})};
  };
  if (const auto* take = op.as<ir::Gather>()) {
    const Operand& y = place(result, false);
    return route(y, make_tactic("gather", gather, target, *take, inputs, y));
  }
  if (const auto* soft = op.as<ir::Softmax>()) {
    const Operand& y = place_in_order(result, memory_order(inputs[0].strides));
    return route(y, make_tactic("softmax", softmax, target, *soft, inputs[0], y, false));
  }
  // A frame's three colours would each be padded to a whole vector.
  const bool from_frame = op.as<ir::Resize>() && op.as<ir::Resize>()->widens_bytes;
  const Operand& y = place(result, !inputs.empty() && is_channels_last(inputs[0]) && !from_frame);
  if (const auto* sum = op.as<ir::Reduce>()) {
    Route steps = route(y, make_tactic("reduce", reduce, target, *sum, inputs[0], y));
    steps[0].tactics.push_back(make_tactic("runs", reduce_runs, target, *sum, inputs[0], y));
    return steps;
  }

  if (const auto* best = op.as<ir::TopK>()) return route(y, make_tactic("top_k", top_k, target, *best, inputs[0], y));
  if (op.as<ir::FindTrue>()) return route(y, make_tactic("find_true", find_true, target, inputs[0], y));
  if (const auto* sum = op.as<ir::CumSum>())
    return route(y, make_tactic("running_sum", running_sum, target, *sum, inputs[0], y));
  if (const auto* rule = op.as<ir::NonMaxSuppression>())
    return route(y, make_tactic("suppress", suppress, target, *rule, inputs, y));
  if (const auto* rule = op.as<ir::SelectBoxes>()) {
    if (y.shape[0] == 1 || inputs[rule->kScores].count() == 0)
      return {elementwise_step(target, ir::Expr::integer(0, y.dtype), {}, y, node.layers)};
    return route(y, make_tactic("select_boxes", select_boxes, target, *rule, inputs, y));
  }
  if (const auto* take = op.as<ir::GatherElements>())
    return route(y, make_tactic("gather_elements", gather_elements, target, *take, inputs, y));
  if (const auto* put = op.as<ir::Scatter>()) {
    Route steps{copy_step(target, inputs[0], y, node.layers)};
    if (inputs[1].count() > 0) steps.push_back(route(y, make_tactic("scatter", scatter, target, *put, inputs, y))[0]);
    return steps;
  }
  if (const auto* how = op.as<ir::Resize>()) return route(y, make_tactic("resize", resize, target, *how, inputs[0], y));
  if (const auto* how = op.as<ir::GridSample>())
    return route(y, make_tactic("grid_sample", grid_sample, target, *how, inputs, y));
  if (const auto* how = op.as<ir::RoiAlign>())
    return route(y, make_tactic("roi_align", roi_align, target, *how, inputs, y));
  if (const auto* border = op.as<ir::Pad>()) return route(y, make_tactic("pad", pad, target, *border, inputs, y));
  fail("the GPU backend has no kernel for it");
}

std::vector<Stage> Lowering::run() {
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const ir::Node& node = graph.nodes[index];
    check_interrupt();
    if (lowered_early.contains(index)) continue;
    naming_errors(
        [&] { return node.label(); },
        [&] {
          const ir::ValueId result = node.outputs[0];
          type_source(graph.type(result).dtype);  // refuses a type that kernels lack, while the node can be named
          if (element_count(graph.sizes(result)) == 0 && node.outputs.size() == 1) {
            place(result, false);
          } else if (node.op->as<ir::Product>()) {
            stages.push_back(lower_product(*this, index));
          } else if (const auto* norm = node.op->as<ir::Normalize>()) {
            stages.push_back(lower_normalize(*this, node, *norm));
          } else if (const auto* attend = node.op->as<ir::Attention>()) {
            stages.push_back(lower_attention(*this, node, *attend));
          } else if (Route route = lower_node(node); !route.empty()) {
            if (node.op->as<ir::Elementwise>()) map_stages.emplace(result, stages.size());
            stages.push_back({std::move(route)});
          }
        });
  }
  for (size_t port = 0; port < outputs_.size(); ++port) {
    const Operand &x = operand(graph.outputs[port].value), &y = outputs_[port];
    if (x.memory != y.memory && y.count() > 0) stages.push_back({{copy_step(target, x, y)}});
  }
  std::erase_if(stages, std::mem_fn(&Stage::empty));
  return std::move(stages);
}

std::vector<Axes> varying_axes(const ir::Graph& general) {
  std::vector<Axes> varying(general.values.size());
  for (size_t id = 0; id < varying.size(); ++id)
    for (int axis = 0; const ir::Dim& size : general.values[id].type.shape)
      varying[id] |= axis_bit(axis++) * !size.is_constant();
  return varying;
}

std::vector<Stage> lower(const ir::Graph& graph, const Target& target, std::span<const Axes> varying) {
  return Lowering(graph, target, varying).run();
}

}  // namespace burnish::cuda
