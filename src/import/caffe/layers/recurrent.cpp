// BVLC's LSTM and RNN. The bottoms are x [steps, streams, ...], the continuation indicators [steps, streams], an
// optional static input [streams, ...], and, with expose_hidden, each state [1, streams, num_output].
#include "base/message.h"
#include "import/caffe/layer.h"
#include "import/lower/recurrence.h"
#include "ir/ops/product.h"

namespace burnish::caffe {
namespace {

Formula sigmoid(const Formula& x) { return call(ir::Fn::sigmoid, {x}); }
Formula tanh(const Formula& x) { return call(ir::Fn::tanh, {x}); }

/// The product of the last axis of `x` with the layer's next blob.
Value project(Layer& layer, Value x, int64_t outputs) {
  const ir::Dim terms = x.dim(x.rank() - 1);
  return add_node(ir::MatMul(), {x, layer.blob({outputs, terms}, spread_for(terms))});
}

Value project_with_bias(Layer& layer, Value x, int64_t outputs) {
  const Value y = project(layer, x, outputs);
  return emit(y + layer.blob({outputs}, kOffsets));
}

/// The shares of x, the bias and the static input in the sums of every step.
Value project_inputs(Layer& layer, Value x, int64_t width, bool has_static) {
  const Value sums = project_with_bias(layer, merge_axes(x, 2, x.rank()), width);
  if (!has_static) return sums;
  const Value fixed = layer.bottom(2);
  if (fixed.rank() < 2 || ir::known_different(fixed.dim(0), x.dim(1))) {
    fail("its static input is {}, but must have a row for each of the {} streams", ir::shape_text(fixed.shape()),
         x.dim(1).text());
  }
  return emit(sums + project(layer, merge_axes(fixed, 1, fixed.rank()), width));
}

/// From the last `count` bottoms, or else zeros.
State first_state(Layer& layer, int count, const ir::Dim& streams, int64_t hidden) {
  if (!layer.spec().recurrent_param().expose_hidden()) {
    log_message(LogLevel::warning,
                "layer '{}' starts each call from a state of zeros, where Caffe would go on from the last call; to "
                "continue a sequence across calls, use expose_hidden",
                layer.spec().name());
    State zeros(count, expand(constant_like(layer.bottom(), 0), {streams, hidden}));
    return zeros;
  }
  State state;
  for (int index = layer.spec().bottom_size() - count; index < layer.spec().bottom_size(); ++index) {
    require_shape(fmt::format("state '{}'", layer.spec().bottom(index)), layer.bottom(index), {1, streams, hidden});
    state.push_back(pick(layer.bottom(index), 0));
  }
  return state;
}

struct Cell {
  int gates, states;
  /// `sums` is [streams, gates * hidden], and `keep` holds the step's indicators, [streams, 1].
  State (*step)(const Formula& sums, Value keep, const State& state);
};

State plain_step(const Formula& sums, Value /*keep*/, const State& /*state*/) { return {emit(tanh(sums))}; }

/// The gates are input, forget, output and cell.
State lstm_step(const Formula& sums, Value keep, const State& state) {
  const ir::Dim hidden = state[0].dim(1);
  const auto gate = [&, all = emit(sums)](int index) { return narrow(all, 1, hidden * index, hidden); };
  const Value cell = emit(keep * sigmoid(gate(1)) * state[1] + sigmoid(gate(0)) * tanh(gate(3)));
  return {emit(sigmoid(gate(2)) * tanh(cell)), cell};
}

/// The hidden state of every step, and then the last states if they are exposed.
Tops recurrent(Layer& layer, const Cell& cell) {
  const proto::Recurrent& param = layer.spec().recurrent_param();
  const int64_t hidden = positive(param.num_output(), "num_output"), width = hidden * cell.gates;
  const int needed = 2 + (param.expose_hidden() ? cell.states : 0), bottoms = layer.spec().bottom_size();
  if (bottoms != needed && bottoms != needed + 1) {
    fail("it has {} bottom(s), but takes {}, or {} with a static input", bottoms, needed, needed + 1);
  }
  const Value x = layer.bottom_of_rank(3, kAnyRank);
  const ir::Dim steps = x.dim(0), streams = x.dim(1);
  require_shape(fmt::format("continuation indicator '{}'", layer.spec().bottom(1)), layer.bottom(1), {steps, streams});
  const Value indicators = reshape(layer.bottom(1), {steps, streams, 1});
  const Value inputs = project_inputs(layer, x, width, bottoms > needed);
  const Value weights = layer.blob({width, hidden}, spread_for(hidden));

  const auto advance = [&](const std::vector<Value>& slices, const State& old) {
    const Value keep = slices[1];
    // Caffe scales the state before the product. After it, the scaling joins the sum.
    return cell.step(add_node(ir::MatMul(), {old[0], weights}) * keep + slices[0], keep, old);
  };
  State state = first_state(layer, cell.states, streams, hidden);
  Tops tops = recur({inputs, indicators}, false, advance, state);
  if (param.expose_hidden()) {
    for (const Value last : state) tops.push_back(stack({last}));
  }
  return tops;
}

/// Unlike ONNX's RNN, it puts each hidden state through one more layer.
Tops rnn(Layer& layer) {
  Tops tops = recurrent(layer, {1, 1, plain_step});
  tops[0] = emit(tanh(project_with_bias(layer, tops[0], tops[0].dim(2).value())));
  return tops;
}

}  // namespace

void register_recurrent(Registry& registry) {
  registry["LSTM"] = [](Layer& layer) { return recurrent(layer, {4, 2, lstm_step}); };
  registry["RNN"] = rnn;
}

}  // namespace burnish::caffe
