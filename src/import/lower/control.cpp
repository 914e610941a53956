#include "import/lower/control.h"

#include <set>
#include <utility>

#include "base/allowance.h"
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/recurrence.h"
#include "ir/ops/control.h"
#include "ir/ops/view.h"

namespace burnish::lower {
namespace {

using ir::Dim;
using ir::Shape;

/// Unrolling may add this many nodes for each step that it is allowed.
constexpr int64_t kNodesPerStep = 64;

void append(Values& values, const Values& more) { values.insert(values.end(), more.begin(), more.end()); }

/// The nodes added from its making on.
class Body {
 public:
  explicit Body(Builder& builder) : builder_(builder) {}

  int64_t size() const { return static_cast<int64_t>(builder_.graph().nodes.size() - first_node_); }

  /// Adds the node that runs the body, with the data that the body reads from outside as its last inputs.
  Values close(std::shared_ptr<ir::Op> op, Values inputs) const {
    std::set<ir::ValueId> read;
    for (const Value& input : inputs) read.insert(input.id());
    for (const ir::Node& node : std::span(builder_.graph().nodes).subspan(first_node_))
      read.insert(node.inputs.begin(), node.inputs.end());
    for (const ir::ValueId id : read)
      if (id < first_value_ && builder_.depends_on_data({builder_, id})) inputs.emplace_back(builder_, id);
    return builder_.add_opaque(std::move(op), inputs);
  }

 private:
  Builder& builder_;
  size_t first_node_ = builder_.graph().nodes.size(), first_value_ = builder_.graph().values.size();
};

void require_alike(std::string_view what, size_t index, Value a, Value b) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
    fail(
        "{} {} may be {} {} or {} {}, but must keep its type and number of axes. If the choice depends only on the "
        "inputs' sizes, fix them with --shape (shapes= in Python)",
        what, index, to_string(a.dtype()), ir::shape_text(a.shape()), to_string(b.dtype()), ir::shape_text(b.shape()));
  }
}

/// Whether the branches are PyTorch's `squeeze(axis)`, which removes the axis only if its size is 1. A model does so
/// because it expects that, so the first branch can stand for both: at any other size, its reshape is an error.
bool is_squeeze(const Dim& condition, const Values& first, const Values& second) {
  const ir::Node* node = first.size() == 1 ? first[0].builder().producer(first[0]) : nullptr;
  if (!node || !node->op->as<ir::Reshape>() || node->inputs[0] != second[0].id()) return false;
  for (int axis = 0; axis < second[0].rank(); ++axis) {
    Shape rest = second[0].shape();
    const Dim size = rest[axis];
    rest.erase(rest.begin() + axis);
    if (rest == first[0].shape() && condition == 1 - min(max(size - 1, 1 - size), 1)) return true;
  }
  return false;
}

/// A size that `op` finds out when it runs.
Dim define(Builder& builder, ir::ControlOp& op) { return op.defines.emplace_back(builder.new_size()); }

std::optional<Values> unrolled(Builder& builder, const LoopSpec& spec) {
  if (spec.starts != 1 || !spec.limit.is_constant() || spec.limit.value() < 1 ||
      spec.limit.value() > spec.most_unrolled)
    return {};
  const Body body(builder);
  Values state = spec.state;
  std::vector<Values> stacks;
  for (int64_t step = 0; step < spec.limit.value(); ++step) {
    Values slices;
    for (const Value& x : spec.scanned) slices.push_back(pick(x, step));
    const LoopStep next = spec.body(state, slices);
    const int64_t expected_nodes = body.size() * spec.limit.value() / (step + 1);
    if (!next.goes_on.is_constant() || expected_nodes > kNodesPerStep * spec.most_unrolled) return {};
    if (!Allowance::affords(static_cast<double>(expected_nodes - body.size()) * Allowance::kNodeBytes)) return {};
    state = next.state;
    stacks.resize(next.parts.size());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(next.parts[i]);
    if (next.goes_on == 0) break;
  }
  for (const Values& parts : stacks) state.push_back(stack(parts));
  return state;
}

/// For each carried value, the axes whose sizes change from step to step.
using Changing = std::vector<std::set<int>>;

Value loop_input(Value x, Shape shape, const std::set<int>& changing) {
  ir::LoopInput op;
  op.id = std::ssize(x.builder().graph().values);
  for (const int axis : changing) shape[axis] = define(x.builder(), op);
  op.shape = std::move(shape);
  return x.builder().add_opaque(op.clone(), {x})[0];
}

/// Whether it found more.
bool find_changes(const Values& state, const Values& next, Changing& changing) {
  bool found = false;
  for (size_t i = 0; i < state.size(); ++i) {
    require_alike("its carried value", i, state[i], next[i]);
    for (int axis = 0; axis < state[i].rank(); ++axis)
      if (state[i].dim(axis) != next[i].dim(axis)) found |= changing[i].insert(axis).second;
  }
  return found;
}

ir::Loop loop_op(Builder& builder, const LoopSpec& spec, const LoopStep& step, const Changing& changing) {
  ir::Loop op;
  op.limit = {spec.limit};
  op.starts = {spec.starts};
  op.goes_on = {step.goes_on};
  op.carried = std::ssize(spec.state);
  op.scanned = std::ssize(spec.scanned);
  op.stacked = std::ssize(step.parts);
  for (size_t i = 0; i < spec.state.size(); ++i)
    for (int axis = 0; axis < spec.state[i].rank(); ++axis)
      op.shapes.push_back(changing[i].contains(axis) ? define(builder, op) : spec.state[i].dim(axis));
  const bool runs_to_limit = spec.starts == 1 && step.goes_on == 1;
  const Dim steps = runs_to_limit || step.parts.empty() ? spec.limit : define(builder, op);
  for (const Value& part : step.parts) {
    op.shapes.push_back(steps);
    for (const Dim& size : part.shape()) op.shapes.push_back(builder.is_data_size(size) ? define(builder, op) : size);
  }
  return op;
}

}  // namespace

Dim truth(Value condition) {
  if (condition.dtype() != DType::boolean) fail("a condition must be bool, but is {}", to_string(condition.dtype()));
  const Value number = emit(cast(scalar(condition), DType::i64));
  const std::optional<Shape> known = condition.builder().dims(number);
  return known ? known->front() : condition.builder().read_size(number, 1);
}

Values branch(Builder& builder, const Dim& condition, const std::function<Values()>& first,
              const std::function<Values()>& second) {
  if (condition.is_constant()) return condition != 0 ? first() : second();
  const Body body(builder);
  Values inputs = first();
  const Values others = second();
  if (inputs.size() != others.size()) fail("its branches have {} and {} outputs", inputs.size(), others.size());
  if (is_squeeze(condition, inputs, others)) return inputs;
  auto op = std::make_shared<ir::If>();
  op->condition = {condition};
  op->results = std::ssize(inputs);
  for (size_t i = 0; i < others.size(); ++i) {
    require_alike("its output", i, inputs[i], others[i]);
    for (int axis = 0; axis < inputs[i].rank(); ++axis)
      op->shapes.push_back(inputs[i].dim(axis) == others[i].dim(axis) ? inputs[i].dim(axis) : define(builder, *op));
  }
  append(inputs, others);
  return body.close(op, inputs);
}

Values loop(Builder& builder, const LoopSpec& spec) {
  for (const Value& x : spec.scanned)
    if (x.rank() == 0 || known_different(x.dim(0), spec.limit))
      fail("it takes {} steps, but scans {}", spec.limit.text(), ir::shape_text(x.shape()));
  if (std::optional<Values> results = unrolled(builder, spec)) return *std::move(results);

  // The body is first read as if no size changed, and again as long as that shows more that do.
  for (Changing changing(spec.state.size());;) {
    const Body body(builder);
    Values inputs, slices;
    for (const Value& x : spec.state) inputs.push_back(loop_input(x, x.shape(), changing[inputs.size()]));
    for (const Value& x : spec.scanned) {
      const Shape shape = x.shape();
      slices.push_back(loop_input(x, {shape.begin() + 1, shape.end()}, {}));
    }
    const LoopStep step = spec.body(inputs, slices);
    if (find_changes(inputs, step.state, changing)) continue;
    if (spec.limit == INT64_MAX && spec.starts == 1 && step.goes_on == 1) fail("it never ends");
    for (const Values* more : {&std::as_const(slices), &step.state, &step.parts}) append(inputs, *more);
    return body.close(std::make_shared<ir::Loop>(loop_op(builder, spec, step, changing)), inputs);
  }
}

}  // namespace burnish::lower
