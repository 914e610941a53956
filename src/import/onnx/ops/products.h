#pragma once

#include "import/lower/builder.h"

namespace burnish::onnx {

/// NumPy's `matmul`.
lower::Value matrix_product(lower::Value a, lower::Value b);

}  // namespace burnish::onnx
