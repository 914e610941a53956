#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "burnish/log.h"

namespace burnish::python {

/// Passes progress on to `callback` unless it is None, and lets Ctrl-C cancel the work. `callback` must outlive it.
inline ProgressCallback interruptible(nanobind::handle callback) {
  return [callback](std::string_view stage, size_t done, size_t total) {
    const nanobind::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    if (!callback.is_none()) callback(stage, done, total);
  };
}

}  // namespace burnish::python
