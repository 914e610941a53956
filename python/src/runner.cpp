#include "runner.h"
#include "interrupts.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <string>
#include <utility>

namespace burnish::python {
namespace {

/// Beside the work that fills a larger output, allocating it takes no time worth the memory of a spare.
constexpr size_t max_spare_bytes = 1 << 20;

std::vector<PyObject*> items_of(const nb::tuple& tuple) {
  std::vector<PyObject*> items(tuple.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = PyTuple_GetItem(tuple.ptr(), static_cast<Py_ssize_t>(i));
  return items;
}

std::string names_of(const std::vector<TensorInfo>& tensors) {
  std::string names;
  for (const TensorInfo& tensor : tensors) names += (names.empty() ? "'" : ", '") + tensor.name + "'";
  return names;
}

bool fits(const TorchTensor& output, DType dtype, const Sizes& shape, Device device) {
  return output.object.is_valid() && output.view.shape() == shape && output.view.dtype() == dtype &&
         output.view.device() == device;
}

}  // namespace

nb::object Runner::call(const nb::tuple& positional, const nb::dict& named) {
  const std::vector<PyObject*> given = items_of(positional);
  const bool in_order = given.size() == engine().inputs().size() && named.empty();
  std::vector<nb::object> outputs = in_order ? execute(given) : execute(bind(positional, named));
  if (outputs.size() == 1) return std::move(outputs[0]);
  nb::list all;
  for (const nb::object& output : outputs) all.append(output);
  return nb::tuple(all);
}

nb::dict Runner::run(nb::handle named) {
  // The copy keeps the inputs alive even if another thread changes the caller's dict during the run.
  const nb::dict held;
  if (!nb::hasattr(named, "keys"))
    throw Error("run() takes a dict of inputs by name; call the engine to go by position");
  if (PyDict_Update(held.ptr(), named.ptr()) != 0) throw nb::python_error();
  const std::vector<nb::object> outputs = execute(bind(nb::tuple(), held));
  nb::dict result;
  for (size_t i = 0; i < outputs.size(); ++i) result[nb::cast(engine().outputs()[i].name)] = outputs[i];
  return result;
}

Profile Runner::profile(const nb::args& positional, const nb::kwargs& named) const {
  const Torch* torch = Torch::get();
  const std::vector<PyObject*> arguments = bind(positional, named);
  const std::vector<Tensor> inputs = view_inputs(arguments, torch);
  Stream stream = nullptr;
  for (size_t i = 0; torch && i < inputs.size(); ++i) {
    if (inputs[i].device().is_cuda() && torch->is_tensor(arguments[i]))
      stream = torch->current_stream(inputs[i].device());
  }
  const Interruptible released;
  return burnish::profile(engine(), inputs, {}, stream);
}

std::vector<PyObject*> Runner::bind(const nb::tuple& positional, const nb::dict& named) const {
  const std::vector<TensorInfo>& inputs = engine().inputs();
  std::vector<PyObject*> arguments = items_of(positional);
  if (arguments.size() > inputs.size()) {
    throw Error(std::to_string(arguments.size()) + " inputs were given, but the engine takes " +
                std::to_string(inputs.size()) + ": " + names_of(inputs));
  }
  arguments.resize(inputs.size());
  for (const auto [name, value] : named) {
    const size_t index = engine().input_index(nb::str(name).c_str());
    if (arguments[index]) throw Error("input '" + inputs[index].name + "' was given twice");
    arguments[index] = value.ptr();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!arguments[i]) throw Error("input '" + inputs[i].name + "' is missing; the engine takes " + names_of(inputs));
  }
  return arguments;
}

std::vector<Tensor> Runner::view_inputs(Arguments arguments, const Torch* torch) const {
  std::vector<Tensor> inputs;
  inputs.reserve(arguments.size());
  try {
    for (const nb::handle argument : arguments) {
      inputs.push_back(torch && torch->is_tensor(argument) ? torch->view(argument) : from_array(argument));
    }
  } catch (const Error& error) {
    throw Error("input '" + engine().inputs()[inputs.size()].name + "': " + error.what());
  }
  return inputs;
}

std::vector<nb::object> Runner::execute(Arguments arguments) {
  const Torch* torch = Torch::get();
  const std::vector<Tensor> inputs = view_inputs(arguments, torch);

  // The outputs take after the first input on a GPU, or else the first of all.
  const auto on_gpu = std::ranges::find_if(inputs, [](const Tensor& input) { return input.device().is_cuda(); });
  const size_t leader = on_gpu == inputs.end() ? 0 : on_gpu - inputs.begin();
  const nb::handle like = arguments.empty() ? nullptr : arguments[leader];
  const bool for_torch = torch && like.is_valid() && torch->is_tensor(like);

  // Each library orders its pending work before a different stream, so two cannot be mixed on the GPU.
  for (size_t i = leader + 1; torch && i < inputs.size(); ++i) {
    if (inputs[i].device().is_cuda() && torch->is_tensor(arguments[i]) != for_torch) {
      throw Error("inputs on the GPU must all be PyTorch tensors, or none; convert them with torch.from_dlpack()");
    }
  }
  if (for_torch) return execute_for_torch(*torch, inputs, inputs[leader].device());

  std::vector<Tensor> outputs;
  {
    const Interruptible released;
    outputs = context_.run(inputs);
  }
  std::vector<nb::object> results;
  results.reserve(outputs.size());
  for (const Tensor& output : outputs) results.push_back(to_array(output, like));
  return results;
}

std::vector<nb::object> Runner::execute_for_torch(const Torch& torch, std::span<const Tensor> inputs, Device device) {
  const Stream stream = torch.current_stream(device);
  const bool use_spares = stream == nullptr;
  const bool inference_mode = torch.in_inference_mode();
  std::vector<TorchTensor> outputs;
  if (use_spares && spares_.inference_mode == inference_mode) outputs.swap(spares_.outputs);
  outputs.resize(engine().outputs().size());

  const auto allocate = [&](size_t index, DType dtype, const Sizes& shape) {
    if (!fits(outputs[index], dtype, shape, device)) {
      const nb::gil_scoped_acquire acquired;
      outputs[index] = torch.empty(dtype, shape, device);
    }
    return std::move(outputs[index].view);
  };
  std::vector<Tensor> views;
  {
    const Interruptible released;
    views = context_.enqueue(inputs, stream, std::cref(allocate));
  }

  // From here on, the time is hidden behind the GPU's.
  std::vector<nb::object> results;
  results.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(std::move(outputs[i].object));
    if (use_spares && views[i].bytes() <= max_spare_bytes) outputs[i] = torch.empty_like(results[i]);
  }
  if (use_spares) {
    // Freeing a tensor may release the GIL, so the old spares go only once the new ones are in place.
    const Spares old = std::exchange(spares_, {std::move(outputs), inference_mode});
  }
  return results;
}

}  // namespace burnish::python
