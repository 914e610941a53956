// Fourier transforms, as products with a constant matrix, and the windows and filters that go with them.
#include <cmath>
#include <complex>
#include <numbers>

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "ir/ops/product.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

constexpr double kTurn = 2 * std::numbers::pi;
/// The matrix grows with the square of the length.
constexpr int64_t kLongestTransform = 4096;

/// Exact at the quarter turns, so that a real signal's first and middle frequencies are real.
std::complex<double> root_of_unity(int64_t index, int64_t length) {
  const std::complex<double> root = std::polar(1.0, kTurn * index / length);
  return 4 * index % length == 0 ? std::complex(std::round(root.real()), std::round(root.imag())) : root;
}

struct Transform {
  int64_t length;
  /// 1 for real inputs, and 2 for complex ones.
  int64_t parts;
  bool inverse, onesided;

  Transform(const ir::Dim& size, Value x, bool inverse, bool onesided) : inverse(inverse), onesided(onesided) {
    if (!size.is_constant())
      fail("its length is {}, but must be fixed; give the inputs one with --shape (shapes= in Python)", size.text());
    length = size.value();
    if (length < 1 || length > kLongestTransform)
      fail("its length is {}, but must be 1 to {}", length, kLongestTransform);
    const ir::Dim last = x.dim(x.rank() - 1);
    if (last != 1 && last != 2) fail("its input is {}, but the last size must be 1 or 2", ir::shape_text(x.shape()));
    parts = last.value();
  }

  bool gives_reals() const { return inverse && onesided; }
  int64_t inputs() const { return gives_reals() ? length / 2 + 1 : length; }
  int64_t outputs() const { return onesided && !inverse ? length / 2 + 1 : length; }
  int64_t output_parts() const { return gives_reals() ? 1 : 2; }

  /// [outputs * output_parts, inputs, parts].
  Tensor matrix(DType dtype) const {
    std::vector<std::complex<double>> roots(length);
    for (int64_t i = 0; i < length; ++i)
      roots[i] = inverse ? root_of_unity(i, length) / static_cast<double>(length) : std::conj(root_of_unity(i, length));
    const Tensor result(DType::f64, {outputs() * output_parts(), inputs(), parts});
    double* next = result.data<double>();
    for (int64_t row = 0; row < outputs() * output_parts(); ++row) {
      for (int64_t i = 0; i < inputs(); ++i) {
        // Such a frequency stands for its mirror image too.
        const double copies = gives_reals() && 2 * i % length != 0 ? 2 : 1;
        const std::complex<double> root = copies * roots[row / output_parts() * i % length];
        const bool imaginary = row % output_parts() == 1;
        *next++ = imaginary ? root.imag() : root.real();
        if (parts == 2) *next++ = imaginary ? root.real() : -root.imag();
      }
    }
    return result.to(dtype);
  }
};

/// In f64, since a direct sum rounds more than a fast transform does, and soon outgrows 16 bits.
Value dft(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t wanted = node.opset() < 20 ? node.integer("axis", 1) : node.optional_input(2) ? node.fixed_dim(2) : -2;
  const int64_t axis = resolve_axis(wanted, x.rank()), last = x.rank() - 2;
  if (axis > last) fail("its axis is {}, which holds the parts of complex numbers", wanted);
  const bool inverse = node.flag("inverse"), onesided = node.flag("onesided");
  const ir::Dim size = x.dim(axis), usual = inverse && onesided ? 2 * (size - 1) : size;
  const Transform transform(node.optional_input(1) ? node.dim(1) : usual, x, inverse, onesided);

  const ir::Dim kept = min(size, transform.inputs()), depth = transform.inputs() * transform.parts;
  const Value fitted = pad_axis(narrow(x, axis, 0, kept), axis, 0, transform.inputs() - kept, 0);
  const Value signals = emit(cast(move_axis(fitted, axis, last), DType::f64));
  const Value matrix = node.builder().constant(transform.matrix(signals.dtype()));
  ir::Shape shape = signals.shape();
  shape.resize(last);
  const Value y =
      add_node(ir::MatMul(), {reshape(signals, {ir::product(shape), depth}), reshape(matrix, {matrix.dim(0), depth})});
  shape.insert(shape.end(), {transform.outputs(), transform.output_parts()});
  return move_axis(reshape(emit(cast(y, x.dtype())), shape), last, axis);
}

/// A strided convolution with the windowed matrix.
Value stft(NodeContext& node) {
  const Value x = node.input(0);
  if (x.rank() != 3) fail("its signal is {}, but must have 3 axes", ir::shape_text(x.shape()));
  const std::optional<Value> window = node.optional_input(2);
  const ir::Dim length = node.optional_input(3) ? node.dim(3) : window ? ir::product(window->shape()) : x.dim(1);
  const Transform transform(length, x, false, node.flag("onesided", true));
  const Value signals = emit(widen(transpose(x, {0, 2, 1})));
  Formula filters = transpose(node.builder().constant(transform.matrix(signals.dtype())), {0, 2, 1});
  if (window) {
    require_shape("window", *window, {length});
    filters = filters * widen(*window);
  }
  ir::Sliding sliding = ir::Sliding::unit(1);
  sliding.strides = {node.fixed_dim(1)};
  const Value y = emit(cast(add_node(ir::Conv(sliding), {signals, emit(filters)}), x.dtype()));
  return reshape(transpose(y, {0, 2, 1}), {x.dim(0), y.dim(2), transform.outputs(), 2});
}

DType output_type(NodeContext& node) { return to_dtype(node.integer("output_datatype", 1)); }

/// The sum of `weights[k]` cos(k angle), where the angle goes once round.
Value cosine_window(NodeContext& node, const std::vector<double>& weights) {
  const ir::Dim size = node.dim(0), period = node.flag("periodic", true) ? size : size - 1;
  const Formula angle =
      cast(count_up(node.builder(), size), DType::f64) * kTurn / cast(node.builder().sizes({period}, {}), DType::f64);
  Formula sum = weights[0];
  for (size_t k = 1; k < weights.size(); ++k) sum = sum + call(Fn::cos, {angle * static_cast<double>(k)}) * weights[k];
  return emit(cast(sum, output_type(node)));
}

Value hamming_window(NodeContext& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

/// Triangles whose corners are rounded down to whole bins, as ONNX's reference and ONNX Runtime place them.
Value mel_weights(NodeContext& node) {
  const int64_t bands = node.fixed_dim(0), length = node.fixed_dim(1), rate = node.fixed_dim(2), bins = length / 2 + 1;
  const double low = node.number(3), high = node.number(4);
  if (bands < 0 || length < 1 || rate < 1 || !(low >= 0 && low <= high))
    fail("it cannot make {} bands from {} to {} Hz, for {} samples at {} Hz", bands, low, high, length, rate);
  // The mel scale, but for a factor that cancels.
  const double first = std::log1p(low / 700), step = (std::log1p(high / 700) - first) / (bands + 2.0);
  const auto corner = [&](int64_t index) {
    return std::floor((length + 1.0) * 700 * std::expm1(first + index * step) / rate);
  };
  const Tensor weights(DType::f64, {bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    const double left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    if (!(peak < bins && right <= bins))
      fail("its upper edge is {} Hz, which is over half the sample rate {}", high, rate);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double slope = bin < peak ? (bin - left) / (peak - left) : (right - bin) / (right - peak);
      weights.data<double>()[bin * bands + band] = bin == peak ? 1 : std::max(slope, 0.0);
    }
  }
  return node.builder().constant(weights.to(output_type(node)));
}

}  // namespace

void register_signal(Registry& registry) {
  registry["BlackmanWindow"] = [](NodeContext& node) { return cosine_window(node, {0.42, -0.5, 0.08}); };
  registry["DFT"] = dft;
  registry["HammingWindow"] = hamming_window;
  registry["HannWindow"] = [](NodeContext& node) { return cosine_window(node, {0.5, -0.5}); };
  registry["MelWeightMatrix"] = mel_weights;
  registry["STFT"] = stft;
}

}  // namespace burnish::onnx
