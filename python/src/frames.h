#pragma once

#include <nanobind/nanobind.h>

namespace burnish::python {

/// Adds `Frames` and `frame_mapping`.
void bind_frames(nanobind::module_& module);

}  // namespace burnish::python
