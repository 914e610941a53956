#include "prune.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "burnish/prune.h"
#include "interrupts.h"
#include "precision.h"

namespace burnish::python {
namespace {

using namespace nb::literals;

/// `model` is a path, or the bytes of a model.
PruneReport prune_model(nb::handle model, const std::filesystem::path& output, double share, bool two_of_four,
                        nb::handle source, nb::handle progress) {
  const PruneOptions options{share, two_of_four, to_samples(source, {}), to_progress(progress)};
  if (nb::bytes bytes; nb::try_cast(model, bytes)) {
    const std::string_view text(bytes.c_str(), bytes.size());
    const Interruptible released;
    return prune_onnx(text, output, options);
  }
  const auto path = nb::cast<std::filesystem::path>(model);
  const Interruptible released;
  return prune(path, output, options);
}

}  // namespace

void bind_prune(nb::module_& module) {
  nb::class_<PrunedLayer>(module, "PrunedLayer", "What pruning did to one layer.")
      .def_ro("layer", &PrunedLayer::layer)
      .def_ro("filters_before", &PrunedLayer::filters_before)
      .def_ro("filters_after", &PrunedLayer::filters_after)
      .def_ro("is_sparse", &PrunedLayer::is_sparse, "Whether it was made 2:4 sparse.");
  nb::class_<PruneReport>(module, "PruneReport", "A model before and after pruning. Printing it gives a table.")
      .def_ro("layers", &PruneReport::layers)
      .def_ro("operations_before", &PruneReport::operations_before, "Of one call, at 2 for each multiply-add.")
      .def_ro("operations_after", &PruneReport::operations_after)
      .def_ro("bytes_before", &PruneReport::bytes_before, "Of the model's weights.")
      .def_ro("bytes_after", &PruneReport::bytes_after)
      .def_ro("error", &PruneReport::error, "The largest relative L2 error of an output, on held-out samples.")
      .def_ro("fitted_samples", &PruneReport::fitted_samples)
      .def_ro("held_out_samples", &PruneReport::held_out_samples)
      .def("__repr__", [](const PruneReport& report) { return to_string(report); });
  for (const char* name : {"PrunedLayer", "PruneReport"}) module.attr(name).attr("__module__") = "burnish";
  module.def("prune", prune_model, "model"_a, "output"_a, "share"_a, "two_of_four"_a, "source"_a.none(),
             "progress"_a.none());
}

}  // namespace burnish::python
