// Two steps remain once the passes have run: a resize that reads the frame's bytes in place, straight to the network's
// size, and one expression for the rest. Cropping and centring only shift the positions that the resize reads.
#include "image/lower.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/elementwise.h"
#include "ir/ops/resize.h"

namespace burnish::image {
namespace {

using ir::Fn;
using ir::ValueId;
using lower::Emitter;

ValueId constant(const Emitter& emitter, const std::vector<double>& values, const Sizes& shape,
                 DType dtype = DType::f32) {
  const Tensor tensor(DType::f64, shape);
  std::ranges::copy(values, tensor.data<double>());
  return emitter.graph.add_constant(tensor.to(dtype));
}

ValueId channels(const Emitter& emitter, ValueId planes, int64_t first, int64_t count) {
  ir::Shape shape = emitter.shape(planes);
  shape[1] = count;
  return emitter.crop(planes, {0, first, 0, 0}, shape);
}

ValueId resize(const Emitter& emitter, ValueId planes, const std::array<Span, 2>& spans, bool antialias) {
  ir::Resize op;
  op.filter = ir::Filter::linear;
  op.widens_bytes = true;
  op.exclude_outside = antialias;
  for (const int axis : {0, 1}) {
    const ir::Dim size = emitter.shape(planes)[2 + axis];
    const Span& span = spans[axis];
    // Position i has its centre at (first + i + 1/2) * size / scaled - 1/2.
    op.output.push_back(span.count);
    op.origins.push_back((2 * span.first + 1) * size - span.scaled);
    op.steps.push_back(2 * size);
    op.divisors.push_back(2 * span.scaled);
    if (!antialias) continue;
    op.stretch_tops.push_back(size);
    op.stretch_bottoms.push_back(span.scaled);
  }
  return emitter.add(op, {planes});
}

/// Greys the positions that lie outside the image, along the rows (axis 0) or the columns.
ValueId add_bars(const Emitter& emitter, ValueId planes, const Span& span, int axis) {
  if (span.inside() == span.count) return planes;
  const int64_t count = span.count.value();
  const Tensor positions(DType::i64, axis == 0 ? Sizes{count, 1} : Sizes{count});
  std::iota(positions.data<int64_t>(), positions.data<int64_t>() + count, 0);
  const ValueId at = emitter.graph.add_constant(positions);
  const ValueId mask =
      emitter.call(Fn::logical_and, {emitter.call(Fn::less_equal, {emitter.integer(0 - span.first), at}),
                                     emitter.call(Fn::less, {at, emitter.integer(span.scaled - span.first)})});
  return emitter.call(Fn::select, {mask, planes, constant(emitter, {kGrey}, {})});
}

ValueId luma(const Emitter& emitter, ValueId rgb) {
  const auto part = [&](int channel) {
    return emitter.call(Fn::mul,
                        {channels(emitter, rgb, channel, 1), constant(emitter, {kLuma[channel] / 65536.0}, {})});
  };
  return emitter.call(Fn::add, {emitter.call(Fn::add, {part(0), part(1)}), part(2)});
}

ValueId normalise(const Emitter& emitter, ValueId planes, const ImageRecipe& recipe, int64_t count) {
  std::vector<double> factors, shifts;
  for (int64_t channel = 0; channel < count; ++channel) {
    const double deviation = for_channel(recipe.std, "std", channel, count);
    factors.push_back(recipe.scale / deviation);
    shifts.push_back(-for_channel(recipe.mean, "mean", channel, count) / deviation);
  }
  const ValueId scaled = emitter.call(Fn::mul, {planes, constant(emitter, factors, {count, 1, 1})});
  return emitter.call(Fn::add, {scaled, constant(emitter, shifts, {count, 1, 1})});
}

/// The host refuses an image whose values an integer input cannot hold, so it is asked about one of every level.
void require_whole_values(const ImageRecipe& recipe, int64_t channels, DType dtype) {
  const Tensor levels(DType::u8, {4, 64, 3});
  for (int i = 0; i < levels.count(); ++i) levels.data<uint8_t>()[i] = i / 3;
  preprocess(levels, {.scale = recipe.scale, .mean = recipe.mean, .std = recipe.std}, dtype, Sizes{channels, 4, 64});
}

}  // namespace

ValueId lower_recipe(const Emitter& emitter, ValueId frames, bool blue_first, const ImageRecipe& recipe,
                     const Layout& layout, DType dtype) {
  if (!is_float(dtype)) require_whole_values(recipe, layout.channels, dtype);
  const ir::Shape shape = emitter.shape(frames);
  const std::array<Span, 2> spans = place(recipe, {shape[1], shape[2]}, layout.size);

  ValueId x = channels(emitter, emitter.transpose(frames, {0, 3, 1, 2}), 0, 3);
  if (blue_first != (recipe.bgr && layout.channels == 3)) x = emitter.flip(x, {1});
  x = resize(emitter, x, spans, recipe.antialias);
  if (layout.channels == 1) x = luma(emitter, x);
  if (recipe.fit == ImageRecipe::Fit::letterbox) x = add_bars(emitter, add_bars(emitter, x, spans[0], 0), spans[1], 1);
  // Halves go up, as on the host.
  if (!is_float(dtype)) x = emitter.call(Fn::floor, {emitter.call(Fn::add, {x, constant(emitter, {0.5}, {})})});
  x = normalise(emitter, x, recipe, layout.channels);
  if (!is_float(dtype)) x = emitter.call(Fn::round, {x});
  x = emitter.add(ir::Elementwise(ir::Expr::input(0, DType::f32).cast(dtype)), {x});
  return layout.channels_last ? emitter.transpose(x, {0, 2, 3, 1}) : x;
}

}  // namespace burnish::image
