// Operators that go along a sequence. A recurrent layer is one product for the inputs of all steps, and then
// the steps: unrolled if their number is fixed, and otherwise a loop.
#include <deque>

#include "base/message.h"
#include "import/lower/control.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Fn;
using Activation = std::function<Formula(const Formula&)>;

/// As i64. Looking each one up in 0, 1, 2... makes a length outside [0, steps] an error when the engine runs.
Value checked_lengths(Value lengths, const Dim& batch, const Dim& steps) {
  require_shape("sequence_lens", lengths, {batch});
  const Formula wide = cast(lengths, DType::i64);
  const Value indices = emit(select(less(wide, 0.0), lengths.builder().sizes({steps + 1}, {}), wide));
  return add_node(ir::Gather(0), {count_up(lengths.builder(), steps + 1), indices});
}

Value reverse_sequence(NodeContext& node) {
  const Value x = node.input(0);
  const Sizes axes = resolve_axes({node.integer("batch_axis", 1), node.integer("time_axis", 0)}, x.rank());
  ir::Shape by_batch(x.rank(), 1);
  by_batch[axes[0]] = x.dim(axes[0]);
  const Value length = reshape(checked_lengths(node.input(1), x.dim(axes[0]), x.dim(axes[1])), by_batch);
  const Value step = positions(x, axes[1]), source = emit(select(less(step, length), length - step - 1.0, step));
  return add_node(ir::GatherElements(axes[1]), {x, expand(source, x.shape())});
}

/// The numbers in an attribute, which the activations that need one take in turn.
class Parameters {
 public:
  Parameters(NodeContext& node, std::string_view name) : name_(name) {
    for (const double value : node.attribute<std::vector<double>>(name).value_or(std::vector<double>())) {
      values_.push_back(value);
    }
  }

  double next(std::optional<double> fallback = {}) {
    if (values_.empty() && !fallback) fail("its attribute '{}' has too few values", name_);
    if (values_.empty()) return *fallback;
    const double value = values_.front();
    values_.pop_front();
    return value;
  }

 private:
  std::string_view name_;
  std::deque<double> values_;
};

Activation activation(const std::string& name, Parameters& alphas, Parameters& betas) {
  using F = const Formula&;
  const std::pair<const char*, Fn> plain[] = {
      {"Relu", Fn::relu}, {"Tanh", Fn::tanh}, {"Sigmoid", Fn::sigmoid}, {"Softplus", Fn::softplus}};
  for (const auto& [known, fn] : plain) {
    if (name == known) return [fn = fn](F x) { return call(fn, {x}); };
  }
  if (name == "Softsign") return [](F x) { return x / (abs(x) + 1.0); };
  if (name == "LeakyRelu") return [a = alphas.next(0.01)](F x) { return call(Fn::leaky_relu, {x, a}); };
  if (name == "ThresholdedRelu") return [a = alphas.next(1)](F x) { return select(less(a, x), x, 0.0); };
  if (name == "Elu") return [a = alphas.next(1)](F x) { return select(less(x, 0.0), (exp(x) - 1.0) * a, x); };
  if (name == "Affine") return [a = alphas.next(), b = betas.next()](F x) { return x * a + b; };
  if (name == "ScaledTanh") return [a = alphas.next(), b = betas.next()](F x) { return call(Fn::tanh, {x * b}) * a; };
  if (name != "HardSigmoid") fail("its activation '{}' is not one that ONNX defines", name);
  return [a = alphas.next(0.2), b = betas.next(0.5)](F x) { return call(Fn::min, {call(Fn::relu, {x * a + b}), 1.0}); };
}

/// Those of the first direction, and then those of the second.
std::vector<Activation> activations(NodeContext& node, const std::vector<std::string>& defaults, int directions) {
  std::vector<std::string> both = defaults;
  both.insert(both.end(), defaults.begin(), defaults.end());
  const std::vector<std::string> names = node.attribute<std::vector<std::string>>("activations").value_or(both);
  // ONNX's own default for RNN has both directions' even where there is one.
  if (names.size() != defaults.size() * directions && names.size() != both.size()) {
    fail("it has {} activations, but needs {}", names.size(), defaults.size() * directions);
  }
  Parameters alphas(node, "activation_alpha"), betas(node, "activation_beta");
  std::vector<Activation> result;
  result.reserve(names.size());
  for (const std::string& name : names) result.push_back(activation(name, alphas, betas));
  return result;
}

Value times(Value x, Value weights) { return add_node(ir::MatMul(), {x, weights}); }

/// One direction of a recurrent layer.
struct Direction {
  int index;
  Dim hidden;
  /// The products with the inputs, [steps, batch, gates * hidden], the state's weights, and the biases of each.
  Value projected, recurrence, input_bias, state_bias;
  std::vector<Activation> functions;
  std::optional<double> clip;

  /// `count` gates from `first`, along the last axis.
  Value gates(Value x, int first, int count = 1) const {
    return narrow(x, x.rank() - 1, hidden * first, hidden * count);
  }
  Formula activate(int function, const Formula& x) const {
    return functions[function](clip ? call(Fn::min, {call(Fn::max, {x, -*clip}), *clip}) : x);
  }
  Value with_both_biases() const { return emit(projected + emit(input_bias + state_bias)); }
};

/// What a kind of layer does in one direction: `step` gets each slice of `inputs` in turn.
struct Cell {
  Value inputs;
  std::function<State(Value input, const State& state)> step;
};

Cell plain_cell(NodeContext& /*node*/, const Direction& d) {
  return {d.with_both_biases(), [d](Value input, const State& state) {
            return State{emit(d.activate(0, times(state[0], d.recurrence) + input))};
          }};
}

/// The gates are input, output, forget and cell, and the first three may have peepholes.
Cell lstm_cell(NodeContext& node, const Direction& d) {
  std::vector<Value> peepholes;
  if (const std::optional<Value> all = node.optional_input(7)) {
    require_shape("P", *all, {node.input(1).dim(0), d.hidden * 3});
    for (const int gate : {0, 1, 2}) peepholes.push_back(d.gates(narrow(*all, 0, d.index, 1), gate));
  }
  return {d.with_both_biases(), [d, peepholes, coupled = node.flag("input_forget")](Value input, const State& state) {
            const Value sums = emit(times(state[0], d.recurrence) + input);
            const auto gate = [&](int index, Value cell) {
              const Value sum = d.gates(sums, index);
              return d.activate(0, peepholes.empty() ? sum : sum + peepholes[index] * cell);
            };
            const Formula in = gate(0, state[1]), forget = coupled ? 1.0 - in : gate(2, state[1]);
            const Value cell = emit(forget * state[1] + in * d.activate(1, d.gates(sums, 3)));
            return State{emit(gate(1, cell) * d.functions[2](cell)), cell};
          }};
}

/// The gates are update, reset and hidden.
Cell gru_cell(NodeContext& node, const Direction& d) {
  const auto blend = [d](const Formula& update_sum, const Formula& hidden_sum, Value old) {
    const Formula update = d.activate(0, update_sum);
    return State{emit((1.0 - update) * d.activate(1, hidden_sum) + update * old)};
  };
  if (node.flag("linear_before_reset")) {
    return {emit(d.projected + d.input_bias), [d, blend](Value input, const State& state) {
              const Value sums = emit(times(state[0], d.recurrence) + d.state_bias);
              const Formula reset = d.activate(0, d.gates(input, 1) + d.gates(sums, 1));
              return blend(d.gates(input, 0) + d.gates(sums, 0), d.gates(input, 2) + reset * d.gates(sums, 2),
                           state[0]);
            }};
  }
  const Value first = narrow(d.recurrence, 0, 0, d.hidden * 2), last = narrow(d.recurrence, 0, d.hidden * 2, d.hidden);
  return {d.with_both_biases(), [d, blend, first, last](Value input, const State& state) {
            const Value sums = emit(times(state[0], first) + d.gates(input, 0, 2));
            const Value reset_state = emit(d.activate(0, d.gates(sums, 1)) * state[0]);
            return blend(d.gates(sums, 0), times(reset_state, last) + d.gates(input, 2), state[0]);
          }};
}

struct Kind {
  int gates, states;
  std::vector<std::string> activations;
  Cell (*cell)(NodeContext&, const Direction&);
};

/// Past its length, a sequence keeps its state and gives zeros.
Value run_cell(const Cell& cell, bool reverse, const std::optional<Value>& lengths, State& state) {
  Values scanned = {cell.inputs};
  if (lengths) scanned.push_back(emit(less(positions(cell.inputs, 0), reshape(*lengths, {lengths->dim(0), 1}))));
  const auto advance = [&](const Values& slices, const State& old) {
    State next = cell.step(slices[0], old);
    for (size_t j = 0; lengths && j < next.size(); ++j) next[j] = emit(select(slices[1], next[j], old[j]));
    return next;
  };
  const Value outputs = recur(scanned, reverse, advance, state);
  return lengths ? emit(select(scanned[1], outputs, 0.0)) : outputs;
}

/// An input of the given shape, with the batch second even if the node has it first. One that is missing is all zeros.
Value input_or_zeros(NodeContext& node, int index, std::string_view name, const ir::Shape& shape) {
  std::optional<Value> x = node.optional_input(index);
  if (!x) return expand(constant_like(node.input(0), 0), shape);
  if (x->rank() == 3 && node.flag("layout")) x = transpose(*x, {1, 0, 2});
  require_shape(name, *x, shape);
  return *x;
}

Value recurrent(NodeContext& node, const Kind& kind) {
  const Value given = node.input(0), weights = node.input(1), recurrence = node.input(2);
  if (given.rank() != 3 || recurrence.rank() != 3) {
    fail("its X and R are {} and {}, but must have 3 axes", ir::shape_text(given.shape()),
         ir::shape_text(recurrence.shape()));
  }
  const bool batch_first = node.flag("layout");
  const Value x = batch_first ? transpose(given, {1, 0, 2}) : given;
  const Dim steps = x.dim(0), batch = x.dim(1);
  const int way = node.choice("direction", {"forward", "reverse", "bidirectional"}), directions = way == 2 ? 2 : 1;
  const std::optional<int64_t> declared = node.attribute<int64_t>("hidden_size");
  const Dim hidden = declared ? *declared : recurrence.dim(2), width = hidden * kind.gates;
  require_shape("W", weights, {directions, width, x.dim(2)});
  require_shape("R", recurrence, {directions, width, hidden});
  const Value biases = input_or_zeros(node, 3, "B", {directions, width * 2});
  std::optional<Value> lengths = node.optional_input(4);
  if (lengths) lengths = checked_lengths(*lengths, batch, steps);
  const std::vector<Activation> functions = activations(node, kind.activations, directions);

  std::vector<Value> outputs;
  std::vector<std::vector<Value>> last_states(kind.states);
  for (int index = 0; index < directions; ++index) {
    const Direction direction{index,
                              hidden,
                              times(x, pick(weights, index)),
                              pick(recurrence, index),
                              narrow(pick(biases, index), 0, 0, width),
                              narrow(pick(biases, index), 0, width, width),
                              {functions.begin() + index * std::ssize(kind.activations), functions.end()},
                              node.attribute<double>("clip")};
    State state;
    for (int j = 0; j < kind.states; ++j) {
      state.push_back(pick(input_or_zeros(node, 5 + j, "initial state", {directions, batch, hidden}), index));
    }
    outputs.push_back(run_cell(kind.cell(node, direction), way == 1 || index == 1, lengths, state));
    for (int j = 0; j < kind.states; ++j) last_states[j].push_back(state[j]);
  }
  for (int j = 0; j < kind.states; ++j) {
    node.set_output(1 + j, transpose(stack(last_states[j]), batch_first ? Sizes{1, 0, 2} : Sizes{0, 1, 2}));
  }
  return transpose(stack(outputs), batch_first ? Sizes{2, 1, 0, 3} : Sizes{1, 0, 2, 3});
}

Converter recurrent(Kind kind) {
  return [kind = std::move(kind)](NodeContext& node) { return recurrent(node, kind); };
}

}  // namespace

void register_sequences(Registry& registry) {
  registry["GRU"] = recurrent({3, 1, {"Sigmoid", "Tanh"}, gru_cell});
  registry["LSTM"] = recurrent({4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell});
  registry["RNN"] = recurrent({1, 1, {"Tanh"}, plain_cell});
  registry["ReverseSequence"] = reverse_sequence;
}

}  // namespace burnish::onnx
