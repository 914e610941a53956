#include "import/lower/parts.h"

#include "import/lower/axes.h"

namespace burnish::lower {

Value narrow(Value x, int64_t axis, const ir::Dim& start, const ir::Dim& size) {
  ir::Shape starts(x.rank(), 0), sizes = x.shape();
  starts[axis] = start;
  sizes[axis] = size;
  return x.builder().compose([&](const Emitter& emit) { return emit.crop(x.id(), starts, sizes); });
}

Value flip(Value x, int64_t axis) {
  return x.builder().compose([&](const Emitter& emit) { return emit.flip(x.id(), {axis}); });
}

Value pad_axis(Value x, int64_t axis, const ir::Dim& before, const ir::Dim& after, double filler) {
  ir::Shape front(x.rank(), 0), back = front;
  front[axis] = before;
  back[axis] = after;
  return x.builder().compose([&](const Emitter& emit) { return emit.pad(x.id(), front, back, filler); });
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Sizes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

ir::Shape joined(ir::Shape a, const ir::Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Value count_up(Builder& builder, const ir::Dim& count) { return positions(expand(builder.sizes({0}, {}), {count}), 0); }

Value constant_like(Value x, double value) {
  return x.builder().constant(make_tensor<double>(DType::f64, {}, {value}).to(x.dtype()));
}

}  // namespace burnish::lower
