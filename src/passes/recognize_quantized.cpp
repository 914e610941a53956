// A quantised model spells an 8-bit product as a float one between dequantising and quantising nodes. This gives it the
// codes themselves, and writes each quantising node as a quantizer, which later passes fuse into the layer before.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"
#include "passes/passes.h"
#include "passes/quantizers.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

Expr in(int index, DType dtype = DType::f32) { return Expr::input(index, dtype); }
Expr call(Fn fn, const Expr& a, const Expr& b) { return Expr::call(fn, {a, b}); }

/// The operands of a node that quantises or dequantises.
struct Conversion {
  ValueId x, scale;
  std::optional<ValueId> zero;
};

bool computes(const Node& node, const Expr& expr) {
  return node.op->as<Elementwise>() && node.op->as<Elementwise>()->expr.text() == expr.text();
}

std::optional<Conversion> as_dequantizing(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || !is_8bit(graph.type(node.inputs[0]).dtype)) return {};
  const auto code = [&](int index) { return in(index, graph.type(node.inputs[0]).dtype).cast(DType::f32); };
  if (computes(node, call(Fn::mul, code(0), in(1)))) return Conversion{node.inputs[0], node.inputs[1]};
  if (computes(node, call(Fn::mul, call(Fn::sub, code(0), code(1)), in(2))))
    return Conversion{node.inputs[0], node.inputs[2], node.inputs[1]};
  return {};
}

std::optional<Conversion> as_quantizing(const Graph& graph, const Node& node) {
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if (!is_8bit(dtype)) return {};
  const Expr ratio = call(Fn::div, in(0), in(1)), steps = is_float(dtype) ? ratio : Expr::call(Fn::round, {ratio});
  if (computes(node, call(Fn::add, steps, Expr::real(0, DType::f32)).cast(dtype)))
    return Conversion{node.inputs[0], node.inputs[1]};
  if (computes(node, call(Fn::add, steps, in(2, dtype).cast(DType::f32)).cast(dtype)))
    return Conversion{node.inputs[0], node.inputs[1], node.inputs[2]};
  return {};
}

Tensor evaluated(const Sweep& sweep, const Node& node, std::span<const Tensor> inputs, DType dtype) {
  Tensor result(dtype, sweep.graph().sizes(node.outputs[0]));
  node.op->evaluate(inputs, {&result, 1});
  return result;
}

/// Constants are not folded yet, as that would lose the weights' codes.
std::optional<Tensor> constant_of(const Sweep& sweep, ValueId value) {
  const Node* node = sweep.producer(value);
  if (!node) return sweep.constant(value);
  if (!is_constant(sweep.type(value).shape) || !(node->op->as<ViewOp>() || node->op->as<Elementwise>())) return {};
  std::vector<Tensor> inputs;
  for (const ValueId input : node->inputs) {
    const std::optional<Tensor> constant = constant_of(sweep, input);
    if (!constant) return {};
    inputs.push_back(*constant);
  }
  return evaluated(sweep, *node, inputs, sweep.type(value).dtype);
}

std::optional<float> number_of(const Sweep& sweep, ValueId value) {
  if (product(sweep.type(value).shape) != 1) return {};
  const std::optional<Tensor> constant = constant_of(sweep, value);
  return constant ? std::optional(*constant->to(DType::f32).data<float>()) : std::nullopt;
}

Tensor scalar_of(float number, DType dtype = DType::f32) {
  const Tensor tensor(DType::f32, {});
  *tensor.data<float>() = number;
  return tensor.to(dtype);
}

/// value = (code - zero) * scale.
struct Grid {
  DType dtype;
  float scale;
  int zero;

  /// The same values with a zero of 0, if the other signedness has that.
  Grid centred() const {
    if (dtype == DType::u8 && zero == 128) return {DType::i8, scale, 0};
    return dtype == DType::i8 && zero == -128 ? Grid{DType::u8, scale, 0} : *this;
  }
  bool operator==(const Grid&) const = default;
};

std::optional<Grid> grid_of(const Sweep& sweep, const Conversion& conversion, DType dtype) {
  const std::optional<float> scale = number_of(sweep, conversion.scale),
                             zero = conversion.zero ? number_of(sweep, *conversion.zero) : 0;
  if (!scale || !zero || *scale <= 0 || !std::isnormal(1 / *scale) || (is_float(dtype) && *zero != 0)) return {};
  return Grid{dtype, *scale, static_cast<int>(*zero)};
}

/// Both are f32, and of the weights' shape. The codes have had their zero points taken off.
struct Weights {
  Tensor codes, scales;
  bool is_fp8;
};

std::optional<Weights> weights_of(const Sweep& sweep, ValueId value) {
  const Node* node = sweep.producer(value);
  if (!node || !is_constant(sweep.type(value).shape)) return {};
  if (node->op->as<ViewOp>()) {
    std::optional<Weights> weights = weights_of(sweep, node->inputs[0]);
    if (weights)
      for (Tensor* tensor : {&weights->codes, &weights->scales})
        *tensor = evaluated(sweep, *node, {tensor, 1}, DType::f32);
    return weights;
  }
  const std::optional<Conversion> conversion = as_dequantizing(sweep.graph(), *node);
  if (!conversion) return {};
  const std::optional<Tensor> codes = constant_of(sweep, conversion->x), scales = constant_of(sweep, conversion->scale),
                              zeros = conversion->zero ? constant_of(sweep, *conversion->zero) : scalar_of(0);
  if (!codes || !scales || !zeros) return {};
  const Sizes shape = sweep.graph().sizes(value);
  Weights weights{Tensor(DType::f32, shape), Tensor(DType::f32, shape), is_float(codes->dtype())};
  call(Fn::sub, in(0), in(1)).evaluate(std::array{codes->to(DType::f32), zeros->to(DType::f32)}, weights.codes);
  in(0).evaluate(std::array{*scales}, weights.scales);
  return weights;
}

/// Whether the codes fit an 8-bit product, with one scale for each filter.
bool suits_product(const Weights& weights, DType dtype) {
  const Tensor back = weights.codes.to(dtype).to(DType::f32);
  const float *codes = weights.codes.data<float>(), *scales = weights.scales.data<float>();
  const int64_t depth = back.count() / back.shape()[0];
  for (int64_t i = 0; i < back.count(); ++i)
    if (back.data<float>()[i] != codes[i] || scales[i] != scales[i - i % depth]) return false;
  return true;
}

class Recognizer {
 public:
  Replacement visit(Sweep& sweep, const Node& node) {
    if (node.op->as<Product>()) return multiply_codes(sweep, node);
    if (const auto conversion = as_dequantizing(sweep.graph(), node)) return dequantize(sweep, node, *conversion);
    if (passes_8bit(*node.op)) pass_on(sweep, node);
    return std::nullopt;
  }

 private:
  struct Coded {
    ValueId codes;
    Grid grid;
  };

  Replacement dequantize(Sweep& sweep, const Node& node, const Conversion& conversion) {
    const std::optional<Grid> grid = grid_of(sweep, conversion, sweep.type(conversion.x).dtype);
    if (!grid || constant_of(sweep, conversion.x)) return std::nullopt;
    const Coded coded{recoded(sweep, conversion.x, grid->centred().dtype), grid->centred()};
    Expr steps = in(0, coded.grid.dtype).cast(DType::f32);
    if (coded.grid.zero != 0) steps = call(Fn::sub, steps, Expr::real(coded.grid.zero, DType::f32));
    const ValueId scale = sweep.add_constant(scalar_of(grid->scale), {});
    const ValueId result = sweep.add(Elementwise(call(Fn::mul, steps, in(1))), {coded.codes, scale}, node.layers);
    coded_.emplace(result, coded);
    return result;
  }

  /// `codes` as `dtype`, which is their own type, or the other signedness with every code moved by 128.
  ValueId recoded(Sweep& sweep, ValueId codes, DType dtype) {
    if (!recoded_.contains({codes, dtype})) recoded_[{codes, dtype}] = recode(sweep, codes, dtype);
    return recoded_.at({codes, dtype});
  }

  ValueId recode(Sweep& sweep, ValueId codes, DType dtype) {
    const DType own = sweep.type(codes).dtype;
    const int shift = dtype == own ? 0 : dtype == DType::u8 ? 128 : -128;
    const Node* maker = sweep.producer(codes);
    if (maker && passes_8bit(*maker->op)) {
      std::vector<ValueId> inputs = maker->inputs;
      for (ValueId& input : inputs) input = recoded(sweep, input, dtype);
      return sweep.add_node(maker->op, inputs, maker->layers);
    }
    const std::optional<Conversion> conversion = maker ? as_quantizing(sweep.graph(), *maker) : std::nullopt;
    if (const std::optional<Grid> given = conversion ? grid_of(sweep, *conversion, own) : std::nullopt) {
      const Grid grid{dtype, given->scale, given->zero + shift};
      if (const auto earlier = coded_.find(conversion->x); earlier != coded_.end() && earlier->second.grid == grid)
        return earlier->second.codes;
      const ValueId factor = sweep.add_constant(scalar_of(1 / grid.scale), {});
      return sweep.add(Elementwise(quantizer(dtype, grid.zero)), {conversion->x, factor}, maker->layers);
    }
    if (shift == 0) return codes;
    const Expr moved = call(Fn::add, in(0, own).cast(DType::f32), Expr::real(shift, DType::f32));
    return sweep.add(Elementwise(moved.quantize(dtype)), {codes}, {});
  }

  /// A node that only moves dequantised values of one grid may as well move their codes.
  void pass_on(Sweep& sweep, const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      if (!coded_.contains(input) || coded_.at(input).grid != coded_.at(node.inputs[0]).grid) return;
      inputs.push_back(coded_.at(input).codes);
    }
    coded_.emplace(node.outputs[0],
                   Coded{sweep.add_node(node.op, inputs, node.layers), coded_.at(node.inputs[0]).grid});
  }

  Replacement multiply_codes(Sweep& sweep, const Node& node) {
    if (!coded_.contains(node.inputs[0])) return std::nullopt;
    auto [x, grid] = coded_.at(node.inputs[0]);
    const std::optional<Weights> weights = weights_of(sweep, node.inputs[1]);
    const DType dtype = is_float(grid.dtype) ? grid.dtype : DType::i8;
    const auto* conv = node.op->as<Conv>();
    if (!weights || weights->is_fp8 != is_float(dtype) || (!conv && weights->codes.rank() != 2) ||
        weights->codes.count() == 0 || !suits_product(*weights, dtype))
      return std::nullopt;

    // The sum of (code - zero) * weight is that of code * weight, less a constant for each filter.
    Sizes shape(conv ? weights->codes.rank() - 1 : 1, 1);
    const int64_t filters = shape[0] = weights->codes.shape()[0], depth = weights->codes.count() / filters;
    const Tensor scales(DType::f32, shape), shifts(DType::f32, shape);
    for (int64_t k = 0; k < filters; ++k) {
      const float* codes = weights->codes.data<float>() + k * depth;
      const float scale = scales.data<float>()[k] = grid.scale * weights->scales.data<float>()[k * depth];
      shifts.data<float>()[k] = static_cast<float>(-grid.zero * std::accumulate(codes, codes + depth, 0.0) * scale);
    }
    OpPtr op = node.op;
    if (conv && grid.zero != 0) std::tie(op, x) = padded_with(sweep, *conv, x, grid.zero);

    std::vector<ValueId> inputs{x, sweep.add_constant(weights->codes.to(dtype), {}), sweep.add_constant(scales, {})};
    std::vector<Expr> arguments{call(Fn::mul, in(0), in(1))};
    if (grid.zero != 0) {
      arguments[0] = call(Fn::add, arguments[0], in(2));
      inputs.push_back(sweep.add_constant(shifts, {}));
    }
    for (const ValueId operand : std::span(node.inputs).subspan(2)) {
      arguments.push_back(in(static_cast<int>(inputs.size()) - 1, sweep.type(operand).dtype));
      inputs.push_back(operand);
    }
    const Expr& epilogue = *epilogue_of(*op);
    return sweep.add_node(with_epilogue(*op, epilogue.empty() ? arguments[0] : epilogue.substitute(arguments)), inputs,
                          node.layers);
  }

  /// The convolution without its padding, and its input padded with `code`.
  static std::pair<OpPtr, ValueId> padded_with(Sweep& sweep, Conv conv, ValueId x, int code) {
    Pad pad;
    pad.before = pad.after = {0, 0};
    for (Dim& size : conv.sliding.pads_before) pad.before.push_back(std::exchange(size, 0));
    for (Dim& size : conv.sliding.pads_after) pad.after.push_back(std::exchange(size, 0));
    if (!all_equal(pad.before, 0) || !all_equal(pad.after, 0))
      x = sweep.add(pad, {x, sweep.add_constant(scalar_of(static_cast<float>(code), sweep.type(x).dtype), {})}, {});
    return {std::make_shared<Conv>(std::move(conv)), x};
  }

  /// By the floats that they stand for.
  std::map<ValueId, Coded> coded_;
  std::map<std::pair<ValueId, DType>, ValueId> recoded_;
};

}  // namespace

void recognize_quantized(Graph& graph) {
  const auto has_8bit_product = [](const Graph& candidate) {
    return std::ranges::any_of(candidate.nodes, [&](const Node& node) {
      return node.op->as<Product>() && is_8bit(candidate.type(node.inputs[1]).dtype);
    });
  };
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return as_dequantizing(graph, node).has_value(); }))
    return;
  // A quantizer may round a tie the other way, which is only worth it for 8-bit products.
  Graph rewritten = graph;
  Recognizer recognizer;
  Sweep::run(rewritten, [&](Sweep& sweep, const Node& node) { return recognizer.visit(sweep, node); });
  if (has_8bit_product(rewritten)) graph = std::move(rewritten);
}

}  // namespace burnish::passes
