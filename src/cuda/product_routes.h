// Describes products as problems, and gives the steps that compute each kind of problem.
#pragma once

#include "cuda/lowering.h"

namespace burnish::cuda {

using Layers = std::vector<std::string>;

template <class T>
std::vector<T> operator+(std::vector<T> a, const std::vector<T>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// An expression over a product's input or result, with a convolution's channels listed last.
Epilogue as_rows(const ir::Node& product, Epilogue epilogue);
Epilogue epilogue_of(const Lowering& lowering, const ir::Node& product, const Operand& y);
/// Describes the node as a convolution whose result goes to `y`.
ConvProblem problem_of(const Lowering& lowering, const ir::Node& product, const Operand& y);
/// The same, after placing the result.
ConvProblem problem_of(Lowering& lowering, const ir::Node& product);

/// Whether those layers may multiply in TF32.
bool allows_tf32(const Target& target, const Layers& layers);
/// Whether tensor cores multiply it as floats of 16 bits.
bool has_16bit_factors(const Target& target, const ConvProblem& problem);

// A route starts with the copies that give its inputs the types and layouts that fast kernels want.
Route conv_route(const Target& target, ConvProblem problem, const Layers& layers);

// These compute several nodes in one step, if some kernel can.
std::optional<Route> pooled_route(const Target& target, ConvProblem problem, const Layers& layers);
std::optional<Route> expanded_route(const Target& target, ExpandedProblem problem, const Layers& layers);
std::optional<Route> chained_route(const Target& target, ChainProblem problem, const Layers& layers);
std::optional<Route> prologue_route(const Target& target, PrologueProblem problem, const Layers& layers);

}  // namespace burnish::cuda
