#pragma once

#include <cmath>

#include "base/message.h"
#include "ir/expr.h"

namespace burnish::lower {

/// `number` in the type of what it is combined with. Throws if that is an integer type and it is not whole.
inline ir::Expr literal(double number, DType dtype) {
  if (is_float(dtype)) return ir::Expr::real(number, dtype);
  if (number != std::floor(number) || std::abs(number) >= 0x1p63)
    fail("its input is {}, which cannot hold {}; cast it first", to_string(dtype), number);
  return ir::Expr::integer(static_cast<int64_t>(number), dtype);
}

}  // namespace burnish::lower
