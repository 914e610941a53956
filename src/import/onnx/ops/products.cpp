// Matrix products. The core MatMul takes its second operand transposed.
#include "import/onnx/ops/products.h"

#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/recurrence.h"
#include "import/onnx/registry.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/product.h"

namespace burnish::onnx {
namespace {

Value transpose_matrices(Value x) {
  Sizes order = axis_range(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(x, order);
}

Value as_row(Value vector) { return reshape(vector, {1, vector.dim(0)}); }

/// A vector `a` is one row, whose axis the result lacks.
Value multiply(Value a, Value b_transposed) {
  if (a.rank() != 1) return product_with_transposed(a, b_transposed);
  const Value y = product_with_transposed(as_row(a), b_transposed);
  return squeeze(y, {y.rank() - 2});
}

Value scaled(Value x, double factor) { return factor == 1 ? x : emit(x * factor); }

Value gemm(NodeContext& node) {
  Value a = node.input(0), b = node.input(1);
  if (a.rank() == 0 || b.rank() != 2) {
    fail("its inputs are {} and {}, but the first must have an axis and the second two", ir::shape_text(a.shape()),
         ir::shape_text(b.shape()));
  }
  if (node.flag("transA") && a.rank() > 1) a = transpose_matrices(a);
  if (!node.flag("transB")) b = transpose_matrices(b);
  const Value y = scaled(multiply(a, b), node.real("alpha", 1));
  const std::optional<Value> c = node.optional_input(2);
  const double beta = node.real("beta", 1);
  return c && beta != 0 ? emit(y + scaled(*c, beta)) : y;
}

/// A few tokens gather the weights of their groups. More are multiplied by those of all groups, which are then read
/// once.
Value grouped_product(NodeContext& node) {
  const Value x = node.input(0), given = node.input(1), choices = node.input(2);
  if (x.rank() != 2 || given.rank() != 3 || choices.rank() != 2) {
    fail("its inputs are {}, {} and {}, but must have 2, 3 and 2 axes", ir::shape_text(x.shape()),
         ir::shape_text(given.shape()), ir::shape_text(choices.shape()));
  }
  const Value weights = node.flag("transB") ? given : transpose_matrices(given);
  const ir::Dim tokens = x.dim(0), picks = choices.dim(1), groups = weights.dim(0), width = weights.dim(1);
  require_shape("group_indices", choices, {tokens, picks});
  const std::optional<Value> bias = node.optional_input(3);
  if (bias) require_shape("bias", *bias, {groups, width});
  const ir::Shape shape = {tokens, picks, width};
  if (known_less(2 * tokens * picks, groups)) {
    const Value rows = reshape(x, {tokens, 1, 1, x.dim(1)});
    const Value y = reshape(multiply(rows, add_node(ir::Gather(0), {weights, choices})), shape);
    return bias ? emit(y + add_node(ir::Gather(0), {*bias, choices})) : y;
  }
  Value all = multiply(x, reshape(weights, {groups * width, weights.dim(2)}));
  if (bias) all = emit(all + reshape(*bias, {groups * width}));
  return add_node(ir::GatherElements(1),
                  {reshape(all, {tokens, groups, width}), expand(reshape(choices, {tokens, picks, 1}), shape)});
}

}  // namespace

Value product_with_transposed(Value a, Value b) {
  if (!ir::is_8bit_product(a.dtype(), b.dtype())) return add_node(ir::MatMul(), {a, b});
  return emit(cast(add_node(ir::MatMul(), {emit(cast(a, DType::i32)), emit(cast(b, DType::i32))}), a.dtype()));
}

Value matrix_product(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar cannot be multiplied as a matrix");
  if (b.rank() > 1) return multiply(a, transpose_matrices(b));
  const Value y = multiply(a, as_row(b));
  return squeeze(y, {y.rank() - 1});
}

void register_products(Registry& registry) {
  registry["Gemm"] = gemm;
  registry["GroupedMatMul"] = grouped_product;
  registry["MatMul"] = [](NodeContext& node) { return matrix_product(node.input(0), node.input(1)); };
}

}  // namespace burnish::onnx
