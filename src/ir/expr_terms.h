// For code that rebuilds an expression term by term.
#pragma once

#include "ir/expr.h"

namespace burnish::ir {

/// `term` as an expression. Its arguments are indices into `earlier`.
inline Expr rebuild(const Term& term, std::span<const Expr> earlier) {
  if (term.fn == Fn::input) return Expr::input(static_cast<int>(term.integer), term.dtype);
  if (term.fn == Fn::literal)
    return is_float(term.dtype) ? Expr::real(term.real, term.dtype) : Expr::integer(term.integer, term.dtype);
  if (term.fn == Fn::cast) return earlier[term.args[0]].cast(term.dtype);
  if (term.fn == Fn::quantize) return earlier[term.args[0]].quantize(term.dtype);
  std::vector<Expr> args(arity(term.fn));
  for (size_t i = 0; i < args.size(); ++i) args[i] = earlier[term.args[i]];
  return Expr::call(term.fn, args);
}

}  // namespace burnish::ir
