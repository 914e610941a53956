// Applies a recipe to an image.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/message.h"
#include "burnish/image.h"
#include "image/geometry.h"
#include "image/resample.h"

namespace burnish {
namespace {

using image::for_channel;
using image::Layout;
using Size = ImageRecipe::Size;

Size size_of_image(const Tensor& image) { return {image.shape()[0], image.shape()[1]}; }

Tensor resize_and_crop(const Tensor& image, const ImageRecipe& recipe, Size input) {
  const auto [rows, columns] = image::place(recipe, {image.shape()[0], image.shape()[1]}, input);
  const auto visible = [](const image::Span& span) {
    return image::Extent{span.scaled.value(), (span.first + span.before()).value(), span.inside().value()};
  };
  const Tensor part = image::resample(image, visible(rows), visible(columns), recipe.antialias);
  Tensor canvas(DType::u8, {rows.count.value(), columns.count.value(), 3});
  std::memset(canvas.data(), image::kGrey, canvas.bytes());
  auto* corner = canvas.data<uint8_t>() + (rows.before() * columns.count + columns.before()).value() * 3;
  Tensor::view(corner, DType::u8, part.shape(), {}, canvas.strides()).copy_from(part);
  return canvas;
}

int luma(const uint8_t* rgb) { return std::inner_product(rgb, rgb + 3, image::kLuma, 32768) >> 16; }

Tensor normalise(const Tensor& image, const ImageRecipe& recipe, const Layout& layout) {
  const auto [height, width] = size_of_image(image);
  const int64_t channels = layout.channels, pixels = height * width;
  Tensor result(DType::f32, layout.channels_last ? Sizes{height, width, channels} : Sizes{channels, height, width});
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double mean = for_channel(recipe.mean, "mean", channel, channels);
    const double deviation = for_channel(recipe.std, "std", channel, channels);
    for (int64_t i = 0; i < pixels; ++i) {
      const uint8_t* rgb = image.data<uint8_t>() + 3 * i;
      const int pixel = channels == 1 ? luma(rgb) : rgb[recipe.bgr ? 2 - channel : channel];
      result.data<float>()[layout.channels_last ? i * channels + channel : channel * pixels + i] =
          (pixel * recipe.scale - mean) / deviation;
    }
  }
  return result;
}

}  // namespace

Tensor preprocess(const Tensor& image, const ImageRecipe& recipe, DType dtype, std::span<const int64_t> shape) {
  if (image.dtype() != DType::u8 || image.rank() != 3 || image.shape()[2] != 3 || image.count() == 0) {
    fail("an image must be uint8, height x width x 3, not {} {}", to_string(image.dtype()), shape_text(image.shape()));
  }
  const Layout layout = image::layout_of(shape);
  const Tensor values = normalise(resize_and_crop(image.contiguous(), recipe, layout.size), recipe, layout);

  const Tensor result = values.to(dtype);
  if (!is_float(dtype)) {
    const Tensor kept = result.to(DType::f32);
    if (!std::equal(values.data<float>(), values.data<float>() + values.count(), kept.data<float>())) {
      fail("the recipe gives values that {} cannot hold; for plain pixels, set scale to 1, mean to 0 and std to 1",
           to_string(dtype));
    }
  }
  Sizes batch = result.shape();
  if (shape.size() == 4) batch.insert(batch.begin(), 1);
  return result.reshaped(batch);
}

Tensor image_input(const Tensor& image, const ImageRecipe& recipe, const TensorInfo& input) {
  // The size that a dynamic axis is tuned for is only a default, which gives way to the recipe's own.
  Sizes shape;
  for (const Axis& axis : input.shape)
    shape.push_back(axis.is_dynamic() && recipe.resize ? -1 : axis.size.value_or(-1));
  return naming_errors([&] { return fmt::format("input '{}'", input.name); },
                       [&] { return preprocess(image, recipe, input.dtype, shape); });
}

}  // namespace burnish
