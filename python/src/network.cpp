#include "network.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "interrupts.h"

namespace burnish::python {
namespace {

using namespace nb::literals;
using nn::parse;
using nn::Value;
using Name = const std::string&;
using Path = std::filesystem::path;
using Ints = std::variant<int64_t, Sizes>;

nn::PerAxis each(const Ints& ints) {
  return std::visit([](const auto& value) { return nn::PerAxis(value); }, ints);
}

std::optional<nn::PerAxis> each(const std::optional<Ints>& ints) {
  return ints ? std::optional(each(*ints)) : std::nullopt;
}

/// Takes an array, a PyTorch tensor on any device, a number or nested lists of them.
Tensor host_view(nb::handle array) {
  if (nb::hasattr(array, "detach")) return from_array(array.attr("detach")().attr("cpu")());
  const nb::object as_array = nb::module_::import_("numpy").attr("asarray");
  return from_array(nb::hasattr(array, "dtype") ? as_array(array) : as_array(array, "float32"));
}

DType to_dtype(nb::handle dtype) { return host_view(nb::module_::import_("numpy").attr("empty")(0, dtype)).dtype(); }

/// Its `lines` keep the order of `mapping`.
Weights views(nb::handle mapping) {
  if (!nb::hasattr(mapping, "items")) {
    throw Error(std::string("expected a dict of arrays by name, but found this ") + nb::inst_name(mapping).c_str());
  }
  Weights weights;
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = nb::str(item[0]).c_str();
    try {
      weights.tensors[name] = host_view(item[1]);
      weights.lines.emplace(name, weights.lines.size());
    } catch (const std::exception& error) {
      throw Error("weight '" + name + "': " + error.what());
    }
  }
  return weights;
}

/// An engine may share its weights' memory for good, whereas the caller may go on training theirs.
Weights copies(nb::handle mapping) {
  Weights weights = views(mapping);
  for (auto& [name, tensor] : weights.tensors) {
    const Tensor copy(tensor.dtype(), tensor.shape());
    copy.copy_from(tensor);
    tensor = copy;
  }
  return weights;
}

Weights read_without_gil(const Path& path) {
  const Interruptible released;
  return read_wts(path);
}

nb::dict read_arrays(const Path& path) {
  const Weights weights = read_without_gil(path);
  std::map<int64_t, std::string> by_line;
  for (const auto& [name, line] : weights.lines) by_line[line] = name;
  nb::dict arrays;
  for (const auto& [line, name] : by_line) arrays[nb::cast(name)] = to_array(weights.tensors.at(name), {});
  return arrays;
}

void write_arrays(const Path& path, nb::handle mapping) {
  const Weights weights = views(mapping);
  const Interruptible released;
  write_wts(path, weights);
}

Network from_onnx(const nb::bytes& model, const nb::dict& weights) {
  NamedTensors tensors = copies(weights).tensors;
  const std::string_view bytes(model.c_str(), model.size());
  const Interruptible released;
  return Network::from_onnx(bytes, std::move(tensors));
}

Value input(Network& self, Name name, const std::vector<std::variant<int64_t, std::string>>& shape, nb::handle dtype) {
  std::vector<nn::Size> sizes;
  for (const auto& size : shape) std::visit([&](const auto& value) { sizes.emplace_back(value); }, size);
  return self.input(name, sizes, to_dtype(dtype));
}

Value convolution(Network& self, const Value& x, Name name, int64_t channels, const Ints& kernel, const Ints& stride,
                  const Ints& padding, const Ints& dilation, int64_t groups, bool bias) {
  return self.convolution(x, name, channels, each(kernel), {each(stride), each(padding), each(dilation), groups, bias});
}

Value deconvolution(Network& self, const Value& x, Name name, int64_t channels, const Ints& kernel, const Ints& stride,
                    const Ints& padding, const Ints& output_padding, const Ints& dilation, int64_t groups, bool bias) {
  return self.deconvolution(x, name, channels, each(kernel),
                            {each(stride), each(padding), each(output_padding), each(dilation), groups, bias});
}

Value activation(Network& self, const Value& x, Name kind, std::optional<double> alpha) {
  return self.activation(x, parse<nn::Activation>(kind), alpha);
}

Value unary(Network& self, const Value& x, Name kind) { return self.unary(x, parse<nn::Unary>(kind)); }

Value elementwise(Network& self, const Value& a, const std::variant<Value, double>& b, Name kind) {
  return std::visit([&](const auto& other) { return self.elementwise(a, other, parse<nn::Binary>(kind)); }, b);
}

Value pool(Network& self, const Value& x, Name kind, const Ints& window, const std::optional<Ints>& stride,
           const Ints& padding, const Ints& dilation, bool ceil_mode, bool count_padding) {
  return self.pool(x, parse<nn::Pooling>(kind), each(window),
                   {each(stride), each(padding), each(dilation), ceil_mode, count_padding});
}

Value adaptive_pool(Network& self, const Value& x, Name kind, const Ints& size) {
  return self.adaptive_pool(x, parse<nn::Pooling>(kind), each(size));
}

Value global_pool(Network& self, const Value& x, Name kind) { return self.global_pool(x, parse<nn::Pooling>(kind)); }

Value reduce(Network& self, const Value& x, Name kind, const Ints& axes, bool keep_axes) {
  return self.reduce(x, parse<nn::Reduction>(kind), each(axes).values, keep_axes);
}

Value pad(Network& self, const Value& x, const Ints& before, const Ints& after, Name mode, double value) {
  return self.pad(x, each(before), each(after), parse<nn::Padding>(mode), value);
}

Value resize(Network& self, const Value& x, const std::optional<Ints>& size, std::optional<double> scale, Name mode,
             bool align_corners) {
  return self.resize(x, {each(size), scale, parse<nn::Interpolation>(mode), align_corners});
}

Value suppress(Network& self, const Value& boxes, const Value& scores, double score_threshold, double iou_threshold,
               int64_t candidates, int64_t limit) {
  return self.non_max_suppression(boxes, scores, {score_threshold, iou_threshold, candidates, limit});
}

void bind_layers(nb::class_<Network>& network) {
  const nb::kw_only named;
  network.def("input", input, "name"_a, "shape"_a, "dtype"_a = "float32", "A string in `shape` names a dynamic axis.")
      .def(
          "constant", [](Network& self, nb::handle array) { return self.constant(host_view(array)); }, "array"_a)
      .def(
          "weight",
          [](Network& self, Name name, const Sizes& shape, nb::handle dtype) {
            return self.weight(name, shape, to_dtype(dtype));
          },
          "name"_a, "shape"_a, "dtype"_a = "float32", "The weight that has exactly this name.")
      .def("convolution", convolution, "x"_a, "name"_a, "channels"_a, "kernel"_a, named, "stride"_a = 1,
           "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true)
      .def("deconvolution", deconvolution, "x"_a, "name"_a, "channels"_a, "kernel"_a, named, "stride"_a = 1,
           "padding"_a = 0, "output_padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true)
      .def("fully_connected", &Network::fully_connected, "x"_a, "name"_a, "units"_a, named, "bias"_a = true,
           "Acts on the last axis, so an image needs `flatten` first.")
      .def("batch_norm", &Network::batch_norm, "x"_a, "name"_a, "epsilon"_a = 1e-5)
      .def("prelu", &Network::prelu, "x"_a, "name"_a)
      .def("scale", &Network::scale, "x"_a, "factor"_a, "shift"_a.none() = nb::none(),
           "x * factor + shift, where each has one value for each channel.")
      .def("activation", activation, "x"_a, "kind"_a, "alpha"_a.none() = nb::none())
      .def("unary", unary, "x"_a, "kind"_a)
      .def("elementwise", elementwise, "a"_a, "b"_a, "kind"_a)
      .def(
          "cast", [](Network& self, const Value& x, nb::handle dtype) { return self.cast(x, to_dtype(dtype)); }, "x"_a,
          "dtype"_a)
      .def("pool", pool, "x"_a, "kind"_a, "window"_a, named, "stride"_a.none() = nb::none(), "padding"_a = 0,
           "dilation"_a = 1, "ceil_mode"_a = false, "count_padding"_a = true)
      .def("adaptive_pool", adaptive_pool, "x"_a, "kind"_a, "size"_a)
      .def("global_pool", global_pool, "x"_a, "kind"_a)
      .def("reduce", reduce, "x"_a, "kind"_a, "axes"_a, named, "keep_axes"_a = false)
      .def("softmax", &Network::softmax, "x"_a, "axis"_a = -1)
      .def("matmul", &Network::matmul, "a"_a, "b"_a)
      .def("concat", &Network::concat, "values"_a, "axis"_a = 1)
      .def("slice", &Network::slice, "x"_a, "axis"_a, "start"_a, "end"_a.none() = nb::none(), "step"_a = 1)
      .def("reshape", &Network::reshape, "x"_a, "shape"_a,
           "A 0 keeps that axis's size, and one -1 stands for the rest.")
      .def("flatten", &Network::flatten, "x"_a, "axis"_a = 1)
      .def("transpose", &Network::transpose, "x"_a, "order"_a)
      .def("pad", pad, "x"_a, "before"_a, "after"_a, "mode"_a = "constant", "value"_a = 0.0, "Pads the spatial axes.")
      .def("resize", resize, "x"_a, named, "size"_a.none() = nb::none(), "scale"_a.none() = nb::none(),
           "mode"_a = "nearest", "align_corners"_a = false)
      .def("non_max_suppression", suppress, "boxes"_a, "scores"_a, named, "score_threshold"_a = 0.25,
           "iou_threshold"_a = 0.45, "candidates"_a = 1000, "limit"_a = 300,
           "Corners [N, A, 4] and scores [N, A, C] give rows of image, corners, score and class.")
      .def("set_name", &Network::set_name, "x"_a, "name"_a, "Names the layer that gives `x`, and gives `x`.")
      .def("mark_output", nb::overload_cast<const Value&, Name>(&Network::mark_output), "x"_a, "name"_a)
      .def("mark_output", nb::overload_cast<std::string>(&Network::mark_output), "name"_a);
}

}  // namespace

Weights to_weights(nb::handle weights, Weights (*read)(const Path&)) {
  Path path;
  if (!nb::try_cast(weights, path)) return copies(weights);
  const Interruptible released;
  return read(path);
}

void bind_network(nb::module_& module) {
  nb::class_<Value>(module, "Value", "A tensor of a network that is being defined.")
      .def_prop_ro("dtype", dtype_of<Value>)
      .def_prop_ro("shape", shape_of<Value>, "A size for each fixed axis, and a name for each dynamic one.")
      .def("__repr__", [](const Value& x) { return "<burnish.Value: " + to_string({"", x.dtype, x.shape}) + ">"; });

  nb::class_<Network> network(module, "Network", "A model that is read from a file, or defined layer by layer.");
  network
      .def(
          "__init__", [](Network* self, nb::handle weights) { new (self) Network(to_weights(weights)); },
          "weights"_a = nb::dict(), "An empty network, whose layers take weights from a .wts file or a state_dict.")
      .def_static(
          "from_file",
          [](const Path& path, const std::optional<Path>& weights) {
            return Network::from_file(path, {.weights = weights});
          },
          "path"_a, "weights"_a.none() = nb::none(), WithoutGil())
      .def_static("from_onnx", from_onnx, "model"_a, "weights"_a)
      .def(
          "with_weights",
          [](const Network& self, nb::handle weights) { return self.with_weights(to_weights(weights)); }, "weights"_a,
          "An ONNX model with all of its weights replaced by name, from a .wts file or a state_dict.");
  bind_layers(network);
  for (const char* name : {"Network", "Value"}) module.attr(name).attr("__module__") = "burnish";

  module.def("read_wts", read_arrays, "path"_a, "Gives flat float32 arrays by name, in the file's order.");
  module.def("write_wts", write_arrays, "path"_a, "tensors"_a,
             "Writes a state_dict, or any arrays by name, as float32.");
}

}  // namespace burnish::python
