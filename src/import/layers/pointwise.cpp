// The layers that compute each element on its own.
#include "base/message.h"
#include "import/layers/definition.h"
#include "import/lower/literal.h"
#include "ir/ops/elementwise.h"

namespace burnish {
namespace {

using ir::Expr;
using ir::Fn;
using nn::Activation;
using nn::Scope;
using nn::Value;

Expr with_number(Fn fn, const Expr& x, double value) { return Expr::call(fn, {x, lower::literal(value, x.dtype())}); }
Expr clamp(const Expr& x, double most) { return with_number(Fn::min, with_number(Fn::max, x, 0), most); }

/// The scalar function that is spelled as `kind` is.
template <class Enum>
Fn namesake(Enum kind) {
#define BURNISH_MATCH(name, arity) \
  if (nn::name_of(kind) == #name) return Fn::name;
  BURNISH_FUNCTIONS(BURNISH_MATCH)
#undef BURNISH_MATCH
  fail("there is no function called {}", nn::name_of(kind));
}

Expr activate(const Expr& x, Activation kind, std::optional<double> alpha) {
  if (alpha && kind != Activation::leaky_relu && kind != Activation::elu) fail("{} takes no alpha", name_of(kind));
  switch (kind) {
    case Activation::relu6:
      return clamp(x, 6);
    case Activation::leaky_relu:
      return with_number(Fn::leaky_relu, x, alpha.value_or(0.01));
    case Activation::elu: {
      const Expr below = with_number(Fn::mul, with_number(Fn::sub, Expr::call(Fn::exp, {x}), 1), alpha.value_or(1));
      return Expr::call(Fn::select, {with_number(Fn::less, x, 0), below, x});
    }
    case Activation::hardsigmoid:
      return clamp(with_number(Fn::add, with_number(Fn::mul, x, 1.0 / 6), 0.5), 1);
    case Activation::mish:
      return Expr::call(Fn::mul, {x, Expr::call(Fn::tanh, {Expr::call(Fn::softplus, {x})})});
    default:
      return Expr::call(namesake(kind), {x});
  }
}

/// The layer that applies `formula` to each element of its one input.
template <class Formula>
nn::Definition::Function map_elements(Formula formula) {
  return [formula](const Scope& scope) {
    return scope.add(ir::Elementwise(formula(Expr::input(0, scope.dtype()))), {scope.x()});
  };
}

}  // namespace

Value Network::activation(const Value& x, Activation kind, std::optional<double> alpha) {
  return edit().add_unnamed(name_of(kind), {x}, map_elements([=](const Expr& e) { return activate(e, kind, alpha); }));
}

Value Network::unary(const Value& x, nn::Unary kind) {
  return edit().add_unnamed(name_of(kind), {x}, map_elements([=](const Expr& e) {
                              if (kind == nn::Unary::reciprocal)
                                return Expr::call(Fn::div, {lower::literal(1, e.dtype()), e});
                              return Expr::call(namesake(kind), {e});
                            }));
}

Value Network::elementwise(const Value& a, const Value& b, nn::Binary kind) {
  return edit().add_unnamed(name_of(kind), {a, b}, [=](const Scope& scope) {
    return scope.graph.call(namesake(kind), scope.inputs, scope.layers);
  });
}

Value Network::elementwise(const Value& a, double b, nn::Binary kind) {
  return edit().add_unnamed(name_of(kind), {a},
                            map_elements([=](const Expr& e) { return with_number(namesake(kind), e, b); }));
}

Value Network::cast(const Value& x, DType dtype) {
  return edit().add_unnamed("cast", {x}, map_elements([=](const Expr& e) { return e.cast(dtype); }));
}

}  // namespace burnish
