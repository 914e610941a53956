#include "ir/ops/checks.h"

#include "base/message.h"

namespace burnish::ir {

void require_input_count(std::span<const TensorType> inputs, size_t count) {
  if (inputs.size() != count) fail("expected {} input{}, but got {}", count, count == 1 ? "" : "s", inputs.size());
}

void require_float(const TensorType& input) {
  if (!is_float(input.dtype)) fail("expected a float input, but got {}", to_string(input.dtype));
}

void require_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype)
    fail("expected inputs of one type, but got {} and {}", to_string(a.dtype), to_string(b.dtype));
}

void require_axis(int64_t axis, const TensorType& input) {
  if (axis < 0 || axis >= input.rank()) fail("an input of shape {} has no axis {}", shape_text(input.shape), axis);
}

void require_entry_count(std::string_view what, size_t count, size_t expected) {
  if (count != expected) fail("expected {} to have {} entries, but got {}", what, expected, count);
}

void require_not_negative(std::string_view what, const Shape& sizes) {
  for (const Dim& size : sizes)
    if (size.is_constant() && size.value() < 0) fail("{} cannot be negative, but got {}", what, shape_text(sizes));
}

void require_valid_shape(const Shape& shape) {
  // These leave room for sums of sizes and byte counts, so that no backend need check its arithmetic.
  constexpr size_t kMaxRank = 64;
  constexpr double kMaxElements = 0x1p48;
  if (shape.size() > kMaxRank) fail("a tensor has {} axes, past the limit of {}", shape.size(), kMaxRank);
  require_not_negative("sizes", shape);
  double count = 1;
  for (const Dim& size : shape)
    if (size.is_constant() && size != 0) count *= static_cast<double>(size.value());
  if (count > kMaxElements) fail("shape {} has too many elements: the limit is 2^48", shape_text(shape));
}

void require_broadcasts_to(const Shape& shape, const Shape& target) {
  bool fits = shape.size() <= target.size();
  for (size_t back = 1; fits && back <= shape.size(); ++back) {
    const Dim &size = shape[shape.size() - back], &wanted = target[target.size() - back];
    fits = size == 1 || !known_different(size, wanted) || !known_different(size, 1);
  }
  if (!fits) fail("shape {} does not broadcast to {}", shape_text(shape), shape_text(target));
}

size_t spatial_axes(const Shape& input) {
  if (input.size() < 3 || input.size() > 5)
    fail("expected an input with a batch, channels and 1 to 3 spatial axes, but got shape {}", shape_text(input));
  return input.size() - 2;
}

void require_expr_inputs(const Expr& expr, std::span<const TensorType> inputs) {
  for (const Term& term : expr.terms()) {
    if (term.fn != Fn::input) continue;
    if (term.integer >= inputs.size())
      fail("the expression reads input {}, but has only {}", term.integer, inputs.size());
    if (inputs[term.integer].dtype != term.dtype)
      fail("the expression reads input {} as {}, but it is {}", term.integer, to_string(term.dtype),
           to_string(inputs[term.integer].dtype));
  }
}

void require_epilogue(const Expr& epilogue, std::span<const TensorType> operands) {
  require_expr_inputs(epilogue, operands);
  for (const TensorType& operand : operands) require_broadcasts_to(operand.shape, operands[0].shape);
  if (epilogue.dtype() != operands[0].dtype && !(is_float(operands[0].dtype) && is_8bit(epilogue.dtype())))
    fail("the epilogue must give {}, but gives {}", to_string(operands[0].dtype), to_string(epilogue.dtype()));
}

}  // namespace burnish::ir
