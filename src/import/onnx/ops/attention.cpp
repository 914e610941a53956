// Attention and rotary positions, spelled out as exporters spell them, so that the same passes fuse both.
#include <cmath>
#include <limits>

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Fn;

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// [batch, heads, length, size], from that or from [batch, length, heads * size] and a count in an attribute.
Value split_heads(NodeContext& node, int index, std::string_view count) {
  const Value x = node.input(index);
  if (x.rank() == 4) {
    if (const auto heads = node.attribute<int64_t>(count); heads && known_different(*heads, x.dim(1))) {
      fail("its attribute '{}' is {}, but its input {} is {}", count, *heads, index, ir::shape_text(x.shape()));
    }
    return x;
  }
  if (x.rank() != 3) fail("its input {} is {}, but must have 3 or 4 axes", index, ir::shape_text(x.shape()));
  const auto heads = node.required<int64_t>(count);
  if (heads < 1) fail("its attribute '{}' is {}, but must be positive", count, heads);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), {0, 2, 1, 3});
}

/// Undoes `split_heads` of input 0.
Value join_heads(NodeContext& node, Value y) {
  if (node.input(0).rank() == 4) return y;
  return reshape(transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
}

/// Repeats each head of keys or values for all the query heads that share it.
Value share_heads(Value x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  ir::Shape shape = {x.dim(0), x.dim(1), 1, x.dim(2), x.dim(3)};
  const Value single = reshape(x, shape);
  shape[2] = floor_div(heads, x.dim(1));
  return reshape(expand(single, shape), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

/// The keys or values for each query head, after those of the cache.
Value context_of(NodeContext& node, int index, const Dim& heads) {
  Value x = split_heads(node, index, "kv_num_heads");
  if (const std::optional<Value> past = node.optional_input(3 + index)) x = add_node(ir::Concat(2), {*past, x});
  node.set_output(index, x);
  return share_heads(x, heads);
}

double scale_of(NodeContext& node, Value q) {
  if (const std::optional<double> scale = node.attribute<double>("scale")) return *scale;
  if (!q.dim(3).is_constant()) fail("its heads must have a fixed size, but have {}", q.dim(3).text());
  return 1 / std::sqrt(q.dim(3).value());
}

Value weigh(Value weights, Value v) {
  return add_node(ir::MatMul(), {weights, transpose(emit(cast(v, weights.dtype())), {0, 1, 3, 2})});
}

/// The node's own mask, as what to add to the scores. Keys past its end are masked.
Value given_bias(Value mask, Value scores) {
  const Value zero = constant_like(scores, 0);
  const Value bias = emit(mask.dtype() == DType::boolean ? select(mask, zero, kMasked) : cast(mask, scores.dtype()));
  if (bias.rank() == 0 || bias.dim(bias.rank() - 1) == scores.dim(3)) return bias;
  ir::Pad pad;
  pad.before = pad.after = ir::Shape(bias.rank(), 0);
  pad.after.back() = scores.dim(3) - bias.dim(bias.rank() - 1);
  return add_node(pad, {bias, constant_like(scores, kMasked)});
}

/// What is added to `scores`, if anything, for the mask, causality, the window and padding.
std::optional<Value> bias_of(NodeContext& node, Value scores) {
  std::optional<Formula> bias;
  if (const std::optional<Value> mask = node.optional_input(3)) bias = given_bias(*mask, scores);
  const auto forbid = [&](const Formula& where) {
    bias = select(where, kMasked, bias ? *bias : Formula(constant_like(scores, 0)));
  };
  const std::optional<Value> past = node.optional_input(4), lengths = node.optional_input(6);
  if (past.has_value() != node.optional_input(5).has_value() || (past && lengths)) {
    fail("past_key and past_value must come together, and without nonpad_kv_seqlen");
  }
  const Value key = positions(scores, 3);
  Formula query = positions(scores, 2);
  if (past) query = query + node.builder().sizes({past->dim(2)}, {});
  if (lengths) {
    const Value length = reshape(*lengths, {scores.dim(0), 1, 1, 1});
    query = query + length - node.builder().sizes({scores.dim(2)}, {});
    forbid(call(Fn::less_equal, {length, key}));
  }
  if (node.flag("is_causal")) forbid(less(query, key));
  for (const bool left : {true, false}) {
    const int64_t reach = node.integer(left ? "left_window_size" : "right_window_size", -1);
    if (reach < -1) fail("a window size is {}, but must be at least -1", reach);
    if (reach >= 0) forbid(less(static_cast<double>(reach), left ? query - key : key - query));
  }
  return bias ? std::optional(emit(*bias)) : std::nullopt;
}

Value attention(NodeContext& node) {
  const Value q = split_heads(node, 0, "q_num_heads");
  const Value k = context_of(node, 1, q.dim(1)), v = context_of(node, 2, q.dim(1));
  const Value scaled = emit(add_node(ir::MatMul(), {q, k}) * scale_of(node, q));
  const double cap = node.real("softcap", 0);
  const Value capped = cap > 0 ? emit(call(Fn::tanh, {scaled / cap}) * cap) : scaled;
  const std::optional<Value> bias = bias_of(node, capped);
  const Value scores = bias ? emit(capped + *bias) : capped;
  // Softmax already works in f32 or wider.
  const bool in_f64 = to_dtype(node.integer("softmax_precision", 1)) == DType::f64;
  const Value weights =
      emit(cast(add_node(ir::Softmax(3), {emit(cast(scores, in_f64 ? DType::f64 : q.dtype()))}), q.dtype()));

  // A query that may see no key gives zeros.
  const auto unless_blind = [&](Value y) {
    if (!bias) return y;
    const Value best = reduce(ir::ReduceKind::max, *bias, axis_range(std::max(bias->rank() - 1, 0), bias->rank()));
    return emit(select(equal(best, kMasked), 0.0, y));
  };
  const Value stages[] = {scaled, capped, scores, unless_blind(weights)};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("its attribute 'qk_matmul_output_mode' is {}, but must be 0 to 3", stage);
  node.set_output(3, stages[stage]);
  return join_heads(node, unless_blind(weigh(weights, v)));
}

/// `x`, through the subgraph `name` if the node has one.
Value modified(NodeContext& node, std::string_view name, Value x) {
  if (!node.has_attribute(name)) return x;
  const std::vector<Value> results = node.inline_graph(name, {x});
  if (results.size() != 1 || results[0].dtype() != x.dtype())
    fail("its {} must give one tensor of {}", name, to_string(x.dtype()));
  require_shape(fmt::format("{}'s output", name), results[0], x.shape());
  return results[0];
}

Value flex_attention(NodeContext& node) {
  const Value q = node.input(0), k = node.input(1), v = node.input(2);
  for (const Value x : {q, k, v})
    if (x.rank() != 4) fail("one of its inputs is {}, but all must have 4 axes", ir::shape_text(x.shape()));
  const std::optional<int64_t> code = node.attribute<int64_t>("softmax_precision");
  const DType dtype = code ? to_dtype(*code) : widen(q).dtype();
  const Value products = add_node(ir::MatMul(), {q, share_heads(k, q.dim(1))});
  const Value scores = modified(node, "score_mod", emit(cast(products * scale_of(node, q), dtype)));
  const Value weights = modified(node, "prob_mod", add_node(ir::Softmax(3), {scores}));
  return weigh(emit(cast(weights, q.dtype())), share_heads(v, q.dim(1)));
}

Value rotary_embedding(NodeContext& node) {
  const Value x = split_heads(node, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim turned = given == 0 ? x.dim(3) : given, half = floor_div(turned, 2);
  // The two elements of each pair lie along one of the last two axes, and the pairs along the other.
  const int64_t pair_axis = node.flag("interleaved") ? 4 : 3;
  const auto paired = [&](ir::Shape shape, const Dim& members) {
    shape.push_back(half);
    shape.insert(shape.begin() + pair_axis, members);
    return shape;
  };
  const auto table = [&](int index) {
    Value values = node.input(index);
    if (const std::optional<Value> ids = node.optional_input(3)) values = add_node(ir::Gather(0), {values, *ids});
    if (values.rank() != 3) fail("its input {} gives {}, but must give 3 axes", index, ir::shape_text(values.shape()));
    return reshape(values, paired({values.dim(0), 1, values.dim(1)}, 1));
  };
  const Value cos = table(1), sin = table(2), front = narrow(x, 3, 0, turned);
  const Value pairs = reshape(front, paired({x.dim(0), x.dim(1), x.dim(2)}, 2));
  const Value signed_sin = emit(select(equal(positions(pairs, pair_axis), 0.0), -sin, sin));
  Value y = reshape(emit(pairs * cos + flip(pairs, pair_axis) * signed_sin), front.shape());
  if (turned != x.dim(3)) y = add_node(ir::Concat(3), {y, narrow(x, 3, turned, x.dim(3) - turned)});
  return join_heads(node, y);
}

}  // namespace

void register_attention(Registry& registry) {
  registry["Attention"] = attention;
  registry["RotaryEmbedding"] = rotary_embedding;
  registry["ai.onnx.preview.FlexAttention"] = flex_attention;
}

}  // namespace burnish::onnx
