// Layers of language models that take the state of the last call, and give that for the next.
#include <cmath>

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
using ir::Shape;

Value causal_conv(NodeContext& node) {
  const Value x = node.input(0), weights = node.input(1);
  if (x.rank() != 3 || weights.rank() != 3) {
    fail("its input is {} and its weight {}, but both must have 3 axes", ir::shape_text(x.shape()),
         ir::shape_text(weights.shape()));
  }
  const Dim channels = weights.dim(0).is_constant() ? weights.dim(0) : x.dim(1);
  if (!channels.is_constant()) fail("it must have a fixed number of channels, but has {}", channels.text());
  ir::Sliding sliding = ir::Sliding::unit(1);
  sliding.dilations = {node.integer("dilation", 1)};
  const Dim history = (weights.dim(2) - 1) * sliding.dilations[0];
  const std::optional<Value> bias = node.optional_input(2), past = node.optional_input(3);
  if (past) require_shape("past_state", *past, {x.dim(0), channels, history});
  const Value samples = past ? add_node(ir::Concat(2), {*past, x}) : pad_axis(x, 2, history, 0, 0);
  node.set_output(1, narrow(samples, 2, x.dim(2), history));
  const bool is_gated = node.choice("activation", {"none", "silu", "swish"}) != 0;
  if (x.dim(2) == 0 || channels == 0) return x;
  Formula y = add_node(ir::Conv(sliding, channels.value()), {samples, weights});
  if (bias) y = y + per_channel(*bias, x);
  return emit(is_gated ? call(Fn::silu, {y}) : y);
}

/// Each state head has one key, one value and a group of queries.
class LinearAttention {
 public:
  explicit LinearAttention(NodeContext& node) : node_(node) {
    const auto queries = node.required<int64_t>("q_num_heads"), keys = node.required<int64_t>("kv_num_heads");
    const int64_t values = node.integer("v_num_heads", 0);
    if (queries < 1 || keys < 1 || values < 0 || queries % keys != 0 || values % keys != 0 ||
        (values && queries != keys))
      fail("it cannot share {} key heads among {} query heads and {} value heads", keys, queries, values);
    const Value query = node.input(0);
    if (query.rank() != 3) fail("its query is {}, but must have 3 axes", ir::shape_text(query.shape()));
    batch_ = query.dim(0);
    length_ = query.dim(1);
    heads_ = values == 0 ? keys : values;
    key_heads_ = keys;
    group_ = queries / keys;
  }

  Value run() {
    const Value k = by_head(1, key_heads_, 1), v = by_head(2, heads_, 1), q = by_head(0, key_heads_, group_);
    const Dim depth = k.dim(4), width = v.dim(4);
    const auto [decay, beta] = rates();
    const std::optional<Value> past = node_.optional_input(3);
    const Shape state_shape = {batch_, heads_, depth, width};
    if (past) require_shape("past_state", *past, state_shape);
    node_.ignore("chunk_size");  // It is a hint that changes no result.

    // The state is kept transposed, as the core's product takes it.
    const Value first = transposed(past ? emit(cast(*past, DType::f32)) : expand(constant_like(v, 0), state_shape));
    LoopSpec spec{.limit = length_, .state = {first}, .scanned = {q, k, v}, .most_unrolled = kMaxRecurrentSteps};
    for (const std::optional<Value>& rate : {decay, beta})
      if (rate) spec.scanned.push_back(*rate);
    const bool keeps_states = node_.output_count() > 2;
    spec.body = [&, decays = decay.has_value(), corrects = beta.has_value()](const Values& old, const Values& now) {
      Value state = decays ? emit(old[0] * now[3]) : old[0], update = now[2];
      if (corrects) update = emit((update - add_node(ir::MatMul(), {now[1], state})) * now.back());
      state = emit(state + transposed(update) * now[1]);
      LoopStep step{{state}, {add_node(ir::MatMul(), {now[0], state})}};
      if (keeps_states) step.parts.push_back(state);
      return step;
    };
    const Values results = loop(node_.builder(), spec);

    const DType dtype = node_.input(0).dtype(), state_dtype = past ? past->dtype() : dtype;
    node_.set_output(1, emit(cast(transposed(results[0]), state_dtype)));
    if (keeps_states) node_.set_output(2, emit(cast(transposed(move_axis(results[2], 0, 1)), state_dtype)));
    const Value y = move_axis(results[1], 0, 1);
    return reshape(emit(cast(y * scale(depth), dtype)), {batch_, length_, heads_ * group_ * width});
  }

 private:
  static Value transposed(Value x) { return move_axis(x, x.rank() - 2, x.rank() - 1); }

  /// f32 [time, batch, state heads, rows, size], from an input whose `given` heads each serve several state heads.
  Value by_head(int index, int64_t given, int64_t rows) const {
    const Value x = node_.input(index);
    const Dim size = x.rank() == 3 ? floor_div(x.dim(2), given * rows) : 0;
    require_shape(fmt::format("input {}", index), x, {batch_, length_, given * rows * size});
    const Value heads = reshape(emit(cast(x, DType::f32)), {batch_, length_, given, 1, rows, size});
    const Value shared = expand(heads, {batch_, length_, given, heads_ / given, rows, size});
    return move_axis(reshape(shared, {batch_, length_, heads_, rows, size}), 1, 0);
  }

  /// The factor that the state decays by, and the rate of the delta rule.
  std::pair<std::optional<Value>, std::optional<Value>> rates() const {
    const int rule = node_.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    std::optional<Value> decay, beta;
    if (rule == 0 || rule == 1) decay = emit(exp(by_head(4, heads_, 1)));
    if (rule == 0 || rule == 2) {
      const Value given = node_.input(5);
      beta = by_head(5, given.rank() == 3 && given.dim(2) == 1 ? 1 : heads_, 1);
      require_shape("beta, by head,", *beta, {length_, batch_, heads_, 1, 1});
    }
    return {decay, beta};
  }

  double scale(const Dim& depth) const {
    if (const double given = node_.real("scale", 0); given != 0) return given;
    if (!depth.is_constant()) fail("its heads must have a fixed size, but have {}", depth.text());
    return 1 / std::sqrt(depth.value());
  }

  NodeContext& node_;
  Dim batch_, length_;
  int64_t heads_, key_heads_, group_;
};

Value update_cache(NodeContext& node) {
  const Value cache = node.input(0), update = node.input(1);
  const int64_t axis = resolve_axis(node.integer("axis", -2), cache.rank());
  if (axis == 0 || update.rank() != cache.rank() || known_less(cache.dim(axis), update.dim(axis))) {
    fail("an update of {} cannot be written along axis {} of {}", ir::shape_text(update.shape()), axis,
         ir::shape_text(cache.shape()));
  }
  Formula places = positions(update, axis);
  if (const std::optional<Value> starts = node.optional_input(2)) {
    require_shape("write_indices", *starts, {cache.dim(0)});
    places = places + reshape(*starts, joined({cache.dim(0)}, Shape(cache.rank() - 1, 1)));
  }
  if (node.choice("mode", {"linear", "circular"}) == 1)
    places = call(Fn::mod, {places, node.builder().sizes({cache.dim(axis)}, {})});
  return add_node(ir::Scatter(axis), {cache, expand(emit(places), update.shape()), update});
}

}  // namespace

void register_stateful(Registry& registry) {
  registry["CausalConvWithState"] = causal_conv;
  registry["LinearAttention"] = [](NodeContext& node) { return LinearAttention(node).run(); };
  registry["TensorScatter"] = update_cache;
}

}  // namespace burnish::onnx
