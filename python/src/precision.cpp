#include "precision.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "burnish/precision.h"
#include "burnish/samples.h"
#include "interrupts.h"
#include "runner.h"

namespace burnish::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

std::optional<ImageRecipe> recipe_of(nb::handle text, const Metadata& metadata) {
  if (!text.is_none()) return ImageRecipe::parse(nb::cast<std::string>(text));
  if (metadata.contains(kImageRecipeKey)) return ImageRecipe::parse(metadata.at(kImageRecipeKey));
  return {};
}

Comparison compare_engine(const Network& network, const Runner& runner, nb::handle source,
                          std::optional<double> tolerance) {
  const Samples samples = source.is_none() ? random_samples() : to_samples(source, runner.engine().metadata());
  const Interruptible released;
  return compare(network, runner.engine(), samples, tolerance);
}

template <class T>
std::string text_of(const T& value) {
  return to_string(value);
}

template <class T>
std::string_view dtype_name(const T& value) {
  return to_string(value.dtype);
}

void bind_report(nb::module_& module) {
  nb::class_<LayerPrecision>(module, "LayerPrecision", "The type that one layer multiplies in, and why.")
      .def_ro("layer", &LayerPrecision::layer)
      .def_prop_ro("dtype", dtype_name<LayerPrecision>)
      .def_ro("reason", &LayerPrecision::reason)
      .def_ro("sparsity", &LayerPrecision::sparsity, "For 2:4 sparse weights, whether that is used, and why.")
      .def_ro("share", &LayerPrecision::share, "Its part of all the layers' arithmetic, from 0 to 1.");
  nb::class_<PrecisionReport>(module, "PrecisionReport", "Each layer's precision. Printing it gives a table.")
      .def_ro("layers", &PrecisionReport::layers)
      .def_ro("calibration", &PrecisionReport::calibration, "How the engine was calibrated and checked.")
      .def_ro("error", &PrecisionReport::error, "The largest relative L2 error of an output, on held-out samples.")
      .def("__repr__", text_of<PrecisionReport>);
}

void bind_comparison(nb::module_& module) {
  nb::class_<TensorError>(module, "TensorError", "One tensor of an engine, against its model's in FP32.")
      .def_ro("layers", &TensorError::layers, "An output's name, or the layers that make it.")
      .def_prop_ro("dtype", dtype_name<TensorError>)
      .def_ro("error", &TensorError::error, "Relative L2; infinite where it overflows.")
      .def_ro("peak", &TensorError::peak, "The largest finite magnitude in the model.");
  nb::class_<Comparison>(module, "Comparison", "Errors by layer. Printing it gives a table.")
      .def_ro("layers", &Comparison::layers)
      .def_ro("outputs", &Comparison::outputs)
      .def_ro("tolerance", &Comparison::tolerance)
      .def_prop_ro("passed", &Comparison::passed, "Whether every output is within the tolerance.")
      .def_prop_ro(
          "first_fault",
          [](const Comparison& self) {
            return self.first_fault ? std::optional(self.layers[*self.first_fault]) : std::nullopt;
          },
          "The first layer that overflows or, if none does, the first that is past the tolerance.")
      .def("__repr__", text_of<Comparison>);
}

}  // namespace

Samples to_samples(nb::handle source, const Metadata& metadata) {
  if (source.is_none()) return {};
  if (nb::isinstance<nb::tuple>(source)) return samples_in(nb::cast<Path>(source[0]), recipe_of(source[1], metadata));
  return [source](const std::vector<TensorInfo>& inputs, const BatchConsumer& consume) {
    const nb::gil_scoped_acquire acquired;
    for (const nb::handle batch : source(nb::cast(inputs, nb::rv_policy::copy))) {
      std::vector<Tensor> tensors;
      for (const nb::handle array : batch) tensors.push_back(from_array(array));
      consume(tensors);
    }
  };
}

void set_calibration(BuildOptions& options, nb::handle calibration, const Network& network) {
  const nb::gil_scoped_acquire acquired;
  if (calibration.is_none()) return;
  const nb::object source = calibration.attr("source");
  const bool is_path = nb::isinstance<nb::tuple>(source);
  options.calibration = is_path && options.frames ? samples_in(nb::cast<Path>(source[0]), *options.frames)
                                                  : to_samples(source, network.metadata());
  if (is_path && !source[1].is_none()) options.metadata[kImageRecipeKey] = to_string(*recipe_of(source[1], {}));
  options.tolerance = nb::cast<std::optional<double>>(calibration.attr("tolerance"));
  options.calibration_method = parse_calibration_method(nb::cast<std::string>(calibration.attr("method")));
  options.calibration_cache = nb::cast<std::optional<Path>>(calibration.attr("cache")).value_or(Path());
}

void bind_precision(nb::module_& module) {
  bind_report(module);
  bind_comparison(module);
  for (const char* name : {"Comparison", "LayerPrecision", "PrecisionReport", "TensorError"})
    module.attr(name).attr("__module__") = "burnish";
  module.def("compare", compare_engine, "network"_a, "engine"_a, "source"_a.none(), "tolerance"_a.none());
}

}  // namespace burnish::python
