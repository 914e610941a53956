#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "burnish/network.h"

namespace burnish::python {

namespace nb = nanobind;

/// Adds `Network`, `Value`, `read_wts` and `write_wts`.
void bind_network(nb::module_& module);

/// A copy of a mapping's arrays, or what `read` gives for a path.
Weights to_weights(nb::handle weights, Weights (*read)(const std::filesystem::path&) = read_wts);

// These are for a `TensorInfo` or an `nn::Value`.

template <class Info>
nb::object dtype_of(const Info& info) {
  nb::object name = nb::cast(to_string(info.dtype));
  const bool in_numpy = info.dtype != DType::bf16 && info.dtype != DType::f8e4m3;
  return in_numpy ? nb::module_::import_("numpy").attr("dtype")(name) : name;
}

template <class Info>
nb::tuple shape_of(const Info& info) {
  nb::list sizes;
  for (const Axis& axis : info.shape) sizes.append(axis.is_dynamic() ? nb::cast(axis.symbol) : nb::cast(axis.size));
  return nb::tuple(sizes);
}

}  // namespace burnish::python
