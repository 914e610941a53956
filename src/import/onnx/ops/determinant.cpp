// Det, by Gaussian elimination with partial pivoting, unrolled.
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/indexed.h"
#include "ir/ops/ordered.h"

namespace burnish::onnx {
namespace {

constexpr int64_t kLargest = 1024;

/// Leaves in `a` [count, n, n] what remains once its first column is cleared, and gives the factor that this took out.
Value eliminate(Value& a) {
  const ir::Dim size = a.dim(1);
  const Value best = add_node(ir::TopK(1, 1), {emit(abs(narrow(a, 2, 0, 1)))});
  const Value chosen = add_node(ir::GatherElements(1), {a, expand(best, {a.dim(0), 1, size})});
  const Value pivot = narrow(chosen, 2, 0, 1), below = narrow(a, 1, 1, size - 1);
  const Value others = emit(select(equal(positions(below, 1) + 1.0, best), narrow(a, 1, 0, 1), below));
  const Formula multiples = narrow(others, 2, 0, 1) / select(equal(pivot, 0.0), 1.0, pivot);
  a = emit(narrow(others, 2, 1, size - 1) - multiples * narrow(chosen, 2, 1, size - 1));
  return emit(select(equal(best, 0.0), pivot, -pivot));
}

Value determinant(NodeContext& node) {
  const Value x = node.input(0);
  ir::Shape batch = x.shape();
  if (x.rank() < 2 || batch.back() != batch[x.rank() - 2] || !known_at_most(batch.back(), kLargest) ||
      !batch.back().is_constant()) {
    fail("its input is {}, but must hold square matrices of a fixed size up to {}", ir::shape_text(batch), kLargest);
  }
  const ir::Dim size = batch.back();
  batch.resize(x.rank() - 2);
  if (size == 0) return expand(constant_like(x, 1), batch);
  Value a = emit(widen(reshape(x, {ir::product(batch), size, size}))), product = constant_like(a, 1);
  while (a.dim(1) != 1) product = emit(product * eliminate(a));
  return reshape(emit(cast(product * a, x.dtype())), batch);
}

}  // namespace

void register_determinant(Registry& registry) { registry["Det"] = determinant; }

}  // namespace burnish::onnx
