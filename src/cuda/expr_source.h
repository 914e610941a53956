// Types and expressions as device source.
#pragma once

#include <string>
#include <vector>

#include "ir/expr.h"

namespace burnish::cuda {

/// The device type that stores a `dtype`.
std::string type_source(DType dtype);

/// Statements that compute `expr` of `inputs`, which are source too, and assign it to `result`, which will be `stored`
/// in that type.
std::string expr_source(const ir::Expr& expr, const std::vector<std::string>& inputs, std::string_view result,
                        DType stored);

/// The type of that `result`.
std::string result_source(const ir::Expr& expr, DType stored);

}  // namespace burnish::cuda
