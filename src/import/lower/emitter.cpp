#include "import/lower/emitter.h"

#include <algorithm>

#include "ir/ops/movement.h"
#include "ir/ops/view.h"

namespace burnish::lower {

using ir::Shape;
using ir::ValueId;

ValueId Emitter::call(ir::Fn fn, std::vector<ValueId> inputs) const {
  return graph.call(fn, std::move(inputs), layers);
}

ValueId Emitter::integer(const ir::Dim& value) const {
  ir::DimValues op;
  op.values = {value};
  return add(op, {});
}

ValueId Emitter::reshape(ValueId x, const Shape& to) const { return shape(x) == to ? x : add(ir::Reshape(to), {x}); }

ValueId Emitter::transpose(ValueId x, const Sizes& order) const {
  return std::ranges::is_sorted(order) ? x : add(ir::Transpose(order), {x});
}

ValueId Emitter::expand(ValueId x, const Shape& to) const { return shape(x) == to ? x : add(ir::Expand(to), {x}); }

ValueId Emitter::crop(ValueId x, const Shape& starts, const Shape& sizes) const {
  if (shape(x) == sizes) return x;
  ir::Slice op;
  op.starts = starts;
  op.sizes = sizes;
  op.steps.assign(sizes.size(), 1);
  return add(op, {x});
}

ValueId Emitter::flip(ValueId x, const Sizes& axes) const {
  ir::Slice op;
  op.sizes = shape(x);
  op.starts.resize(op.sizes.size());
  op.steps.assign(op.sizes.size(), 1);
  for (const int64_t axis : axes) {
    op.starts[axis] = op.sizes[axis] - 1;
    op.steps[axis] = -1;
  }
  return op.starts == Shape(op.sizes.size()) ? x : add(op, {x});
}

ValueId Emitter::pad(ValueId x, const Shape& before, const Shape& after, double value) const {
  if (before == after && after == Shape(after.size())) return x;
  ir::Pad op;
  op.before = before;
  op.after = after;
  const Tensor filler(DType::f64, {});
  *filler.data<double>() = value;
  return add(op, {x, graph.add_constant(filler.to(graph.type(x).dtype))});
}

}  // namespace burnish::lower
