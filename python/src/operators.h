#pragma once

#include <nanobind/nanobind.h>

namespace burnish::python {

/// Adds `Dimension`, the registry of custom operators, and `Network.custom`. It comes after `bind_network`.
void bind_operators(nanobind::module_& module);

}  // namespace burnish::python
