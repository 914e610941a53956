#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// Lists every operand's axes in the order of the first one's memory, and makes the last as long as they all allow.
void align_axes(std::vector<Operand>& operands) {
  Sizes order = memory_order(operands[0].strides);
  std::ranges::stable_partition(order, [&](int64_t axis) { return operands[0].is_unit(axis); });
  for (Operand& operand : operands) operand = operand.transposed(order);

  for (int last = operands[0].rank() - 1; last > 0; --last) {
    const int64_t columns = operands[0].shape[last];
    const auto continues = [&](const Operand& o) { return o.strides[last - 1] == o.strides[last] * columns; };
    // The outermost axis is usually the batch, which is best left as rows.
    const bool is_batch = last == 1 && columns % 8 == 0 && !operands[0].varies(last);
    if (operands[0].is_unit(last - 1) || is_batch || (operands[0].varies(last - 1) && !operands[0].varies(last)) ||
        !std::ranges::all_of(operands, continues))
      break;
    for (Operand& operand : operands) {
      operand.shape[last - 1] *= columns;
      operand.strides[last - 1] = operand.strides[last];
      if (operand.varies(last)) operand.varying = (operand.varying & ~axis_bit(last)) | axis_bit(last - 1);
      operand.shape.pop_back();
      operand.strides.pop_back();
      operand.padded_axis = -1;
    }
  }
}

}  // namespace

Candidates elementwise(const Target& target, const ir::Expr& expr, const std::vector<Operand>& inputs,
                       const Operand& y) {
  std::vector<Operand> operands{y};
  int64_t bytes = y.bytes();
  for (const Operand& input : inputs) {
    operands.push_back(input.broadcast_like(y));
    bytes += input.distinct_bytes();
  }
  align_axes(operands);
  const Epilogue epilogue = Epilogue::without_sum(expr, std::span(operands).subspan(1), operands[0]);

  const MatrixLayout layout(epilogue.y, true);
  const auto is_transposed = [](const Operand& input) {
    const MatrixLayout from(input, false);
    return from.column_stride > 1 && !from.strides.empty() && from.strides[0] == 1;
  };
  const int run =
      (layout.rows >= 8 || epilogue.y.varying != 0) && std::ranges::any_of(epilogue.operands, is_transposed) ? 8 : 1;
  const int vector = columns_per_thread(target.gpu, epilogue.y);
  return {streaming_candidate(target, "", bytes, [=] {
    KernelBuilder kernel(target, "elementwise");
    kernel.constant("kVector", vector).constant("kRowRun", run).size("rows", layout.rows).epilogue(epilogue);
    return kernel.finish_flat(round_up(layout.rows, run) * ceil_div(layout.columns, vector));
  })};
}

Candidates copy(const Target& target, const Operand& x, const Operand& y) {
  return elementwise(target, ir::Expr::input(0, x.dtype), {x}, y);
}

}  // namespace burnish::cuda
