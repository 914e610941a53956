#pragma once

#include <nanobind/nanobind.h>

namespace burnish::python {

void bind_prune(nanobind::module_& module);

}  // namespace burnish::python
