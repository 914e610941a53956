// How long work lets other Python threads run, and hears of Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include "burnish/interrupt.h"
#include "burnish/log.h"

namespace burnish::python {

/// Releases the GIL while it lives. Python's signal handlers go on running, and an exception from one stops the work.
class Interruptible {
  static void run_signal_handlers() {
    if (gettid() != getpid()) return;  // only the main thread runs them, so no other need wait for the GIL
    const nanobind::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }

  InterruptScope scope_{run_signal_handlers};
  nanobind::gil_scoped_release released_;
};

using WithoutGil = nanobind::call_guard<Interruptible>;

/// Passes progress on to `callback` unless it is None. `callback` must outlive it.
inline ProgressCallback to_progress(nanobind::handle callback) {
  if (callback.is_none()) return {};
  return [callback](std::string_view stage, size_t done, size_t total) {
    const nanobind::gil_scoped_acquire acquired;
    callback(stage, done, total);
  };
}

}  // namespace burnish::python
