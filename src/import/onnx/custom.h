#pragma once

#include "import/onnx/registry.h"

namespace burnish::onnx {

/// The converter for the operator that the user registered as `name`. Empty if there is none.
Converter custom_converter(const std::string& name);

}  // namespace burnish::onnx
