#include "image/geometry.h"

#include <algorithm>

#include "base/message.h"

namespace burnish::image {
namespace {

using Fit = ImageRecipe::Fit;
using ir::Dim;
using Pair = std::array<Dim, 2>;

/// Halves go to the even side, as they do in the Python that these recipes come from.
Dim rounded_quotient(const Dim& a, const Dim& b) {
  return floor_div(2 * a + b, 4 * b) + floor_div(2 * a + 3 * b - 1, 4 * b);
}

Pair or_else(ImageRecipe::Size size, const Pair& fallback) {
  return {size.height > 0 ? size.height : fallback[0], size.width > 0 ? size.width : fallback[1]};
}

Pair default_size(Fit fit, const Pair& image) {
  if (fit == Fit::stretch) return image;
  return fit == Fit::short_side ? Pair{224, 224} : Pair{640, 640};
}

/// The size that `recipe` scales `image` to, or that of its letterbox. `target` matters only if it names no size.
Pair resized_size(const ImageRecipe& recipe, const Pair& image, const Pair& target) {
  if (recipe.fit != Fit::short_side) return or_else(recipe.resize, target);
  const Dim shorter = min(image[0], image[1]);
  // The short side at which an axis has a margin of 256/224 around its target, with halves rounded up.
  const auto side_for = [&](int axis) {
    return floor_div(16 * shorter * target[axis] + 7 * image[axis], 14 * image[axis]);
  };
  const Dim side = recipe.resize ? recipe.resize.height : max(side_for(0), side_for(1));
  return {floor_div(image[0] * side, shorter), floor_div(image[1] * side, shorter)};
}

void require_room(const ImageRecipe& recipe, const Pair& resized, const Pair& crop) {
  const char* purpose = recipe.crop ? "it then crops" : "the network takes";
  for (const int axis : {0, 1}) {
    if (known_less(resized[axis], crop[axis]) && resized[1 - axis].is_constant())
      fail("the recipe resizes the image to {}x{}, which is too small for the {}x{} that {}", resized[0].text(),
           resized[1].text(), crop[0].text(), crop[1].text(), purpose);
    if (recipe.resize && !resized[axis].is_constant() && crop[axis].is_constant() &&
        crop[axis].value() > recipe.resize.height)
      fail(
          "the recipe resizes the short side to {}, which leaves some frames too small for the {}x{} that {}; resize "
          "to more, or fix the frames' size",
          recipe.resize.height, crop[0].text(), crop[1].text(), purpose);
  }
}

}  // namespace

Layout layout_of(std::span<const int64_t> shape) {
  if (shape.size() == 3 || shape.size() == 4) {
    const auto axes = shape.last(3);
    // Three is the stronger sign of the channel axis, and a free size the weaker.
    for (const int64_t channels : {3, 1, -1}) {
      if (axes[0] == channels) return {false, channels < 0 ? 3 : channels, {axes[1], axes[2]}};
      if (axes[2] == channels) return {true, channels < 0 ? 3 : channels, {axes[0], axes[1]}};
    }
  }
  fail("an input of shape {} cannot take an image, which needs NCHW or NHWC with 1 or 3 channels", shape_text(shape));
}

std::array<Span, 2> place(const ImageRecipe& recipe, const Pair& image, ImageRecipe::Size input) {
  const auto crop_or_else = [&](const Pair& fallback) { return or_else(recipe.crop, or_else(input, fallback)); };
  const Pair target = crop_or_else(default_size(recipe.fit, image)), resized = resized_size(recipe, image, target);
  const Pair crop = recipe.resize ? crop_or_else(resized) : target;
  require_room(recipe, resized, crop);

  std::array<Span, 2> spans;
  for (const int axis : {0, 1}) {
    Span& span = spans[axis] = {resized[axis], rounded_quotient(resized[axis] - crop[axis], 2), crop[axis]};
    if (recipe.fit != Fit::letterbox) continue;
    span.scaled = max(min(rounded_quotient(image[axis] * resized[1 - axis], image[1 - axis]), resized[axis]), 1);
    span.first = span.first - floor_div(resized[axis] - span.scaled, 2);
  }
  return spans;
}

double for_channel(const std::vector<double>& values, std::string_view name, int64_t channel, int64_t channels) {
  if (values.size() == 1) return values[0];
  if (std::ssize(values) != channels) {
    fail("the recipe's {0} has {1} values for an input with {2} channel(s); give one value for {0}", name,
         values.size(), channels);
  }
  return values[channel];
}

}  // namespace burnish::image
