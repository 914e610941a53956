#include "import/lower/normalization.h"

#include "base/message.h"
#include "ir/ops/pool.h"

namespace burnish::lower {
namespace {

Value folded(const Formula& formula) {
  const Value value = emit(formula);
  value.builder().precompute(value);
  return value;
}

}  // namespace

Value scale_and_shift(Value x, const Formula& factor, const Formula& offset) {
  const Value scaled = emit(x * folded(cast(factor, x.dtype())));
  return emit(scaled + folded(cast(offset, x.dtype())));
}

Moments::Moments(Value x, const Sizes& axes)
    : mean(reduce(ir::ReduceKind::mean, widen(x), axes)),
      centred(emit(widen(x) - mean)),
      variance(reduce(ir::ReduceKind::mean, square(centred), axes)) {}

Value inverse_root(Value variance, double epsilon) { return emit(1.0 / sqrt(variance + epsilon)); }

Formula standardize(Value x, const Sizes& axes, double epsilon) {
  const Moments moments(x, axes);
  return cast(moments.centred * inverse_root(moments.variance, epsilon), x.dtype());
}

// This is an average pool, with the channels seen as a spatial axis.
Value mean_square_across_channels(Value x, int64_t size) {
  if (x.rank() < 2 || size < 1) fail("a window of {} channels does not suit {}", size, ir::shape_text(x.shape()));
  ir::Pool pool;
  pool.kind = ir::PoolKind::average;
  pool.window = {size, 1};
  pool.sliding = ir::Sliding::unit(2);
  pool.sliding.pads_before[0] = (size - 1) / 2;
  pool.sliding.pads_after[0] = size / 2;
  pool.count_padding = true;
  const ir::Shape shape = x.shape();
  const ir::Shape planes = {shape[0], 1, shape[1], ir::product({shape.begin() + 2, shape.end()})};
  return reshape(add_node(pool, {reshape(emit(square(widen(x))), planes)}), shape);
}

Value local_response(Value x, Value mean_square, double alpha, double beta, double bias) {
  return emit(cast(widen(x) * call(ir::Fn::pow, {mean_square * alpha + bias, -beta}), x.dtype()));
}

}  // namespace burnish::lower
