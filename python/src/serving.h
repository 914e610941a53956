#pragma once

#include <nanobind/nanobind.h>

namespace burnish::python {

/// Adds what `burnish.serve` needs beyond running an engine.
void bind_serving(nanobind::module_& module);

}  // namespace burnish::python
