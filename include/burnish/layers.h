// What the layers of a `Network` take. Names, defaults and weight layouts are PyTorch's.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "burnish/tensor.h"

namespace burnish::nn {

/// An axis of an input: a fixed size, or the name of a dynamic one. Axes of one name are equal.
struct Size {
  std::optional<int64_t> fixed;
  std::string symbol;

  Size(std::integral auto size) : fixed(size) {}
  Size(std::string name) : symbol(std::move(name)) {}
  Size(const char* name) : symbol(name) {}
};

/// One number for all spatial axes, or one for each.
struct PerAxis {
  Sizes values;

  PerAxis(int64_t all) : values{all} {}
  PerAxis(std::initializer_list<int64_t> each) : values(each) {}
  PerAxis(Sizes each) : values(std::move(each)) {}
};

struct ConvolutionOptions {
  PerAxis stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

struct DeconvolutionOptions {
  PerAxis stride = 1, padding = 0, output_padding = 0, dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

struct PoolOptions {
  /// Unset is the size of the window.
  std::optional<PerAxis> stride;
  PerAxis padding = 0, dilation = 1;
  bool ceil_mode = false;
  /// Whether an average's divisor counts the padding.
  bool count_padding = true;
};

enum class Activation {
  relu,
  relu6,
  leaky_relu,
  elu,
  sigmoid,
  tanh,
  silu,
  gelu,
  gelu_tanh,
  hardswish,
  hardsigmoid,
  mish,
  softplus,
};
enum class Binary { add, sub, mul, div, pow, min, max };
enum class Unary { neg, abs, sign, floor, ceil, round, sqrt, reciprocal, exp, log, sin, cos, erf };
enum class Pooling { max, average };
enum class Reduction { sum, mean, max, min, product };
enum class Padding { constant, reflect, replicate, circular };
enum class Interpolation { nearest, linear, cubic };

/// Gives exactly one of `size` and `scale`, for the spatial axes.
struct ResizeOptions {
  std::optional<PerAxis> size;
  std::optional<double> scale;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
};

struct SuppressionOptions {
  double score_threshold = 0.25, iou_threshold = 0.45;
  /// For each image: how many of the best boxes are considered, and the most that are kept.
  int64_t candidates = 1000, limit = 300;
};

/// The value of one of the enums above that is spelled `name`. An error lists the choices.
template <class Enum>
BURNISH_API Enum parse(std::string_view name);

}  // namespace burnish::nn
