#pragma once

#include "import/lower/builder.h"

namespace burnish::onnx {

/// `ir::MatMul`, whose result keeps the factors' type even if that is an 8-bit one.
lower::Value product_with_transposed(lower::Value a, lower::Value b);
/// NumPy's `matmul`.
lower::Value matrix_product(lower::Value a, lower::Value b);

}  // namespace burnish::onnx
