// Where a recipe puts an image. Sizes are symbolic, so that the host and an engine that takes frames share the rule.
#pragma once

#include <array>

#include "burnish/image.h"
#include "ir/dim.h"

namespace burnish::image {

/// The level of a letterbox's bars.
inline constexpr int kGrey = 114;
/// ITU-R BT.601's weights for red, green and blue, in 16-bit fixed point.
inline constexpr int kLuma[] = {19595, 38470, 7471};

/// What a network's input says about the images that it takes.
struct Layout {
  bool channels_last;
  int64_t channels;
  ImageRecipe::Size size;  ///< Negative where free.
};

/// `shape` is as for `preprocess`.
Layout layout_of(std::span<const int64_t> shape);

/// Along one axis: the image is scaled to `scaled`, and the result is the `count` positions of that from `first`. Those
/// that lie outside it are grey.
struct Span {
  ir::Dim scaled, first, count;

  /// How many positions are grey at the start, and how many then are not.
  ir::Dim before() const { return ir::max(0 - first, 0); }
  ir::Dim inside() const { return ir::min(first + count, scaled) - ir::max(first, 0); }
};

/// The rows and the columns, for an image of height and width `image`, and a network that takes `input`.
std::array<Span, 2> place(const ImageRecipe& recipe, const std::array<ir::Dim, 2>& image, ImageRecipe::Size input);

/// One of a recipe's means or deviations, which `name` says.
double for_channel(const std::vector<double>& values, std::string_view name, int64_t channel, int64_t channels);

}  // namespace burnish::image
