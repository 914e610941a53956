#pragma once

#include <nanobind/nanobind.h>

#include "burnish/engine.h"

namespace burnish::python {

namespace nb = nanobind;

/// `source` is None; a pair of a path and a recipe's text or None; or a function that takes the model's inputs and
/// gives an iterable of lists of arrays. It must outlive the result. The caller holds the GIL.
Samples to_samples(nb::handle source, const Metadata& metadata);

/// Sets the options from None or a `burnish._samples.Calibration`, which must outlive them.
void set_calibration(BuildOptions& options, nb::handle calibration, const Network& network);

void bind_precision(nb::module_& module);

}  // namespace burnish::python
