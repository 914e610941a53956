#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace burnish::testing {

Tensor tensor_of(Sizes shape, const std::vector<double>& values, DType dtype) {
  const Tensor flat(DType::f64, {std::ssize(values)});
  std::ranges::copy(values, flat.data<double>());
  return flat.reshaped(std::move(shape)).to(dtype);
}

Tensor random_tensor(Sizes shape, uint32_t seed, double scale, DType dtype) {
  const Tensor values(DType::f64, std::move(shape));
  std::mt19937 generator(seed);
  const double top = dtype == DType::boolean ? 1 : scale;
  std::uniform_real_distribution<double> uniform(is_float(dtype) ? -top : 0, is_float(dtype) ? top : top + 1);
  for (double& value : std::span(values.data<double>(), values.count()))
    value = is_float(dtype) ? uniform(generator) : std::floor(uniform(generator));
  return values.to(dtype);
}

std::vector<Tensor> random_inputs(const ir::Graph& graph, uint32_t seed) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ir::Port& port : graph.inputs)
    inputs.push_back(random_tensor(graph.sizes(port.value), seed++, 1, graph.type(port.value).dtype));
  return inputs;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return kInfinity;
  const Tensor a = actual.to(DType::f64), e = expected.to(DType::f64);
  double error = 0, norm = 0;
  for (int64_t i = 0, count = a.count(); i < count; ++i) {
    const double x = a.data<double>()[i], y = e.data<double>()[i];
    if (std::isfinite(y)) norm += y * y;
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    if (!std::isfinite(x - y)) return kInfinity;
    error += (x - y) * (x - y);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::equal(a.data<char>(), a.data<char>() + a.bytes(), b.data<char>());
}

}  // namespace burnish::testing
