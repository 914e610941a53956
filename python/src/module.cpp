#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "burnish/precision.h"
#include "burnish/refit.h"
#include "frames.h"
#include "interrupts.h"
#include "network.h"
#include "operators.h"
#include "precision.h"
#include "profile.h"
#include "prune.h"
#include "runner.h"
#include "serving.h"

namespace burnish::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

Runner build_engine(const Network& network, std::string_view device, std::optional<std::string_view> precision,
                    const std::map<std::string, std::tuple<std::optional<Sizes>, Sizes, std::optional<Sizes>>>& shapes,
                    const std::map<std::string, std::pair<int64_t, std::optional<int64_t>>>& bounds,
                    std::vector<std::string> outputs, std::vector<std::string> keep_fp32,
                    std::optional<size_t> workspace, nb::handle progress, const std::optional<Frames>& frames,
                    nb::handle calibration, std::optional<double> time_budget) {
  BuildOptions options{.device = parse_device(device),
                       .outputs = std::move(outputs),
                       .keep_fp32 = std::move(keep_fp32),
                       .workspace = workspace,
                       .time_budget = time_budget,
                       .progress = to_progress(progress)};
  options.frames = frames;
  if (precision) options.precision = parse_precision(*precision);
  set_calibration(options, calibration, network);
  for (const auto& [name, range] : shapes) options.shapes[name] = std::make_from_tuple<ShapeRange>(range);
  for (const auto& [symbol, ends] : bounds) {
    options.bounds[symbol] = {ends.first, ends.second.value_or(Bounds::unbounded)};
  }
  return Runner(build(network, options));
}

Runner load_engine(const Path& path, std::string_view device, bool replan, bool discard_plans, nb::handle progress) {
  return Runner(Engine::load(path, {.device = parse_device(device),
                                    .replan = replan,
                                    .progress = to_progress(progress),
                                    .discard_plans = discard_plans}));
}

Runner refit_engine(const Runner& runner, nb::handle weights, bool replan) {
  const Weights given = to_weights(weights, read_weights);
  const Interruptible released;
  return Runner(refit(runner.engine(), given, {.replan = replan}));
}

Runner deserialize_engine(const nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& bytes,
                          std::string_view device, bool discard_plans) {
  const Interruptible released;
  return Runner(Engine::deserialize({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                                    {.device = parse_device(device), .discard_plans = discard_plans}));
}

nb::bytearray serialize_engine(const Runner& runner) {
  std::string bytes;
  {
    const Interruptible released;
    bytes = runner.engine().serialize();
  }
  return nb::bytearray(bytes.data(), bytes.size());
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const DeviceInfo& info : devices()) names.push_back(to_string(info.device));
  return names;
}

std::string describe(const Runner& runner) {
  const Engine& engine = runner.engine();
  std::string text = "<burnish.Engine on " + to_string(engine.device()) + " in ";
  text += to_string(engine.precision());
  for (const TensorInfo& input : engine.inputs()) text += "\n  input " + input.name + ": " + to_string(input);
  for (const TensorInfo& output : engine.outputs()) text += "\n  output " + output.name + ": " + to_string(output);
  return text + ">";
}

/// A message may quote names from a damaged file, which need not be UTF-8.
void raise_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_Format(static_cast<PyObject*>(type), "%s", error.what());
  }
}

void bind_descriptions(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "An input or output of an engine.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", dtype_of<TensorInfo>, "A NumPy type, or the name of one that NumPy lacks.")
      .def_prop_ro("shape", shape_of<TensorInfo>, "A size for each fixed axis, and a name for each dynamic one.")
      .def("__repr__", [](const TensorInfo& info) { return "<" + info.name + ": " + to_string(info) + ">"; });
}

void bind_engine(nb::module_& module) {
  nb::class_<Runner>(module, "Engine", "An optimised network on one device. It is safe to call from any thread.")
      .def(
          "__call__",
          [](Runner& self, const nb::args& positional, const nb::kwargs& named) {
            return self.call(positional, named);
          },
          "Runs on inputs given by position or name. Gives one output, or a tuple in the model's order.")
      .def("run", &Runner::run, "inputs"_a, "Runs on a mapping of inputs, and gives a dict by output name.")
      .def("profile", &Runner::profile,
           "Takes inputs as a call does, and gives each step's median time over several runs.")
      .def(
          "save", [](const Runner& self, const Path& path) { self.engine().save(path); }, "path"_a, WithoutGil(),
          "Leaves either the old file or the whole new one at `path`.")
      .def("refit", refit_engine, "weights"_a, nb::kw_only(), "replan"_a = true,
           "Gives a new engine with the same tuning and other weights: a state_dict, or the path of a .wts file, an "
           "ONNX "
           "model or a .caffemodel. With replan=False, weights that need other kernels are an error.")
      .def_prop_ro(
          "weights", [](const Runner& self) { return required_weights(self.engine()); }, nb::rv_policy::copy,
          "The weights that `refit` must be given.")
      .def_prop_ro(
          "inputs", [](const Runner& self) { return self.engine().inputs(); }, nb::rv_policy::copy)
      .def_prop_ro(
          "outputs", [](const Runner& self) { return self.engine().outputs(); }, nb::rv_policy::copy)
      .def_prop_ro(
          "buffers", [](const Runner& self) { return self.engine().buffers(); }, nb::rv_policy::copy)
      .def_prop_ro("device", [](const Runner& self) { return to_string(self.engine().device()); })
      .def_prop_ro("device_name", [](const Runner& self) { return self.engine().device_name(); })
      .def_prop_ro("precision", [](const Runner& self) { return to_string(self.engine().precision()); })
      .def_prop_ro(
          "precision_report", [](const Runner& self) { return precision_report(self.engine()); },
          "Each layer's precision and the reason for it.")
      .def("__repr__", describe);
}

}  // namespace

NB_MODULE(_core, module) {
  // Engines that are still alive when the interpreter exits are no fault.
  nb::set_leak_warnings(false);

  PyObject* error = PyErr_NewExceptionWithDoc("burnish.Error", "The base of every error that Burnish raises.",
                                              PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(raise_error, error);
  bind_descriptions(module);
  bind_profile(module);
  bind_engine(module);
  for (const char* name : {"Engine", "Profile", "StepTime", "TensorInfo"}) {
    module.attr(name).attr("__module__") = "burnish";
  }

  bind_network(module);
  bind_precision(module);
  bind_prune(module);
  bind_operators(module);
  bind_frames(module);
  bind_serving(module);
  module.def("build", build_engine, "network"_a, "device"_a, "precision"_a.none(), "shapes"_a, "bounds"_a, "outputs"_a,
             "keep_fp32"_a, "workspace"_a.none(), "progress"_a.none(), "frames"_a.none() = nb::none(),
             "calibration"_a.none() = nb::none(), "time_budget"_a.none() = nb::none(), WithoutGil());
  module.def("load", load_engine, "path"_a, "device"_a, "replan"_a, "discard_plans"_a, "progress"_a.none(),
             WithoutGil());
  module.def("serialize", serialize_engine, "engine"_a);
  module.def("deserialize", deserialize_engine, "bytes"_a, "device"_a, "discard_plans"_a = false);
  module.attr("version") = BURNISH_VERSION;
  module.def("devices", device_names, WithoutGil(),
             "This machine's GPUs and then its CPU, as in ['cuda:0', 'cpu']. The first is what 'auto' picks.");
  module.def("progress_bar", progress_bar);
  module.def("add_library_directory", [](const std::string& path) { add_library_directory(path); });
}

}  // namespace burnish::python
