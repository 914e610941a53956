// A product as its implementations are asked for it, and what they answer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cpu/program.h"

namespace burnish::cpu {

/// Something done to each sum before it is stored.
struct PostOp {
  enum class Kind {
    bias,        // only first: adds an operand that has one value for each output channel
    scale,       // only after the bias of a product of integers: multiplies by such an operand
    accumulate,  // adds what the output held before
    add,         // these four take an operand, which has the output's rank
    sub,
    mul,
    div,
    linear,  // alpha * x + beta
    clip,    // from alpha to beta
    relu,    // with slope alpha below zero
    sigmoid,
    silu,
    tanh,
    gelu,
    gelu_tanh,
    hardswish,
  };
  Kind kind;
  float alpha = 0, beta = 0;
  /// For the kinds that have one.
  std::optional<ir::Strided> operand;
  DType operand_type = DType::f32;
};

struct Product {
  enum class Kind {
    convolution,    // shapes as in ir::Conv
    inner_product,  // [M, K] and [N, K]
    matmul,         // [..., M, K] and [..., K, N], of one rank; these weights are never packed
  };
  struct Types {
    DType source = DType::f32, weights = DType::f32, output = DType::f32;
  };
  Kind kind;
  ir::Strided source, weights, output;
  Sizes strides, dilations, pads_before, pads_after;
  int64_t groups = 1;
  std::vector<PostOp> post_ops;
  std::optional<size_t> scratch_limit;
  Types types;
  /// The `Packing::form` of an earlier answer from oneDNN, to keep to. Empty leaves it the choice.
  std::string weights_form;
  /// The operand of a `scale` post-op.
  std::vector<float> scales;
};

/// How to get weights into the layout that a primitive wants.
struct Packing {
  /// Equal for equal layouts.
  std::string form;
  size_t bytes = 0;
  /// Makes a kernel on {row-major weights of the problem's type, packed weights}.
  std::function<Kernel()> make_kernel;
};

/// A product's kernel is on {source, weights, output, scratch, the post-ops' operands...}.
struct Primitive {
  std::string tactic;
  /// Whether it is oneDNN's own reference, hundreds of times slower than the rest.
  bool is_reference = false;
  /// As in `Step`.
  bool drops_nan = false;
  size_t scratch_bytes = 0;
  std::optional<Packing> packing;
  /// Making the kernel is what takes time, since it generates code.
  std::function<Kernel()> make_kernel;
};

}  // namespace burnish::cpu
