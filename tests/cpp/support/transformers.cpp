#include "base/message.h"
#include "ir/ops/attention.h"
#include "ir/ops/normalize.h"
#include "support/case_shorthand.h"
#include "support/networks.h"
#include "support/ops.h"
#include "support/seeded_graph.h"

namespace burnish::testing {
namespace {

using namespace ir;
using namespace shorthand;
using std::string;

constexpr int64_t kHeads = 12, kHeadSize = 64, kWidth = kHeads * kHeadSize;

class Encoder : public SeededGraph {
 public:
  Shape shape(ValueId x) const { return graph.type(x).shape; }

  ValueId linear(ValueId x, const string& name, int64_t features, std::optional<Fn> activation = {}) {
    return product(x, name, features, activation ? call(*activation, in(0) + in(1)) : in(0) + in(1), {});
  }

  ValueId norm(ValueId x, const string& name, double epsilon) {
    Normalize op;
    op.epsilon = epsilon;
    op.epilogue = in(0) * in(1) + in(2);
    return graph.add(op, {x, uniform(name + ".weight", {kWidth}, 1, 0.1), uniform(name + ".bias", {kWidth}, 0, 0.1)},
                     {name});
  }

  ValueId attend(ValueId x, ValueId residual, const string& name, const Values& mask) {
    const Dim batch = shape(x)[0], tokens = shape(x)[1];
    const ValueId joined = linear(x, name + ".qkv", 3 * kWidth);
    Values inputs;
    for (int64_t part = 0; part < 3; ++part) {
      const ValueId rows = slice(joined, {0, 0, part * kWidth}, {batch, tokens, kWidth}, name);
      inputs.push_back(swap_heads(graph.add(Reshape({batch, tokens, kHeads, kHeadSize}), {rows}, {name}), name));
    }
    inputs.insert(inputs.end(), mask.begin(), mask.end());
    Attention op;
    op.scale = 1 / std::sqrt(kHeadSize);
    op.zeros_empty_rows = !mask.empty();
    const ValueId heads = swap_heads(graph.add(op, inputs, {name}), name);
    return project(graph.add(Reshape(shape(x)), {heads}, {name}), residual, name + ".proj");
  }

  ValueId feed_forward(ValueId x, ValueId residual, const string& name) {
    return project(linear(x, name + ".fc1", 4 * kWidth, Fn::gelu), residual, name + ".fc2");
  }

  ValueId first_token(ValueId x, const string& name) {
    const Dim batch = shape(x)[0];
    return graph.add(Reshape({batch, kWidth}), {slice(x, {0, 0, 0}, {batch, 1, kWidth}, name)}, {name});
  }

  ValueId slice(ValueId x, Shape starts, Shape sizes, const string& name) {
    return graph.add(make_slice(std::move(starts), std::move(sizes), {1, 1, 1}), {x}, {name});
  }

 private:
  ValueId product(ValueId x, const string& name, int64_t features, Expr epilogue, Values operands) {
    MatMul op;
    op.epilogue = std::move(epilogue);
    operands.insert(operands.begin(), {x, weights(name, {features, shape(x).back().value()}, 1),
                                       uniform(name + ".bias", {features}, 0, 0.1)});
    return graph.add(op, operands, {name});
  }

  ValueId project(ValueId x, ValueId residual, const string& name) {
    return product(x, name, kWidth, in(0) + in(1) + in(2), {residual});
  }

  ValueId swap_heads(ValueId x, const string& name) { return graph.add(Transpose({0, 2, 1, 3}), {x}, {name}); }
};

void bert(Encoder& e, const Dim& batch, const Dim& tokens, int layers) {
  constexpr int64_t kPositions = 512, kWords = 30522;
  constexpr double kEpsilon = 1e-12;
  Graph& graph = e.graph;
  const ValueId ids = graph.add_input("input_ids", {i64, {batch, tokens}});
  const ValueId padding = graph.add_input("attention_mask", {i64, {batch, tokens}});
  const ValueId mask = graph.add(Elementwise(call(Fn::select, in(0, i64).cast(boolean), number(0), number(-kInf))),
                                 {graph.add(Reshape({batch, 1, 1, tokens}), {padding}, {"mask"})}, {"mask"});
  ValueId x = graph.add(Gather(0), {e.uniform("words.weight", {kWords, kWidth}, 0, 1), ids}, {"words"});
  x = graph.call(Fn::add,
                 {x, e.slice(e.uniform("positions.weight", {1, kPositions, kWidth}, 0, 1), {0, 0, 0},
                             {1, tokens, kWidth}, "positions")},
                 {"positions"});
  x = e.norm(x, "embeddings.norm", kEpsilon);
  for (int layer = 0; layer < layers; ++layer) {
    const string name = "layer." + std::to_string(layer);
    x = e.norm(e.attend(x, x, name + ".attention", {mask}), name + ".norm1", kEpsilon);
    x = e.norm(e.feed_forward(x, x, name + ".mlp"), name + ".norm2", kEpsilon);
  }
  graph.outputs = {{"last_hidden_state", x},
                   {"pooler_output", e.linear(e.first_token(x, "pooler"), "pooler.dense", kWidth, Fn::tanh)}};
}

ValueId embed_patches(Encoder& e, const Dim& batch) {
  constexpr int64_t kPatch = 16, kSide = 14, kPatches = kSide * kSide;
  Graph& graph = e.graph;
  const string name = "patch_embed";
  const ConvSpec spec{{kWidth, 3, kPatch, kPatch}, {kPatch, kPatch}};
  ValueId x = graph.add_input("input", {f32, {batch, 3, kSide * kPatch, kSide * kPatch}});
  x = graph.add(spec.op(in(0) + in(1)),
                {x, e.weights(name, spec.weights, 1), e.uniform(name + ".bias", {1, kWidth, 1, 1}, 0, 0.1)}, {name});
  x = graph.add(Transpose({0, 2, 1}), {graph.add(Reshape({batch, kWidth, kPatches}), {x}, {name})}, {name});
  const ValueId token = graph.add(Expand({batch, 1, kWidth}), {e.uniform("cls_token", {1, 1, kWidth}, 0, 1)}, {"cls"});
  x = graph.add(Concat(1), {token, x}, {"cls"});
  return graph.call(Fn::add, {x, e.uniform("pos_embed", {1, kPatches + 1, kWidth}, 0, 1)}, {"positions"});
}

void vit(Encoder& e, const Dim& batch, int layers) {
  constexpr double kEpsilon = 1e-6;
  ValueId x = embed_patches(e, batch);
  for (int layer = 0; layer < layers; ++layer) {
    const string name = "blocks." + std::to_string(layer);
    x = e.attend(e.norm(x, name + ".norm1", kEpsilon), x, name + ".attn", {});
    x = e.feed_forward(e.norm(x, name + ".norm2", kEpsilon), x, name + ".mlp");
  }
  e.graph.outputs = {{"output", e.linear(e.first_token(e.norm(x, "norm", kEpsilon), "pool"), "head", 1000)}};
}

}  // namespace

ir::Graph transformer(std::string_view name, int64_t batch, int layers, int64_t tokens) {
  if (name != "bert_base" && name != "vit_b16") fail("there is no test transformer named '{}'", name);
  Encoder encoder;
  const Dim rows = batch == kAnyBatch ? Dim::symbol("batch") : batch;
  if (name == "bert_base")
    bert(encoder, rows, tokens == kAnySize ? Dim::symbol("tokens") : tokens, layers);
  else
    vit(encoder, rows, layers);
  return std::move(encoder.graph);
}

}  // namespace burnish::testing
