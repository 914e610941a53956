#include "compress/quantize.h"

#include <algorithm>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "passes/passes.h"
#include "passes/quantizers.h"
#include "passes/rewrite.h"

namespace burnish::compress {
namespace {

using namespace ir;

/// `values` along one axis of `rank`, or a scalar if there is just one.
Tensor along(std::span<const float> values, int axis, int rank) {
  Sizes shape(values.size() == 1 ? 0 : rank - axis, 1);
  if (!shape.empty()) shape[0] = std::ssize(values);
  Tensor tensor(DType::f32, shape);
  std::ranges::copy(values, tensor.data<float>());
  return tensor;
}

/// The epilogue's input that it adds to the sum before anything else, and reads nowhere else. Or -1.
int first_addend(const Expr& epilogue) {
  const std::vector<Term>& terms = epilogue.terms();
  const auto reads = [&](int index) {
    int64_t count = 0;
    for (const Term& term : terms) count += std::ranges::count(std::span(term.args).first(arity(term.fn)), index);
    return count;
  };
  for (const Term& term : terms) {
    const auto& [a, b, unused] = term.args;
    if (term.fn == Fn::add && terms[a].fn == Fn::input && terms[a].integer == 0 && terms[b].fn == Fn::input &&
        reads(a) == 1 && reads(b) == 1)
      return static_cast<int>(terms[b].integer);
  }
  return -1;
}

class Quantizing {
 public:
  Quantizing(Graph& graph, const Scheme& scheme) : graph_(graph), scheme_(scheme) {}

  void run() {
    find_uses();
    const std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const Port& port : graph_.inputs) add_quantizer(port.value);
    for (Node node : nodes) {
      if (is_chosen(node)) node = quantized(node);
      graph_.nodes.push_back(node);
      for (const ValueId output : node.outputs) add_quantizer(output);
    }
  }

 private:
  bool is_chosen(const Node& node) const { return scheme_.products.contains(node.outputs[0]); }

  /// Finds the values that are needed as floats, and those that are read in 8 bits.
  void find_uses() {
    for (const Port& port : graph_.outputs) needs_float_[port.value] = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (const ValueId output : node->outputs) {
        // A residual alone is worth 8 bits only where its maker can round it at no cost.
        if (!is_factor_[output] && !is_chosen(*node) && !passes::passes_8bit(*node->op)) needs_float_[output] = true;
      }
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        const ValueId input = node->inputs[i];
        if (is_chosen(*node) && i == 0) {
          is_factor_[input] = true;
        } else if (is_chosen(*node) && is_residual(graph_, *node, i) && scheme_.encodings.contains(input)) {
          is_residual_[input] = true;
        } else if (!passes::passes_8bit(*node->op) || needs_float_[node->outputs[0]]) {
          needs_float_[input] = true;
        }
      }
    }
    for (const Port& port : graph_.inputs) needs_float_[port.value] = true;
  }

  bool is_8bit_residual(ValueId value) const { return is_residual_[value] && !needs_float_[value]; }

  ValueId add_steps(ValueId value, bool inverted) {
    const Encoding& encoding = scheme_.encodings.at(value);
    std::vector<float> steps = encoding.steps;
    if (inverted) std::ranges::transform(steps, steps.begin(), [](float step) { return 1 / step; });
    return graph_.add_constant(along(steps, encoding.axis, graph_.type(value).rank()));
  }

  void add_quantizer(ValueId value) {
    if (!is_factor_[value] && !is_8bit_residual(value)) return;
    const Expr expr = passes::quantizer(scheme_.encodings.at(value).dtype);
    codes_[value] = graph_.add(Elementwise(expr), {value, add_steps(value, true)});
  }

  /// The product `node` on codes. Its result keeps its id and its type.
  Node quantized(const Node& node) {
    const QuantizedWeights& weights = scheme_.products.at(node.outputs[0]);
    const int rank = graph_.type(node.outputs[0]).rank(), axis = node.op->as<Conv>() ? 1 : rank - 1;
    Expr epilogue = node.op->as<Product>()->epilogue;
    if (epilogue.empty()) epilogue = Expr::input(0, DType::f32);

    const ValueId codes = graph_.add_constant(weights.codes);
    graph_.values[codes].origins = graph_.values[node.inputs[1]].origins;
    passes::Operands operands{graph_, {node.outputs[0]}};
    const auto read = [&](const Tensor& constant) { return operands.read(graph_.add_constant(constant)); };
    std::vector<Expr> inputs{
        Expr::call(Fn::mul, {Expr::input(0, DType::f32), read(along(weights.scales, axis, rank))})};

    std::vector<ValueId> originals = node.inputs;
    if (!weights.corrections.empty()) {
      const Tensor corrections = along(weights.corrections, axis, rank);
      if (const int bias = first_addend(epilogue); bias > 0 && is_bias(originals[bias + 1], corrections, axis, rank))
        originals[bias + 1] = corrected(originals[bias + 1], corrections);
      else
        inputs[0] = Expr::call(Fn::add, {inputs[0], read(corrections)});
    }
    for (size_t i = 2; i < originals.size(); ++i) {
      const ValueId value = originals[i];
      if (!codes_.contains(value) || !is_8bit_residual(value)) {
        inputs.push_back(operands.read(value));
        continue;
      }
      const Expr residual = operands.read(codes_.at(value)).cast(DType::f32);
      inputs.push_back(Expr::call(Fn::mul, {residual, operands.read(add_steps(value, false))}));
    }

    Node result{passes::with_epilogue(*node.op, epilogue.substitute(inputs)),
                {codes_.at(node.inputs[0]), codes},
                node.outputs,
                node.layers};
    result.inputs.insert(result.inputs.end(), operands.values.begin() + 1, operands.values.end());
    return result;
  }

  bool is_bias(ValueId value, const Tensor& corrections, int axis, int rank) const {
    const std::optional<Tensor>& constant = graph_.values[value].constant;
    return constant && constant->count() == corrections.count() && constant->rank() >= rank - axis &&
           constant->shape().end()[axis - rank] == corrections.count();
  }

  ValueId corrected(ValueId bias, const Tensor& corrections) {
    const Tensor original = *graph_.values[bias].constant, sum(DType::f32, original.shape());
    Expr::call(Fn::add, {Expr::input(0, DType::f32), Expr::input(1, DType::f32)})
        .evaluate(std::array{original, corrections}, sum);
    const ValueId result = graph_.add_constant(sum);
    graph_.values[result].origins = graph_.values[bias].origins;
    return result;
  }

  /// One for each value of the float graph.
  using Flags = std::vector<bool>;

  Graph& graph_;
  const Scheme& scheme_;
  Flags needs_float_ = Flags(graph_.values.size()), is_factor_ = needs_float_, is_residual_ = needs_float_;
  std::map<ValueId, ValueId> codes_;
};

std::string scales_name(ValueId value) { return "scales of %" + std::to_string(value); }

/// The constant in a node that ends in quantize(anything * constant).
std::optional<Tensor> last_factor(const Graph& graph, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  const Expr* expr = elementwise ? &elementwise->expr : passes::epilogue_of(*node.op);
  if (!expr || expr->empty() || expr->terms().back().fn != Fn::quantize) return {};
  const Term &product = expr->terms()[expr->terms().back().args[0]], &factor = expr->terms()[product.args[1]];
  if (product.fn != Fn::mul || factor.fn != Fn::input) return {};
  return graph.values[node.inputs[factor.integer + (node.op->as<Product>() != nullptr)]].constant;
}

}  // namespace

bool is_residual(const Graph& graph, const Node& node, size_t index) {
  const Value& value = graph.values[node.inputs[index]];
  return node.op->as<Conv>() && index >= 2 && !value.constant && value.type == graph.type(node.outputs[0]);
}

Graph quantize(Graph graph, const Scheme& scheme) {
  Quantizing(graph, scheme).run();
  for (const auto pass : {passes::remove_dead, passes::hoist_quantizers, passes::fold_constants,
                          passes::fuse_elementwise, passes::fuse_epilogues}) {
    pass(graph);
    passes::remove_dead(graph);
  }
  std::vector<std::optional<Tensor>> scales;
  scales.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) scales.push_back(last_factor(graph, node));
  // This leaves the nodes in their places.
  passes::fold_quantizers(graph);
  passes::remove_dead(graph);
  for (size_t i = 0; i < scales.size(); ++i)
    if (scales[i]) graph.add_constant(*scales[i], scales_name(graph.nodes.at(i).outputs[0]));
  return graph;
}

std::optional<Tensor> scales_of(const Graph& graph, ValueId value) {
  if (!is_8bit(graph.type(value).dtype)) return {};
  const auto found = std::ranges::find(graph.values, scales_name(value), &Value::name);
  return found == graph.values.end() ? std::nullopt : found->constant;
}

}  // namespace burnish::compress
