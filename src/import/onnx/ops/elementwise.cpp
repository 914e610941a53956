// Arithmetic, comparisons, logic and casts.
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

Converter direct(Fn fn) {
  return [fn](NodeContext& node) {
    std::vector<Formula> args;
    args.reserve(ir::arity(fn));
    for (int i = 0; i < ir::arity(fn); ++i) args.emplace_back(node.input(i));
    return emit(call(fn, args));
  };
}

Converter swapped(Fn fn) {
  return [fn](NodeContext& node) { return emit(call(fn, {node.input(1), node.input(0)})); };
}

/// A node for each input after the first, so that no expression grows with their number.
Value combine(Fn fn, const std::vector<Value>& inputs) {
  Value result = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) result = emit(call(fn, {result, inputs[i]}));
  return result;
}

Converter variadic(Fn fn) {
  return [fn](NodeContext& node) { return combine(fn, node.inputs()); };
}

Value mean(NodeContext& node) {
  const std::vector<Value> inputs = node.inputs();
  return emit(combine(Fn::add, inputs) / static_cast<double>(inputs.size()));
}

Value power(NodeContext& node) {
  const Value base = node.input(0), exponent = node.input(1);
  const DType dtype = is_float(exponent.dtype()) && !is_float(base.dtype()) ? DType::f64 : base.dtype();
  return emit(cast(call(Fn::pow, {cast(base, dtype), cast(exponent, dtype)}), base.dtype()));
}

Value modulo(NodeContext& node) { return direct(node.flag("fmod") ? Fn::fmod : Fn::mod)(node); }

Value reciprocal(NodeContext& node) { return emit(1.0 / node.input(0)); }

Value is_infinite(NodeContext& node) {
  const Value x = node.input(0);
  Formula result = call(Fn::is_inf, {x});
  if (!node.flag("detect_negative", true)) result = call(Fn::logical_and, {result, less(0.0, x)});
  if (!node.flag("detect_positive", true)) result = call(Fn::logical_and, {result, less(x, 0.0)});
  return emit(result);
}

Value clip(NodeContext& node) {
  Formula x = node.input(0);
  const auto limit = [&](Fn fn, std::string_view name, int index) {
    if (node.opset() < 11) {
      if (const auto bound = node.attribute<double>(name)) x = call(fn, {x, *bound});
    } else if (const auto bound = node.optional_input(index)) {
      x = call(fn, {x, scalar(*bound)});
    }
  };
  limit(Fn::max, "min", 1);
  limit(Fn::min, "max", 2);
  return emit(x);
}

Value convert(NodeContext& node, DType dtype) {
  if (!node.flag("saturate", true) && dtype == DType::f8e4m3)
    fail("it must saturate when it makes {}", to_string(dtype));
  node.ignore("round_mode");  // It bears only on a type that is refused.
  return emit(cast(node.input(0), dtype));
}

}  // namespace

void register_elementwise(Registry& registry) {
  const std::pair<const char*, Fn> same_meaning[] = {
      {"Abs", Fn::abs},         {"Add", Fn::add},           {"And", Fn::logical_and},
      {"Ceil", Fn::ceil},       {"Cos", Fn::cos},           {"Div", Fn::div},
      {"Equal", Fn::equal},     {"Erf", Fn::erf},           {"Exp", Fn::exp},
      {"Floor", Fn::floor},     {"IsNaN", Fn::is_nan},      {"Less", Fn::less},
      {"Log", Fn::log},         {"Mul", Fn::mul},           {"LessOrEqual", Fn::less_equal},
      {"Neg", Fn::neg},         {"Not", Fn::logical_not},   {"Or", Fn::logical_or},
      {"Round", Fn::round},     {"Sign", Fn::sign},         {"Sin", Fn::sin},
      {"Sqrt", Fn::sqrt},       {"Sub", Fn::sub},           {"Where", Fn::select},
      {"Xor", Fn::logical_xor}, {"Relu", Fn::relu},         {"Sigmoid", Fn::sigmoid},
      {"Tanh", Fn::tanh},       {"Softplus", Fn::softplus}, {"HardSwish", Fn::hardswish},
      {"Log1p", Fn::log1p},     {"Expm1", Fn::expm1},       {"Tan", Fn::tan},
      {"Asin", Fn::asin},       {"Acos", Fn::acos},         {"Atan", Fn::atan},
      {"Sinh", Fn::sinh},       {"Cosh", Fn::cosh},         {"Asinh", Fn::asinh},
      {"Acosh", Fn::acosh},     {"Atanh", Fn::atanh}};
  for (const auto& [name, fn] : same_meaning) registry[name] = direct(fn);
  registry["Cast"] = [](NodeContext& node) { return convert(node, to_dtype(node.required<int64_t>("to"))); };
  registry["CastLike"] = [](NodeContext& node) { return convert(node, node.input(1).dtype()); };
  registry["Clip"] = clip;
  registry["Greater"] = swapped(Fn::less);
  registry["GreaterOrEqual"] = swapped(Fn::less_equal);
  registry["IsInf"] = is_infinite;
  registry["Max"] = variadic(Fn::max);
  registry["Mean"] = mean;
  registry["Min"] = variadic(Fn::min);
  registry["Mod"] = modulo;
  registry["Pow"] = power;
  registry["Reciprocal"] = reciprocal;
  registry["Sum"] = variadic(Fn::add);
}

}  // namespace burnish::onnx
