// Layers that move elements without computing on them.
#include "import/caffe/layer.h"

#include "base/message.h"
#include "import/lower/counting.h"
#include "ir/ops/movement.h"

namespace burnish::caffe {
namespace {

Tops concatenate(Layer& layer) {
  const proto::Concat& param = layer.spec().concat_param();
  if (param.has_axis() && param.has_concat_dim()) fail("it has both axis and concat_dim");
  const int64_t axis = param.has_concat_dim() ? int64_t{param.concat_dim()} : param.axis();
  return concat(layer.bottoms(), resolve_axis(axis, layer.bottom().rank()));
}

Tops cut(Layer& layer) {
  const proto::Slice& param = layer.spec().slice_param();
  if (param.has_axis() && param.has_slice_dim()) fail("it has both axis and slice_dim");
  const Value x = layer.bottom();
  const int64_t axis = resolve_axis(param.has_slice_dim() ? int64_t{param.slice_dim()} : param.axis(), x.rank());
  const int count = layer.spec().top_size();
  const ir::Dim size = x.dim(axis);
  ir::Shape ends = ir::to_shape({param.slice_point().begin(), param.slice_point().end()});
  if (ends.empty()) {
    if (size.is_constant() && size.value() % count != 0)
      fail("{} cannot be cut into {} equal parts", size.text(), count);
    for (int i = 1; i < count; ++i) ends.push_back(floor_div(size, count) * i);
  }
  if (std::ssize(ends) != count - 1) fail("it has {} slice_point for {} tops", ends.size(), count);
  ends.push_back(size);
  Tops tops;
  ir::Dim start = 0;
  for (const ir::Dim& end : ends) {
    if (ir::known_at_most(end, start)) fail("its slice_point must rise from above 0 to below {}", size.text());
    tops.push_back(narrow(x, axis, start, end - start));
    start = end;
  }
  return tops;
}

Tops split(Layer& layer) {
  Tops tops;
  tops.insert(tops.end(), layer.spec().top_size(), layer.bottom());
  return tops;
}

Tops crop(Layer& layer) {
  const proto::Crop& param = layer.spec().crop_param();
  const Value like = layer.bottom(1);
  Value x = layer.bottom_of_rank(like.rank(), like.rank());
  const int64_t first = resolve_axis(param.axis(), x.rank());
  if (param.offset_size() > 1 && param.offset_size() != x.rank() - first) {
    fail("it has {} offsets for {} axes", param.offset_size(), x.rank() - first);
  }
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    const int index = param.offset_size() > 1 ? static_cast<int>(axis - first) : 0;
    x = narrow(x, axis, param.offset().empty() ? 0 : param.offset(index), like.dim(axis));
  }
  return x;
}

Tops flatten(Layer& layer) {
  const proto::Flatten& param = layer.spec().flatten_param();
  const Value x = layer.bottom();
  const int64_t first = resolve_axis(param.axis(), x.rank()), last = resolve_axis(param.end_axis(), x.rank());
  if (last < first) fail("its end_axis comes before its axis");
  return merge_axes(x, first, last + 1);
}

Tops reshape_axes(Layer& layer) {
  const proto::Reshape& param = layer.spec().reshape_param();
  const Value x = layer.bottom();
  const int64_t first = resolve_axis(param.axis(), x.rank() + 1);
  const int64_t end = param.num_axes() == -1 ? x.rank() : first + param.num_axes();
  if (end < first || end > x.rank()) {
    fail("its num_axes is {}, which does not suit {} from axis {}", param.num_axes(), ir::shape_text(x.shape()), first);
  }
  ir::Shape shape = dims(x, 0, first);
  for (const int64_t size : param.shape().dim()) shape.emplace_back(size);
  for (const ir::Dim& size : dims(x, end, x.rank())) shape.push_back(size);
  return reshape(x, reshaped(x.shape(), shape));
}

Tops permute(Layer& layer) {
  const Value x = layer.bottom();
  const auto& listed = layer.spec().permute_param().order();
  Sizes order(listed.begin(), listed.end());
  // The axes that are left out follow, in their own order.
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(listed, axis) == 0) order.push_back(axis);
  }
  return transpose(x, order);
}

Tops shuffle_channels(Layer& layer) {
  const Value x = layer.bottom_of_rank(2, kAnyRank);
  const int64_t groups = positive(layer.spec().shuffle_channel_param().group(), "group");
  const ir::Dim each = floor_div(x.dim(1), groups);
  if (ir::known_different(each * groups, x.dim(1))) fail("{} channels cannot form {} groups", x.dim(1).text(), groups);
  ir::Shape grouped = x.shape();
  grouped[1] = each;
  grouped.insert(grouped.begin() + 1, groups);
  Sizes order = axis_range(0, x.rank() + 1);
  std::swap(order[1], order[2]);
  return merge_axes(transpose(reshape(x, grouped), order), 1, 3);
}

Tops repeat(Layer& layer) {
  const proto::Tile& param = layer.spec().tile_param();
  const Value x = layer.bottom();
  ir::Shape repeats(x.rank(), 1);
  repeats[resolve_axis(param.axis(), x.rank())] = positive(param.tiles(), "tiles");
  return tile(x, repeats);
}

Tops batch_reindex(Layer& layer) {
  const Value x = layer.bottom_of_rank(1, kAnyRank), picks = layer.bottom(1);
  if (picks.rank() != 1) fail("its second bottom is {}, but must have one axis", ir::shape_text(picks.shape()));
  return add_node(ir::Gather(0), {x, emit(cast(picks, DType::i64))});
}

/// Keeps the items of each bottom for which the last bottom is not zero.
Tops filter(Layer& layer) {
  const int count = layer.spec().bottom_size() - 1;
  if (count < 1) fail("it needs at least one bottom before its selector");
  const Value selector = layer.bottom(count);
  if (selector.rank() == 0 || ir::product(selector.shape()) != selector.dim(0))
    fail("its selector is {}, but must have one value for each item", ir::shape_text(selector.shape()));
  const Value kept = true_positions(selector);
  Tops tops;
  for (int index = 0; index < count; ++index) {
    const Value x = layer.bottom(index);
    if (x.rank() == 0 || ir::known_different(x.dim(0), selector.dim(0)))
      fail("its bottom {} is {}, but its selector has {} items", index, ir::shape_text(x.shape()),
           selector.dim(0).text());
    tops.push_back(take(x, 0, kept));
  }
  return tops;
}

Tops parameter(Layer& layer) {
  const auto& sizes = layer.spec().parameter_param().shape().dim();
  return layer.blob({sizes.begin(), sizes.end()}, kOffsets);
}

}  // namespace

void register_movement(Registry& registry) {
  registry["BatchReindex"] = batch_reindex;
  registry["Concat"] = concatenate;
  registry["Crop"] = crop;
  registry["Filter"] = filter;
  registry["Flatten"] = flatten;
  registry["Parameter"] = parameter;
  registry["Permute"] = permute;
  registry["Reshape"] = reshape_axes;
  registry["ShuffleChannel"] = shuffle_channels;
  registry["Slice"] = cut;
  registry["Split"] = split;
  registry["Tile"] = repeat;
}

}  // namespace burnish::caffe
