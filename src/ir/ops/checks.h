// What shape rules have in common. Each check throws only for what is wrong whatever the symbols are.
#pragma once

#include <span>
#include <string_view>

#include "ir/op.h"

namespace burnish::ir {

void require_input_count(std::span<const TensorType> inputs, size_t count);
void require_float(const TensorType& input);
void require_same_dtype(const TensorType& a, const TensorType& b);
void require_axis(int64_t axis, const TensorType& input);
/// For an attribute named `what`, which has `count` entries.
void require_entry_count(std::string_view what, size_t count, size_t expected);
void require_not_negative(std::string_view what, const Shape& sizes);
/// No size is negative, and the numbers of axes and elements are within their limits.
void require_valid_shape(const Shape& shape);
void require_broadcasts_to(const Shape& shape, const Shape& target);
/// How many axes follow N and C. Throws unless there are 1 to 3.
size_t spatial_axes(const Shape& input);
/// Every input that `expr` reads is in `inputs`, with the type that it expects.
void require_expr_inputs(const Expr& expr, std::span<const TensorType> inputs);
/// `epilogue` keeps the type of operand 0 or turns a float into an 8-bit type, and the other operands broadcast to it.
void require_epilogue(const Expr& epilogue, std::span<const TensorType> operands);

}  // namespace burnish::ir
