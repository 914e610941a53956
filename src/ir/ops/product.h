// The operators that multiply and sum.
#pragma once

#include "ir/op.h"
#include "ir/ops/window.h"

namespace burnish::ir {

/// Inputs 0 and 1 are multiplied. Unless `epilogue` is empty, each sum then goes through it as its input 0; its input
/// i > 0 is the node's input i + 1, which must broadcast to the output. A bias is such an input. The epilogue keeps the
/// sum's type, or turns a float into an 8-bit type.
///
/// The factors have one type, which is also the sum's, unless they are 8-bit: i8 or u8 times i8, summed exactly, or
/// f8e4m3 times f8e4m3. Those sums are f32.
struct Product : Op {
  Expr epilogue;
};

/// Whether a product of these factors is an 8-bit one.
constexpr bool is_8bit_product(DType x, DType weights) {
  return weights == DType::i8 ? x == DType::i8 || x == DType::u8 : weights == DType::f8e4m3 && x == weights;
}

/// x [N, C, spatial...] and weights [K, C / groups, window...] give [N, K, spatial...].
struct Conv final : Product {
  Sliding sliding;
  int64_t groups = 1;

  explicit Conv(Sliding sliding = {}, int64_t groups = 1) : sliding(std::move(sliding)), groups(groups) {}
  BURNISH_OP(Conv);
};

/// a [..., M, K] and b [..., N, K] give [..., M, N], with the leading axes broadcast. Note that b is transposed, as a
/// linear layer's weights are.
struct MatMul final : Product {
  BURNISH_OP(MatMul);
};

}  // namespace burnish::ir
