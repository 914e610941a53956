// Indexing, ranking and summing along one axis, which each kernel sees as the columns of its matrices.
#include <fmt/core.h>

#include <bit>

#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

std::string reducer_source(ir::ScatterKind kind, DType dtype) {
  constexpr std::string_view kNames[] = {"", "Add", "Multiply", "Largest", "Smallest"};
  if (kind == ir::ScatterKind::replace) return "void";
  return fmt::format("{}<Wide<{}>>", kNames[static_cast<int>(kind)], type_source(dtype));
}

}  // namespace

Candidates gather_elements(const Target& target, const ir::GatherElements& op, const std::vector<Operand>& inputs,
                           const Operand& y) {
  return {streaming_candidate(target, "", 2 * y.bytes() + inputs[1].bytes(), [=] {
    KernelBuilder kernel(target, "gather_elements");
    kernel.size("kInner", element_count(std::span(y.shape).subspan(op.axis + 1)), y.varies_from(op.axis + 1))
        .size("elements", y.count());
    kernel.input("x", inputs[0].moved_last(op.axis)).input("indices", inputs[1].moved_last(op.axis));
    return kernel.output("y", y.moved_last(op.axis)).output("fault", fault_operand()).finish_flat(y.count());
  })};
}

Candidates scatter(const Target& target, const ir::Scatter& op, const std::vector<Operand>& inputs, const Operand& y) {
  return {streaming_candidate(target, "", inputs[1].bytes() + 2 * inputs[2].bytes(), [=] {
    const int64_t rows = y.count() / y.shape[op.axis];
    KernelBuilder kernel(target, "scatter");
    kernel.alias("Reducer", reducer_source(op.kind, y.dtype)).size("rows", rows);
    kernel.input("indices", inputs[1].moved_last(op.axis)).input("updates", inputs[2].moved_last(op.axis));
    return kernel.output("y", y.moved_last(op.axis)).output("fault", fault_operand()).finish_flat(rows, 64);
  })};
}

Candidates find_true(const Target& target, const Operand& x, const Operand& y) {
  return {streaming_candidate(target, "", x.bytes() + y.bytes(), [=] {
    const auto threads =
        x.varies(-1) ? 1024 : static_cast<int>(std::clamp<uint64_t>(std::bit_ceil<uint64_t>(x.count()), 32, 1024));
    return KernelBuilder(target, "find_true").input("x", x).output("y", y).finish({{1, 1, 1}, threads});
  })};
}

Candidates running_sum(const Target& target, const ir::CumSum& op, const Operand& x, const Operand& y) {
  return {streaming_candidate(target, "", x.bytes() + y.bytes(), [=] {
    const int64_t rows = y.count() / y.shape[op.axis];
    KernelBuilder kernel(target, "running_sum");
    kernel.size("rows", rows).input("x", x.moved_last(op.axis)).output("y", y.moved_last(op.axis));
    return kernel.finish_flat(rows * 32, 128);
  })};
}

}  // namespace burnish::cuda
