#pragma once

#include <cstdint>
#include <vector>

#include "burnish/tensor.h"
#include "ir/graph.h"

namespace burnish::testing {

/// A contiguous tensor that holds `values`.
Tensor tensor_of(Sizes shape, const std::vector<double>& values, DType dtype = DType::f32);

/// Uniform in [-scale, scale] for floats, in [0, scale] for integers, and either value for booleans.
Tensor random_tensor(Sizes shape, uint32_t seed, double scale = 1, DType dtype = DType::f32);

/// One random tensor for each input of a graph of constant shapes.
std::vector<Tensor> random_inputs(const ir::Graph& graph, uint32_t seed);

/// The relative L2 error of a host tensor. Infinite if the shapes differ or `actual` holds a NaN that `expected` lacks.
double relative_error(const Tensor& actual, const Tensor& expected);

/// For contiguous host tensors. Their types and shapes must be the same too.
bool same_bits(const Tensor& a, const Tensor& b);

}  // namespace burnish::testing
