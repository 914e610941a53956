#include "cuda/tactics/library_epilogue.h"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/tactic.h"
#include "cuda/tactics/filters.h"

namespace burnish::cuda {
namespace {

using ir::Fn;
using Terms = std::vector<ir::Term>;

/// The term that the last one rectifies, if it does.
std::optional<int> rectified_term(const Terms& terms) {
  const ir::Term& last = terms.back();
  if (last.fn == Fn::relu) return last.args[0];
  if (last.fn != Fn::max) return std::nullopt;
  for (const int side : {0, 1})
    if (const ir::Term& bound = terms[last.args[side]]; bound.fn == Fn::literal && bound.real == 0)
      return last.args[1 - side];
  return std::nullopt;
}

/// Lists the inputs that a term adds up. False if it does anything else, or adds more than a library could.
bool collect_addends(const Terms& terms, int index, Sizes& inputs) {
  const ir::Term& term = terms[index];
  if (term.fn == Fn::add)
    return collect_addends(terms, term.args[0], inputs) && collect_addends(terms, term.args[1], inputs);
  inputs.push_back(term.integer);
  return term.fn == Fn::input && inputs.size() <= 3;
}

/// The first row of a constant, as a constant of its own.
Operand packed_row(const Operand& constant, DType dtype) {
  const Operand row = constant.first_row();
  const std::string packing = fmt::format("{} row {}", row.view_name(), to_string(dtype));
  return packed_operand(row.memory->source, packing, dtype, row.shape,
                        [row, dtype] { return host_view(row).to(dtype); });
}

std::optional<Operand> as_bias(const Operand& operand, DType dtype) {
  const MatrixLayout layout(operand, false);
  if (std::ranges::any_of(layout.strides, [](int64_t stride) { return stride != 0; })) return std::nullopt;
  if (operand.is_constant()) return packed_row(operand, dtype);
  if (operand.is_callers() || operand.dtype != dtype || layout.column_stride != 1 ||
      Argument::of(operand).byte_offset % kVectorBytes != 0)
    return std::nullopt;
  return operand.viewed({{layout.columns}, {1}, operand.offset});
}

std::optional<Operand> as_residual(const Operand& operand, DType dtype) {
  if (operand.is_callers() || operand.dtype != dtype || !has_even_rows(operand)) return std::nullopt;
  return operand;
}

}  // namespace

bool has_even_rows(const Operand& operand) {
  const MatrixLayout layout(operand, false);
  return layout.column_stride == 1 && layout.sizes.size() <= 1 && layout.pitch() >= layout.columns;
}

std::optional<LibraryEpilogue> match_library_epilogue(const Epilogue& epilogue) {
  const Operand& y = epilogue.y;
  if (y.is_callers() || (y.dtype != DType::f16 && y.dtype != DType::f32) || !has_even_rows(y)) return std::nullopt;

  const Terms& terms = epilogue.expr.terms();
  const std::optional<int> rectified = rectified_term(terms);
  Sizes addends;
  if (!collect_addends(terms, rectified.value_or(terms.size() - 1), addends) || std::erase(addends, 0) != 1)
    return std::nullopt;

  // With the sum gone, input 0 stands for "none". A tensor of one row can play either part, so both ways are tried.
  addends.resize(2);
  for (const int side : {0, 1}) {
    const int64_t bias = addends[side], residual = addends[1 - side];
    LibraryEpilogue match{.y = y, .relu = rectified.has_value()};
    if (bias) match.bias = as_bias(epilogue.operands[bias - 1], y.dtype);
    if (residual) match.residual = as_residual(epilogue.operands[residual - 1], y.dtype);
    if ((!bias || match.bias) && (!residual || match.residual)) return match;
  }
  return std::nullopt;
}

}  // namespace burnish::cuda
