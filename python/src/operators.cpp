// Custom operators. The callbacks here take and give plain values; burnish/_operators.py adapts the user's to them.
#include "operators.h"

#include <cxxabi.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "arrays.h"
#include "burnish/operators.h"
#include "network.h"

namespace burnish::python {
namespace {

using namespace nb::literals;
using Tensors = Operator::Tensors;
using Values = decltype(Attributes::values);

/// Once the interpreter is exiting, a thread that asks for the GIL is unwound, through destructors that need it. That
/// would abort the process, so the thread sleeps here instead.
template <class Action>
auto sleeping_at_exit(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class Gil {
 public:
  Gil() : state_(sleeping_at_exit(PyGILState_Ensure)) {}
  ~Gil() { PyGILState_Release(state_); }
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;

 private:
  PyGILState_STATE state_;
};

/// A Python function that any thread may call, copy or drop, even after the interpreter has gone.
class Callback {
 public:
  explicit Callback(nb::handle function)
      : function_(function.inc_ref().ptr(), [](PyObject* object) {
          if (!Py_IsInitialized()) return;
          const Gil gil;
          Py_DECREF(object);
        }) {}

  /// Gives `read(function(*arguments()))`, all under the GIL. No Python object leaves, even in an exception.
  template <class Arguments, class Read>
  auto operator()(const Arguments& arguments, const Read& read) const {
    if (!Py_IsInitialized()) throw Error("it is written in Python, which is exiting");
    const Gil gil;
    try {
      const nb::tuple given = arguments();
      const auto result =
          nb::steal(sleeping_at_exit([&] { return PyObject_CallObject(function_.get(), given.ptr()); }));
      if (!result.is_valid()) throw nb::python_error();
      return read(result);
    } catch (const nb::python_error& error) {
      const std::string message = nb::str(error.value()).c_str(), traceback = error.what();
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw Error(nb::type_name(error.type()).c_str() + (": " + message) + "\n" + traceback);
    }
  }

 private:
  std::shared_ptr<PyObject> function_;
};

nb::object to_size(const Dimension& size) { return size.fixed() ? nb::cast(*size.fixed()) : nb::cast(size); }

/// Each as (dtype, shape).
nb::list describe(const std::vector<TensorSpec>& specs) {
  nb::list all;
  for (const TensorSpec& spec : specs) {
    nb::list sizes;
    for (const Dimension& size : spec.shape) sizes.append(to_size(size));
    all.append(nb::make_tuple(dtype_of(spec), nb::tuple(sizes)));
  }
  return all;
}

nb::list describe(Tensors tensors) {
  std::vector<TensorSpec> specs;
  for (const Tensor& tensor : tensors)
    specs.push_back({tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}});
  return describe(specs);
}

DType named_dtype(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i)
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  throw Error("its shape rule gives the type '" + std::string(name) + "', which Burnish lacks");
}

auto shape_rule(const Callback& callback) {
  return [callback](const std::vector<TensorSpec>& inputs, const Attributes& attributes) {
    const auto read = [](nb::handle result) {
      std::vector<TensorSpec> specs;
      for (auto& [dtype, shape] : nb::cast<std::vector<std::pair<std::string, std::vector<Dimension>>>>(result))
        specs.push_back({named_dtype(dtype), std::move(shape)});
      return specs;
    };
    return callback([&] { return nb::make_tuple(describe(inputs), attributes.values); }, read);
  };
}

/// The user may change or keep them, so they are not views of the engine's memory.
nb::list copies_of(Tensors tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) {
    const Tensor copy(tensor.dtype(), tensor.shape());
    copy.copy_from(tensor);
    arrays.append(to_array(copy, {}));
  }
  return arrays;
}

auto cpu_implementation(const Callback& callback) {
  return [callback](Tensors inputs, Tensors outputs, const Attributes& attributes) {
    callback([&] { return nb::make_tuple(copies_of(inputs), describe(outputs), attributes.values); },
             [&](nb::handle results) {
               for (size_t i = 0; i < outputs.size(); ++i) outputs[i].copy_from(from_array(results[i]));
             });
  };
}

auto kernels_implementation(const Callback& callback) {
  using Fields =
      std::tuple<std::string, std::string, decltype(CudaKernel::arguments), decltype(CudaKernel::grid), int, size_t>;
  return [callback](Tensors inputs, Tensors outputs, const Attributes& attributes) {
    const auto read = [](nb::handle result) {
      std::vector<CudaKernel> kernels;
      for (const auto& [source, name, arguments, grid, threads, shared] : nb::cast<std::vector<Fields>>(result))
        kernels.push_back({source, name, arguments, grid, threads, shared});
      return kernels;
    };
    return callback([&] { return nb::make_tuple(describe(inputs), describe(outputs), attributes.values); }, read);
  };
}

auto enqueue_implementation(const Callback& callback) {
  return [callback](Tensors inputs, Tensors outputs, const Attributes& attributes, Stream stream) {
    const auto arguments = [&] {
      nb::list tensors;
      for (const Tensors some : {inputs, outputs})
        for (const Tensor& tensor : some) tensors.append(to_array(tensor, nb::none()));
      return nb::make_tuple(tensors, reinterpret_cast<uintptr_t>(stream), attributes.values);
    };
    callback(arguments, [](nb::handle) {});
  };
}

Attributes to_attributes(Values values) {
  Attributes attributes;
  attributes.values = std::move(values);
  return attributes;
}

void add_operator(std::string name, Values attributes, nb::handle shapes, nb::handle cpu, nb::handle cuda_kernels,
                  nb::handle cuda_enqueue) {
  Operator definition{std::move(name), to_attributes(std::move(attributes)), shape_rule(Callback(shapes))};
  if (!cpu.is_none()) definition.cpu = cpu_implementation(Callback(cpu));
  if (!cuda_kernels.is_none()) definition.cuda_kernels = kernels_implementation(Callback(cuda_kernels));
  if (!cuda_enqueue.is_none()) definition.cuda_enqueue = enqueue_implementation(Callback(cuda_enqueue));
  register_operator(std::move(definition));
}

nb::object add_layer(Network& self, const std::string& name, const std::vector<nn::Value>& inputs,
                     const nb::kwargs& attributes) {
  Values values;
  if (!nb::try_cast(attributes, values)) throw Error("an attribute must be a number, a string, or a list of numbers");
  const std::vector<nn::Value> outputs = self.custom(name, inputs, to_attributes(std::move(values)));
  if (outputs.size() == 1) return nb::cast(outputs[0]);
  return nb::tuple(nb::cast(outputs));
}

void bind_dimension(nb::module_& module) {
  nb::class_<Dimension> type(module, "Dimension", "A size that is a formula of dynamic axes. It has + - * and //.");
  type.def(nb::init_implicit<int64_t>()).def("__repr__", &Dimension::text);
  type.attr("__module__") = "burnish";
  using Function = Dimension (*)(const Dimension&, const Dimension&);
  const auto define = [&](const std::string& name, Function function) {
    type.def(("__" + name + "__").c_str(),
             [=](const Dimension& a, const Dimension& b) { return to_size(function(a, b)); }, nb::is_operator());
    type.def(("__r" + name + "__").c_str(),
             [=](const Dimension& a, const Dimension& b) { return to_size(function(b, a)); }, nb::is_operator());
  };
  define("add", burnish::operator+);
  define("sub", burnish::operator-);
  define("mul", burnish::operator*);
  define("floordiv", burnish::operator/);
  type.def_static("min", [](const Dimension& a, const Dimension& b) { return to_size(min(a, b)); });
  type.def_static("max", [](const Dimension& a, const Dimension& b) { return to_size(max(a, b)); });
  // A rule that branched on a formula would give one answer for every size.
  const auto refuse = [](const Dimension& size, const nb::args&) {
    throw Error("the size '" + size.text() + "' is not known yet; test isinstance(size, int) before comparing it");
  };
  for (const char* name : {"__bool__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"})
    type.def(name, refuse);
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_dimension(module);
  nb::borrow<nb::class_<Network>>(module.attr("Network"))
      .def("custom", add_layer, "name"_a, "inputs"_a, "attributes"_a,
           "Applies a registered operator. Gives one output, or a tuple of them.");
  module.def("register_operator", add_operator, "name"_a, "attributes"_a, "shapes"_a, "cpu"_a.none(),
             "cuda_kernels"_a.none(), "cuda_enqueue"_a.none());
  module.def("load_operators", load_operators, "library"_a,
             "Loads a shared library for good, and calls its `burnish_register_operators`.");
  module.def("registered_operators", registered_operators, "The names of the custom operators, sorted.");
}

}  // namespace burnish::python
