// Operators that keep every element, and arrange or repeat them.
#include <algorithm>

#include "base/message.h"
#include "import/lower/counting.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

Value reshape_to(NodeContext& node) {
  const Value x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  const ir::Shape asked = node.is_computed(1) ? read_new_shape(x, node.input(1), zero_copies) : node.dims(1);
  return reshape(x, burnish::lower::reshaped(x.shape(), asked, zero_copies));
}

Value flatten(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const ir::Shape shape = x.shape();
  const auto middle = shape.begin() + (axis == x.rank() ? axis : resolve_axis(axis, x.rank()));
  return reshape(x, {ir::product({shape.begin(), middle}), ir::product({middle, shape.end()})});
}

Value squeeze_axes(NodeContext& node) {
  const Value x = node.input(0);
  if (const auto axes = node.moved_integers("axes", 13, 1)) return squeeze(x, resolve_axes(*axes, x.rank()));
  ir::Shape shape = x.shape();
  if (!ir::is_constant(shape)) {
    fail("it removes whichever axes of {} have size 1, which is not known; give the inputs fixed shapes",
         ir::shape_text(shape));
  }
  std::erase(shape, 1);
  return reshape(x, shape);
}

Value unsqueeze(NodeContext& node) {
  const Value x = node.input(0);
  const std::optional<Sizes> given = node.moved_integers("axes", 13, 1);
  if (!given) fail("its axes are missing");
  Sizes axes = resolve_axes(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  ir::Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value permute(NodeContext& node) {
  const Value x = node.input(0);
  Sizes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, resolve_axes(node.attribute<Sizes>("perm").value_or(reversed), x.rank()));
}

Value broadcast_to(NodeContext& node) {
  const Value x = node.input(0);
  return expand(x, ir::broadcast(x.shape(), node.sizes(1)));
}

/// What DepthToSpace and SpaceToDepth share.
struct Blocks {
  Value x;
  ir::Dim size;
  /// Whether the channels run through a whole block before the next channel starts, as in PyTorch's pixel shuffle.
  bool channel_first;

  explicit Blocks(NodeContext& node)
      : x(node.input(0)),
        size(node.required<int64_t>("blocksize")),
        channel_first(node.choice("mode", {"DCR", "CRD"}) == 1) {
    if (x.rank() != 4 || size.value() < 1) {
      fail("blocks of size {} do not suit its input {}", size.text(), ir::shape_text(x.shape()));
    }
  }
};

Value depth_to_space(NodeContext& node) {
  const auto [x, b, channel_first] = Blocks(node);
  const ir::Dim n = x.dim(0), c = floor_div(x.dim(1), b * b), h = x.dim(2), w = x.dim(3);
  const Value moved = channel_first ? transpose(reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3})
                                    : transpose(reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2});
  return reshape(moved, {n, c, h * b, w * b});
}

Value space_to_depth(NodeContext& node) {
  const auto [x, b, channel_first] = Blocks(node);
  const ir::Dim n = x.dim(0), c = x.dim(1), h = floor_div(x.dim(2), b), w = floor_div(x.dim(3), b);
  const Sizes order = channel_first ? Sizes{0, 1, 3, 5, 2, 4} : Sizes{0, 3, 5, 1, 2, 4};
  return reshape(transpose(reshape(x, {n, c, h, b, w, b}), order), {n, c * b * b, h, w});
}

}  // namespace

void register_reshapes(Registry& registry) {
  registry["DepthToSpace"] = depth_to_space;
  registry["Expand"] = broadcast_to;
  registry["Flatten"] = flatten;
  registry["Reshape"] = reshape_to;
  registry["SpaceToDepth"] = space_to_depth;
  registry["Squeeze"] = squeeze_axes;
  registry["Tile"] = [](NodeContext& node) { return tile(node.input(0), node.sizes(1)); };
  registry["Transpose"] = permute;
  registry["Unsqueeze"] = unsqueeze;
}

}  // namespace burnish::onnx
