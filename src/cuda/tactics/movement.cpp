// Padding and gathering, which address their tensors element by element.
#include <fmt/core.h>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// The operand as a matrix with a row for each element.
Operand as_column(Operand operand) {
  operand.shape.push_back(1);
  operand.strides.push_back(1);
  return operand;
}

bool is_known_within(const Operand& indices, int64_t choices) {
  if (!indices.is_constant()) return false;
  const Tensor values = indices.memory->pack().to(DType::i64);
  return std::ranges::all_of(std::span(values.data<int64_t>(), values.count()),
                             [&](int64_t i) { return -choices <= i && i < choices; });
}

}  // namespace

Candidates pad(const Target& target, const ir::Pad& op, const std::vector<Operand>& inputs, const Operand& y) {
  return {streaming_candidate(target, "", 2 * y.bytes(), [=] {
    const Sizes order = memory_order(y.strides);
    // An innermost axis that is left as it is goes in vectors.
    const bool has_columns = !order.empty() && !y.varies(order.back()) && op.before[order.back()] == 0 &&
                             inputs[0].shape[order.back()] == y.shape[order.back()];
    const auto as_matrix = [&](const Operand& operand) {
      return has_columns ? operand.transposed(order) : as_column(operand.transposed(order));
    };
    const Operand to = as_matrix(y);
    const int64_t rows = y.count() / to.shape.back();
    const int vector = columns_per_thread(target.gpu, to);
    KernelBuilder kernel(target, "pad");
    std::string axes;
    for (auto axis = order.rbegin() + has_columns; axis != order.rend(); ++axis)
      for (const int64_t size : {inputs[0].shape[*axis], y.shape[*axis], op.before[*axis].value()})
        axes += (axes.empty() ? "" : ", ") + kernel.size_source(size, inputs[0].varies(*axis) || y.varies(*axis));
    kernel.alias("Axes", "PadAxes<" + axes + ">").size("rows", rows).constant("kVector", vector);
    kernel.declare(fmt::format("static constexpr auto kMode = PadMode({});", static_cast<int>(op.mode)));
    kernel.input("x", as_matrix(inputs[0])).output("y", to);
    if (op.mode == ir::PadMode::constant) kernel.input("value", inputs[1]);
    return kernel.finish_flat(rows * ceil_div(to.shape.back(), vector));
  })};
}

Candidates gather(const Target& target, const ir::Gather& op, const std::vector<Operand>& inputs, const Operand& y) {
  return {streaming_candidate(target, "", 2 * y.bytes(), [=] {
    const Operand& indices = inputs[1];
    const bool takes_rows = op.axis + 1 < inputs[0].rank();
    const Operand x = takes_rows ? inputs[0] : as_column(inputs[0]), to = takes_rows ? y : as_column(y);
    const int64_t columns = to.shape.back(), choices = x.shape[op.axis];
    const int vector = columns_per_thread(target.gpu, to);
    KernelBuilder kernel(target, "gather");
    kernel.size("kChoices", choices, x.varies(op.axis)).size("kIndices", indices.count(), indices.varying != 0);
    kernel.constant("kVector", vector)
        .size("kInner", element_count(std::span(x.shape).subspan(op.axis + 1)) / columns, x.varies_from(op.axis + 1))
        .size("rows", y.count() / columns);
    kernel.input("x", x).input("indices", as_column(indices)).output("y", to);
    const bool can_fault = !is_known_within(indices, choices);
    if (can_fault) kernel.output("fault", fault_operand());
    return kernel.flag("kCanFault", can_fault).finish_flat(y.count() / columns * ceil_div(columns, vector));
  })};
}

}  // namespace burnish::cuda
