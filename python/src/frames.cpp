#include "frames.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "burnish/frames.h"
#include "runner.h"

namespace burnish::python {
namespace {

using namespace nb::literals;

ShapeRange to_range(nb::handle size) {
  if (Sizes fixed; nb::try_cast(size, fixed)) return ShapeRange::fixed(fixed);
  if (std::array<Sizes, 3> ends; nb::try_cast(size, ends)) return {ends[0], ends[1], ends[2]};
  throw Error(std::string("size must be (height, width), or three of those as (min, opt, max), but is ") +
              nb::repr(size).c_str());
}

void construct(Frames* self, const std::optional<std::string>& recipe, nb::handle size, const std::string& format,
               const std::optional<std::string>& input) {
  Frames frames{.format = format, .input = input.value_or("")};
  if (recipe) frames.recipe = ImageRecipe::parse(*recipe);
  if (!size.is_none()) frames.size = to_range(size);
  new (self) Frames(std::move(frames));
}

nb::tuple mapping(const Runner& runner, int64_t height, int64_t width) {
  const FrameMapping found = frame_mapping(runner.engine(), {height, width});
  return nb::make_tuple(found.scale_x, found.scale_y, found.offset_x, found.offset_y);
}

}  // namespace

void bind_frames(nb::module_& module) {
  nb::class_<Frames>(module, "Frames", "Makes an image input take uint8 frames, [batch, height, width, channels].")
      .def(
          "__init__", construct, "recipe"_a.none() = nb::none(), "size"_a.none() = nb::none(), nb::kw_only(),
          "format"_a = "rgb", "input"_a.none() = nb::none(),
          R"(recipe: "torchvision", "caffe" or "yolo", and any settings, as in "yolo letterbox=320". None is the model's own.
size: (height, width), or three of those as (min, opt, max). None is any size, tuned for 1080p.
format: A pixel's bytes: "rgb", "bgr", "rgba" or "bgra".
input: Which input takes the frames, if there are several.)")
      .attr("__module__") = "burnish";
  module.def("frame_mapping", mapping, "engine"_a, "height"_a, "width"_a,
             "(scale_x, scale_y, offset_x, offset_y), which take a position in the network's input back to the frame.");
}

}  // namespace burnish::python
