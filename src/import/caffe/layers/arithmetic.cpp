// Layers that combine blobs element by element.
#include "base/message.h"
#include "import/caffe/layer.h"

namespace burnish::caffe {
namespace {

bool may_be_equal(const ir::Shape& a, const ir::Shape& b) {
  return std::ranges::equal(a, b, [](const ir::Dim& x, const ir::Dim& y) { return !ir::known_different(x, y); });
}

/// Caffe never broadcasts here.
void require_same_shape(Value a, Value b) {
  if (may_be_equal(a.shape(), b.shape())) return;
  fail("its bottoms are {} and {}, but must have one shape", ir::shape_text(a.shape()), ir::shape_text(b.shape()));
}

Tops eltwise(Layer& layer) {
  const proto::Eltwise& param = layer.spec().eltwise_param();
  layer.bottom(1);
  const std::vector<Value> bottoms = layer.bottoms();
  if (!param.coeff().empty() && param.operation() != proto::Eltwise::SUM) fail("it has coeff, which is only for SUM");
  if (!param.coeff().empty() && param.coeff_size() != std::ssize(bottoms)) {
    fail("it has {} coeff for {} bottoms", param.coeff_size(), bottoms.size());
  }
  const auto term = [&](int i) -> Formula {
    require_same_shape(bottoms[0], bottoms[i]);
    return param.coeff().empty() || param.coeff(i) == 1 ? Formula(bottoms[i]) : bottoms[i] * param.coeff(i);
  };
  constexpr std::array kByOperation = {ir::Fn::mul, ir::Fn::add, ir::Fn::max};
  Formula result = term(0);
  // Each term copies the formula so far, so one for thousands of bottoms would take minutes.
  constexpr int kMostAtOnce = 16;
  for (int i = 1; i < std::ssize(bottoms); ++i) {
    if (i % kMostAtOnce == 0) result = emit(result);
    result = call(kByOperation.at(param.operation()), {result, term(i)});
  }
  return emit(result);
}

/// Reshapes `operand`, which covers the axes of `x` from `axis` on, so that it broadcasts.
Value aligned(Value operand, Value x, int64_t axis) {
  if (operand.rank() == 0) return operand;
  const int64_t first = resolve_axis(axis, x.rank()), end = first + operand.rank();
  if (end > x.rank() || !may_be_equal(operand.shape(), dims(x, first, end))) {
    fail("{} does not match {} from axis {}", ir::shape_text(operand.shape()), ir::shape_text(x.shape()), first);
  }
  ir::Shape shape(x.rank(), 1);
  for (int64_t i = first; i < end; ++i) shape[i] = operand.dim(i - first);
  return reshape(operand, shape);
}

/// The second bottom of a Scale or Bias layer, or else its weights.
template <class Param>
Value operand_of(Layer& layer, const Param& param, Spread spread) {
  if (layer.spec().bottom_size() > 1) return layer.bottom(1);
  const Value x = layer.bottom();
  const int64_t first = resolve_axis(param.axis(), x.rank());
  const int64_t end = param.num_axes() == -1 ? x.rank() : first + param.num_axes();
  if (end < first || end > x.rank()) {
    fail("its num_axes is {}, which does not suit {} from axis {}", param.num_axes(), ir::shape_text(x.shape()), first);
  }
  return layer.blob(dims(x, first, end), spread);
}

Tops scale(Layer& layer) {
  const proto::Scale& param = layer.spec().scale_param();
  const Value x = layer.bottom(), factor = operand_of(layer, param, kFactors);
  const Value y = emit(x * aligned(factor, x, param.axis()));
  return param.bias_term() ? emit(y + aligned(layer.blob(factor.shape(), kOffsets), x, param.axis())) : y;
}

Tops bias(Layer& layer) {
  const proto::Bias& param = layer.spec().bias_param();
  const Value x = layer.bottom();
  return emit(x + aligned(operand_of(layer, param, kOffsets), x, param.axis()));
}

/// Squeeze-and-excitation's a * x + y, with one `a` for each channel of each image.
Tops axpy(Layer& layer) {
  const Value a = layer.bottom_of_rank(2, 4), x = layer.bottom(1), y = layer.bottom(2);
  require_same_shape(x, y);
  if (ir::product(dims(a, 2, a.rank())) != 1) {
    fail("its first bottom is {}, but must have one value for each channel", ir::shape_text(a.shape()));
  }
  return emit(emit(x * aligned(reshape(a, dims(a, 0, 2)), x, 0)) + y);
}

}  // namespace

void register_arithmetic(Registry& registry) {
  registry["Axpy"] = axpy;
  registry["Bias"] = bias;
  registry["Eltwise"] = eltwise;
  registry["Scale"] = scale;
}

}  // namespace burnish::caffe
