#include "import/lower/formula.h"

#include <algorithm>

#include "import/lower/literal.h"
#include "ir/ops/elementwise.h"

namespace burnish::lower {

Formula call(ir::Fn fn, const std::vector<Formula>& args) {
  const auto typed = std::find_if(args.rbegin(), args.rend(), [](const Formula& arg) { return !arg.expr_.empty(); });
  Formula result = 0.0;
  std::vector<ir::Expr> exprs;
  for (const Formula& arg : args) {
    std::vector<ir::Expr> renumbered;
    for (const Value& input : arg.inputs_) {
      const size_t index = std::ranges::find(result.inputs_, input.id(), &Value::id) - result.inputs_.begin();
      if (index == result.inputs_.size()) result.inputs_.push_back(input);
      renumbered.push_back(ir::Expr::input(index, input.dtype()));
    }
    exprs.push_back(arg.expr_.empty() ? literal(arg.number_, typed->dtype()) : arg.expr_.substitute(renumbered));
  }
  result.expr_ = ir::Expr::call(fn, exprs);
  return result;
}

Formula cast(Formula x, DType dtype) {
  if (x.dtype() != dtype) x.expr_ = x.expr_.cast(dtype);
  return x;
}

Value emit(const Formula& formula) {
  if (formula.expr_.terms().size() == 1) return formula.inputs_.front();
  return add_node(ir::Elementwise(formula.expr_), formula.inputs_);
}

Formula widen(const Formula& x) { return is_float(x.dtype()) && size_of(x.dtype()) < 4 ? cast(x, DType::f32) : x; }

Value reduce(ir::ReduceKind kind, const Formula& x, Sizes axes) {
  std::ranges::sort(axes);
  return axes.empty() ? emit(x) : add_node(ir::Reduce(kind, std::move(axes)), {emit(x)});
}

}  // namespace burnish::lower
