#include "serving.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "burnish/batching.h"
#include "burnish/frames.h"
#include "burnish/npy.h"
#include "interrupts.h"
#include "runner.h"

namespace burnish::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

/// For each axis: its least size, the one that the engine is tuned for, and its greatest.
auto axis_sizes(const TensorInfo& info) {
  std::vector<std::tuple<int64_t, std::optional<int64_t>, int64_t>> sizes;
  for (const Axis& axis : info.shape) {
    const Bounds bounds = axis.is_dynamic() ? axis.bounds : Bounds{axis.size.value_or(0), axis.size.value_or(0)};
    sizes.emplace_back(bounds.min, axis.size, bounds.max);
  }
  return sizes;
}

Tensor image_for(const Engine& engine, const Path& path, std::optional<std::string> recipe) {
  const Metadata& own = engine.metadata();
  if (own.contains(kFrameFormatKey)) {
    if (recipe) throw Error("the engine takes frames, and applies its own recipe: " + own.at(kFrameRecipeKey));
    return as_frame(read_image(path), own.at(kFrameFormatKey));
  }
  if (!recipe && own.contains(kImageRecipeKey)) recipe = own.at(kImageRecipeKey);
  if (!recipe) throw Error("an image needs --preprocess torchvision, caffe or yolo");
  return image_input(read_image(path), ImageRecipe::parse(*recipe), engine.inputs().at(0));
}

nb::object read_image_input(const Runner& runner, const Path& path, const std::optional<std::string>& recipe) {
  Tensor input;
  {
    const Interruptible released;
    input = image_for(runner.engine(), path, recipe);
  }
  return to_array(input, nb::handle());
}

void write_arrays(const Path& path, const nb::dict& arrays) {
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (const auto [name, array] : arrays) tensors.emplace_back(nb::cast<std::string>(name), from_array(array));
  const Interruptible released;
  write_npz(path, tensors);
}

}  // namespace

void bind_serving(nb::module_& module) {
  module.def("can_join_calls", [](const Runner& runner) { return can_join_calls(runner.engine()); }, "engine"_a);
  module.def("axis_sizes", axis_sizes, "info"_a);
  module.def("read_image_input", read_image_input, "engine"_a, "path"_a, "recipe"_a.none());
  module.def("write_npz", write_arrays, "path"_a, "arrays"_a);
}

}  // namespace burnish::python
