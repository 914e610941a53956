#include "engine/frames.h"

#include <algorithm>
#include <sstream>

#include "base/indexing.h"
#include "burnish/frames.h"
#include "engine/text.h"
#include "image/lower.h"

namespace burnish {
namespace engine {
namespace {

/// The height and width that the network asks of the recipe, with -1 for a free one.
constexpr const char* kFrameTargetKey = "frame_target";

void check_format(std::string_view format) {
  constexpr std::string_view kFormats[] = {"rgb", "bgr", "rgba", "bgra"};
  if (std::ranges::count(kFormats, format) == 0)
    fail("the frames' format must be one of {}, not '{}'", join(kFormats), format);
}

void check_size(const ShapeRange& size) {
  const Sizes &min = size.min.value_or(size.opt), &max = size.max.value_or(size.opt);
  if (size.min.has_value() != size.max.has_value() || min.size() != 2 || size.opt.size() != 2 || max.size() != 2)
    fail("the frames' size must be a height and a width, with both a minimum and a maximum, or neither");
  for (const int axis : {0, 1})
    if (min[axis] < 1 || min[axis] > size.opt[axis] || size.opt[axis] > max[axis])
      fail("the frames' sizes must have 1 <= min <= opt <= max, but are {}, {} and {}", shape_text(min),
           shape_text(size.opt), shape_text(max));
}

ir::Dim add_axis(ShapeChoice& choice, const std::string& name, const ShapeRange& size, int axis) {
  const Bounds bounds = size.min ? Bounds{(*size.min)[axis], (*size.max)[axis]} : Bounds{.min = 1};
  if (bounds.min == bounds.max) return bounds.min;
  choice.symbols[name] = {bounds, size.opt[axis], size.min.has_value()};
  if (size.min) choice.smallest[name] = bounds.min, choice.largest[name] = bounds.max;
  return ir::Dim::symbol(name);
}

}  // namespace

FrameInput::FrameInput(const std::vector<importer::Input>& inputs, Frames frames, ShapeChoice& choice,
                       Metadata& metadata)
    : frames_(std::move(frames)) {
  if (frames_.input.empty() && inputs.size() != 1) fail("say which input takes the frames: one of {}", names(inputs));
  input_ = inputs[frames_.input.empty() ? 0 : index_of(inputs, frames_.input, "input")];
  if (!frames_.recipe && metadata.contains(kImageRecipeKey))
    frames_.recipe = ImageRecipe::parse(metadata.at(kImageRecipeKey));
  if (!frames_.recipe) fail("frames need an image recipe, such as torchvision, caffe or yolo, and the model has none");
  check_format(frames_.format);
  check_size(frames_.size);
  choose_shapes(choice);
  describe(metadata);
}

void FrameInput::choose_shapes(ShapeChoice& choice) {
  if (!choice.shapes.contains(input_.name))
    fail("the model does not say what shape input '{}' has; give it one", input_.name);
  ir::Shape& shape = choice.shapes.at(input_.name);
  Sizes sizes;
  for (const ir::Dim& dim : shape) {
    const std::string name = dim.as_symbol().value_or("");
    const bool is_batch = sizes.empty() && shape.size() == 4;
    if (!is_batch && choice.smallest.contains(name))
      fail("the recipe decides the size of input '{}', so only its batch can have a range", input_.name);
    // The size that a dynamic axis is tuned for is only a default, which gives way to the recipe's own.
    const bool has_default = choice.symbols.contains(name) && !frames_.recipe->resize && !frames_.recipe->crop;
    sizes.push_back(dim.is_constant() ? dim.value() : has_default ? choice.symbols.at(name).opt.value_or(-1) : -1);
  }
  size_ = {add_axis(choice, "frame_height", frames_.size, 0), add_axis(choice, "frame_width", frames_.size, 1)};
  naming_errors([&] { return fmt::format("input '{}'", input_.name); },
                [&] {
                  layout_ = image::layout_of(sizes);
                  const auto [rows, columns] = image::place(*frames_.recipe, size_, layout_.size);
                  const ir::Shape made = layout_.channels_last ? ir::Shape{rows.count, columns.count, layout_.channels}
                                                               : ir::Shape{layout_.channels, rows.count, columns.count};
                  if (!std::equal(made.begin(), made.end(), shape.end() - 3, std::not_fn(ir::known_different)))
                    fail("it is {}, but the recipe makes {}", ir::shape_text(shape), ir::shape_text(made));
                  std::ranges::copy(made, shape.end() - 3);
                });
}

void FrameInput::prepend_to(ir::Graph& graph) const {
  const auto port = std::ranges::find(graph.inputs, input_.name, &ir::Port::name);
  if (port == graph.inputs.end()) fail("the chosen outputs do not depend on '{}', which takes the frames", input_.name);
  const ptrdiff_t position = port - graph.inputs.begin(), network_nodes = std::ssize(graph.nodes);
  const ir::ValueId image = port->value;
  const ir::TensorType type = graph.type(image);

  const ir::Shape shape{type.rank() == 4 ? type.shape[0] : 1, size_[0], size_[1], std::ssize(frames_.format)};
  const ir::ValueId frames = graph.add_input(input_.name, {DType::u8, shape});
  graph.inputs.pop_back();
  graph.inputs[position].value = frames;
  const lower::Emitter emitter{graph, {"image recipe"}};
  const bool blue_first = frames_.format.starts_with('b');
  emitter.reshape(image::lower_recipe(emitter, frames, blue_first, *frames_.recipe, layout_, type.dtype), type.shape);
  graph.nodes.back().outputs = {image};
  std::ranges::rotate(graph.nodes, graph.nodes.begin() + network_nodes);
}

void FrameInput::describe(Metadata& metadata) const {
  metadata.erase(kImageRecipeKey);
  metadata[kFrameInputKey] = input_.name;
  metadata[kFrameFormatKey] = frames_.format;
  metadata[kFrameRecipeKey] = to_string(*frames_.recipe);
  metadata[kFrameTargetKey] = fmt::format("{} {}", layout_.size.height, layout_.size.width);
}

}  // namespace engine

Tensor frame_view(const void* data, ImageRecipe::Size size, int64_t channels, int64_t pitch, Device device) {
  const Sizes shape{1, size.height, size.width, channels};
  if (const int64_t row = element_count(std::span(shape).last(2)); pitch < row)
    fail("a frame's pitch counts bytes, and must be at least the {} of a row, but is {}", row, pitch);
  return Tensor::view(const_cast<void*>(data), DType::u8, shape, device, {size.height * pitch, pitch, channels, 1});
}

Tensor as_frame(const Tensor& image, std::string_view format) {
  engine::check_format(format);
  if (image.dtype() != DType::u8 || image.rank() != 3 || image.shape()[2] != 3)
    fail("an image must be uint8 height x width x 3, but is {} {}", to_string(image.dtype()),
         shape_text(image.shape()));
  const int64_t channels = std::ssize(format);
  const Tensor frame(DType::u8, {image.shape()[0], image.shape()[1], channels});
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto source = static_cast<int64_t>(std::string_view("rgba").find(format[channel]) % 3);  // alpha is not read
    narrow(frame, 2, channel, 1).copy_from(narrow(image, 2, source, 1));
  }
  return frame.reshaped({1, image.shape()[0], image.shape()[1], channels});
}

FrameMapping frame_mapping(const Engine& engine, ImageRecipe::Size frame) {
  const Metadata& metadata = engine.metadata();
  if (!metadata.contains(kFrameRecipeKey) || !metadata.contains(engine::kFrameTargetKey))
    fail("the engine was not built to take frames");
  if (frame.height < 1 || frame.width < 1) fail("a frame cannot be {}x{}", frame.height, frame.width);
  ImageRecipe::Size target;
  std::istringstream(metadata.at(engine::kFrameTargetKey)) >> target.height >> target.width;
  const auto [rows, columns] =
      image::place(ImageRecipe::parse(metadata.at(kFrameRecipeKey)), {frame.height, frame.width}, target);
  const double x = static_cast<double>(frame.width) / columns.scaled.value();
  const double y = static_cast<double>(frame.height) / rows.scaled.value();
  return {x, y, x * columns.first.value(), y * rows.first.value()};
}

}  // namespace burnish
