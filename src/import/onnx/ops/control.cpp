// Operators with subgraphs.
#include "import/lower/control.h"

#include <algorithm>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

Value set_outputs(NodeContext& node, const Values& results) {
  if (results.empty() || std::ssize(results) < node.output_count()) {
    fail("it has {} outputs, but its subgraph gives {}", node.output_count(), results.size());
  }
  for (int i = 0; i < node.output_count(); ++i) node.set_output(i, results[i]);
  return results.front();
}

Value if_else(NodeContext& node) {
  node.ignore("then_branch");
  node.ignore("else_branch");
  const auto inlined = [&](std::string_view name) { return [&node, name] { return node.inline_graph(name); }; };
  return set_outputs(node,
                     branch(node.builder(), truth(node.input(0)), inlined("then_branch"), inlined("else_branch")));
}

/// The body's outputs, of which the first `carried` are the next state.
LoopStep run_body(NodeContext& node, const Values& inputs, size_t carried) {
  const Values results = node.inline_graph("body", inputs);
  if (results.size() < carried) fail("its body has {} outputs, but must have at least {}", results.size(), carried);
  const auto parts = results.begin() + static_cast<int64_t>(carried);
  return {{results.begin(), parts}, {parts, results.end()}};
}

Value counted_loop(NodeContext& node) {
  Builder& builder = node.builder();
  const std::optional<Value> limit = node.optional_input(0), condition = node.optional_input(1);
  // The number of the step is carried first. The condition is not, since a step is taken only where it holds.
  LoopSpec spec{limit ? clamped_size(*limit) : INT64_MAX, condition ? truth(*condition) : 1, {builder.sizes({0}, {})}};
  for (int i = 2; i < node.input_count(); ++i) spec.state.push_back(node.input(i));
  const Value holds = builder.constant(make_tensor<uint8_t>(DType::boolean, {}, {1}));
  spec.body = [&](Values state, const Values& /*slices*/) {
    state.insert(state.begin() + 1, condition ? reshape(holds, ir::Shape(condition->rank(), 1)) : holds);
    LoopStep step = run_body(node, state, spec.state.size());
    if (condition) step.goes_on = truth(step.state[0]);
    step.state[0] = emit(state[0] + 1.0);
    return step;
  };
  const Values results = loop(builder, spec);
  return set_outputs(node, {results.begin() + 1, results.end()});
}

/// An attribute with a number for each of `count` tensors, which are all 0 if it is absent.
Sizes one_each(NodeContext& node, std::string_view name, size_t count) {
  Sizes values = node.attribute<Sizes>(name).value_or(Sizes(count, 0));
  if (values.size() != count) fail("its attribute '{}' has {} values, but needs {}", name, values.size(), count);
  return values;
}

Values scan_once(NodeContext& node, Values inputs) {
  const auto count = node.required<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) fail("it cannot scan {} of its {} inputs", count, inputs.size());
  const Sizes axes = one_each(node, "scan_input_axes", count);
  const Sizes reversed = one_each(node, node.opset() < 9 ? "directions" : "scan_input_directions", count);
  LoopSpec spec{.state = {inputs.begin(), inputs.end() - count}};
  for (int64_t i = 0; i < count; ++i) {
    const Value given = inputs[spec.state.size() + i], x = move_axis(given, resolve_axis(axes[i], given.rank()), 0);
    spec.scanned.push_back(reversed[i] != 0 ? flip(x, 0) : x);
  }
  spec.limit = spec.scanned[0].dim(0);
  spec.body = [&](Values state, const Values& slices) {
    state.insert(state.end(), slices.begin(), slices.end());
    return run_body(node, state, spec.state.size());
  };
  Values results = loop(node.builder(), spec);

  const std::span stacks = std::span(results).subspan(spec.state.size());
  const Sizes places = one_each(node, "scan_output_axes", stacks.size());
  const Sizes prepends = one_each(node, "scan_output_directions", stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i)
    stacks[i] =
        move_axis(prepends[i] != 0 ? flip(stacks[i], 0) : stacks[i], 0, resolve_axis(places[i], stacks[i].rank()));
  return results;
}

Value scan(NodeContext& node) {
  if (node.opset() >= 9) return set_outputs(node, scan_once(node, node.inputs()));
  // In opset 8, everything has a batch axis first, and each sequence is scanned apart.
  LoopSpec spec{.scanned = {node.input(1)}};
  for (int i = 2; i < node.input_count(); ++i) spec.scanned.push_back(node.input(i));
  spec.limit = spec.scanned[0].dim(resolve_axis(0, spec.scanned[0].rank()));
  spec.body = [&](const Values& /*state*/, const Values& slices) { return LoopStep{{}, scan_once(node, slices)}; };
  return set_outputs(node, loop(node.builder(), spec));
}

}  // namespace

void register_control(Registry& registry) {
  registry["If"] = if_else;
  registry["Loop"] = counted_loop;
  registry["Scan"] = scan;
}

}  // namespace burnish::onnx
