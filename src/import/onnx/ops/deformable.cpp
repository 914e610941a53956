// DeformConv: every cell of every window is sampled, and the samples are the channels of a pointwise convolution.
#include <bit>

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "import/onnx/sliding.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"
#include "ir/ops/sample.h"

namespace burnish::onnx {
namespace {

using ir::Dim;
using ir::Shape;

/// A grid's coordinates are fractions of the image, and those of whole pixels are exact only if its sizes are powers of
/// two. The zeros that this adds are what lies outside the image anyway.
Value with_round_sizes(Value x) {
  for (int axis = 2; axis < x.rank(); ++axis) {
    if (!x.dim(axis).is_constant()) continue;
    const auto size = static_cast<uint64_t>(x.dim(axis).value());
    x = pad_axis(x, axis, 0, static_cast<int64_t>(std::bit_ceil(size) - size), 0);
  }
  return x;
}

/// GridSample's grid [images, cells, outputs..., axes], for `offsets` [images, cells, axes, outputs...].
Value sampling_grid(Value x, Value offsets, const Shape& window, const ir::Sliding& sliding) {
  Builder& builder = x.builder();
  const int axes = static_cast<int>(window.size());
  const Value by_axis = move_axis(offsets, 2, offsets.rank() - 1);
  std::vector<Value> coordinates;
  Formula cells = positions(by_axis, 1);
  for (int axis = axes; axis-- > 0;) {
    const Formula size = builder.sizes({window[axis]}, {});
    const Formula usual = positions(by_axis, 2 + axis) * static_cast<double>(sliding.strides[axis]) +
                          call(ir::Fn::fmod, {cells, size}) * static_cast<double>(sliding.dilations[axis]) -
                          builder.sizes({sliding.pads_before[axis]}, {});
    const Formula place = cast(usual, x.dtype()) + narrow(by_axis, by_axis.rank() - 1, axis, 1);
    coordinates.push_back(emit((place * 2.0 + 1.0) / cast(builder.sizes({x.dim(2 + axis)}, {}), x.dtype()) - 1.0));
    cells = cells / size;
  }
  return add_node(ir::Concat(by_axis.rank() - 1), coordinates);
}

Value deformable_conv(NodeContext& node) {
  const Value given = node.input(0), x = with_round_sizes(emit(widen(given))), weights = node.input(1);
  const Shape window = read_window(node, weights), shape = x.shape();
  const ir::Sliding sliding = read_sliding(node, given, window);
  const Shape pixels(shape.begin() + 2, shape.end()), outputs = window_counts(given.shape(), window, sliding);
  const int64_t groups = node.integer("offset_group", 1), axes = std::ssize(window);
  if (groups < 1 || known_different(floor_div(shape[1], groups) * groups, shape[1]))
    fail("its attribute 'offset_group' is {}, which does not divide {} channels", groups, shape[1].text());
  const Dim images = shape[0] * groups, channels = floor_div(shape[1], groups), cells = ir::product(window);

  require_shape("offset", node.input(2), joined({shape[0], groups * cells * axes}, outputs));
  const Value offsets = reshape(emit(widen(node.input(2))), joined({images, cells, axes}, outputs));
  Shape tall = outputs;
  tall[0] = cells * tall[0];
  const Value grid = reshape(sampling_grid(x, offsets, window, sliding), joined(joined({images}, tall), {axes}));
  Value samples = add_node(ir::GridSample(), {reshape(x, joined({images, channels}, pixels)), grid});
  if (const std::optional<Value> mask = node.optional_input(4)) {
    require_shape("mask", *mask, joined({shape[0], groups * cells}, outputs));
    samples = emit(samples * widen(reshape(*mask, joined({images, 1}, tall))));
  }

  const Value columns = reshape(emit(cast(samples, weights.dtype())), joined({shape[0], shape[1] * cells}, outputs));
  const Value filters = reshape(weights, joined({weights.dim(0), weights.dim(1) * cells}, Shape(axes, 1)));
  const Value y = add_node(ir::Conv(ir::Sliding::unit(axes), node.integer("group", 1)), {columns, filters});
  const std::optional<Value> bias = node.optional_input(3);
  return bias ? emit(y + per_channel(*bias, y)) : y;
}

}  // namespace

void register_deformable(Registry& registry) { registry["DeformConv"] = deformable_conv; }

}  // namespace burnish::onnx
