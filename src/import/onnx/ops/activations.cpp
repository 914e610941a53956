// Activations that have parameters or are composed of several functions, and operators that do nothing in inference.
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

Value leaky_relu(NodeContext& node) { return emit(call(Fn::leaky_relu, {node.input(0), node.real("alpha", 0.01F)})); }

Value parametric_relu(NodeContext& node) {
  node.require_opset(7);
  const Value x = node.input(0);
  return emit(select(less(x, 0.0), x * node.input(1), x));
}

Value thresholded_relu(NodeContext& node) {
  const Value x = node.input(0);
  return emit(select(less(node.real("alpha", 1), x), x, 0.0));
}

Formula exponential_unit(const Formula& x, const Formula& exponent, double alpha) {
  return select(less(0.0, x), x, (exp(exponent) - 1.0) * alpha);
}

Value elu(NodeContext& node) {
  const Value x = node.input(0);
  return emit(exponential_unit(x, x, node.real("alpha", 1)));
}

Value celu(NodeContext& node) {
  const Value x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return emit(exponential_unit(x, x / alpha, alpha));
}

Value selu(NodeContext& node) {
  const Value x = node.input(0);
  return emit(exponential_unit(x, x, node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F));
}

Formula gelu(NodeContext& node) {
  return call(node.choice("approximate", {"none", "tanh"}) == 0 ? Fn::gelu : Fn::gelu_tanh, {node.input(0)});
}

Value hard_sigmoid(NodeContext& node) {
  const Formula line = node.input(0) * node.real("alpha", 0.2F) + node.real("beta", 0.5F);
  return emit(call(Fn::min, {call(Fn::max, {line, 0.0}), 1.0}));
}

Formula swish(NodeContext& node) {
  const Value x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? call(Fn::silu, {x}) : x * call(Fn::sigmoid, {x * alpha});
}

Value gated(NodeContext& node, const Formula& gate) {
  require_shape("input B", node.input(1), node.input(0).shape());
  return emit(gate * node.input(1));
}

Value mish(NodeContext& node) {
  const Value x = node.input(0);
  return emit(x * call(Fn::tanh, {call(Fn::softplus, {x})}));
}

Value softsign(NodeContext& node) { return emit(node.input(0) / (abs(node.input(0)) + 1.0)); }

Value shrink(NodeContext& node) {
  const Value x = node.input(0);
  const double bias = node.real("bias", 0), threshold = node.real("lambd", 0.5F);
  return emit(select(less(x, -threshold), x + bias, select(less(threshold, x), x - bias, 0.0)));
}

Value dropout(NodeContext& node) {
  node.require_opset(7);
  if (node.optional_input(2) && node.number(2) != 0) fail("it is in training mode; export the model in eval mode");
  // The ratio and the seed matter only in training.
  node.ignore("ratio");
  node.ignore("seed");
  node.optional_input(1);
  const Value x = node.input(0);
  const Tensor kept = make_tensor<double>(DType::f64, {}, {1}).to(node.opset() < 10 ? x.dtype() : DType::boolean);
  node.set_output(1, expand(node.builder().constant(kept), x.shape()));
  return x;
}

}  // namespace

void register_activations(Registry& registry) {
  registry["Celu"] = celu;
  registry["Dropout"] = dropout;
  registry["Elu"] = elu;
  registry["GeGLU"] = [](NodeContext& node) { return gated(node, gelu(node)); };
  registry["Gelu"] = [](NodeContext& node) { return emit(gelu(node)); };
  registry["HardSigmoid"] = hard_sigmoid;
  registry["Identity"] = [](NodeContext& node) { return node.input(0); };
  registry["LeakyRelu"] = leaky_relu;
  registry["Mish"] = mish;
  registry["PRelu"] = parametric_relu;
  registry["Selu"] = selu;
  registry["Shrink"] = shrink;
  registry["Softsign"] = softsign;
  registry["SwiGLU"] = [](NodeContext& node) { return gated(node, swish(node)); };
  registry["Swish"] = [](NodeContext& node) { return emit(swish(node)); };
  registry["ThresholdedRelu"] = thresholded_relu;
}

}  // namespace burnish::onnx
