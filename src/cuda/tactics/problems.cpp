#include "cuda/tactics/problems.h"

#include <fmt/compile.h>

#include <algorithm>

#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

std::string text(const WindowAxis& a, const std::function<std::string(int64_t)>& varying) {
  const auto size = [&](int64_t value, bool varies) { return varies ? varying(value) : std::to_string(value); };
  // Only a stride makes "same" padding depend on the size.
  const bool pads_vary = a.varies && a.stride > 1;
  const std::array sizes{size(a.in, a.varies), size(a.out, a.varies), size(a.before, pads_vary),
                         size(a.after, pads_vary)};
  return fmt::format(FMT_COMPILE("Axis<{}, {}, {}, {}, {}, {}, {}>"), sizes[0], sizes[1], a.size, a.stride, a.dilation,
                     sizes[2], sizes[3]);
}

std::string text(const ConvInput& input) {
  return input.x.text() + input.w.text() + input.window.text() + (input.is_sparse ? " 2:4" : "");
}

int64_t depth_of(const ConvInput& input) { return input.window.taps() * input.w.shape.back(); }

bool is_ready_for_tensor_cores(const ConvInput& input) {
  const DType x = input.x.dtype, w = input.w.dtype;
  return (x == w || ir::is_8bit_product(x, w)) && !input.x.is_callers() &&
         MatrixLayout(input.x, false).is_vector_rows(x);
}

}  // namespace

std::string Window::text(const std::function<std::string(int64_t)>& varying) const {
  const std::array axes{cuda::text(d, varying), cuda::text(h, varying), cuda::text(w, varying)};
  return fmt::format(FMT_COMPILE("Window<{}, {}, {}>"), axes[0], axes[1], axes[2]);
}

std::vector<ir::Expr> shifted_inputs(const ir::Expr& expr, size_t count, int shift) {
  std::vector<ir::Expr> inputs(count, ir::Expr::real(0, DType::f32));
  for (const ir::Term& term : expr.terms())
    if (term.fn == ir::Fn::input && term.integer + shift >= 0)
      inputs[term.integer] = ir::Expr::input(term.integer + shift, term.dtype);
  return inputs;
}

Epilogue Epilogue::without_sum(const ir::Expr& expr, std::span<const Operand> inputs, const Operand& y) {
  Epilogue epilogue{expr.substitute(shifted_inputs(expr, inputs.size(), 1)), {}, y};
  for (const Operand& input : inputs) epilogue.operands.push_back(input.broadcast_like(y));
  return epilogue;
}

bool Epilogue::is_by_filter() const {
  return std::ranges::all_of(operands, [](const Operand& operand) {
    return operand.is_constant() && std::ranges::all_of(MatrixLayout(operand, false).strides, std::logical_not{});
  });
}

std::string Epilogue::text() const {
  std::string result = expr.text() + y.text();
  for (const Operand& operand : operands) result += operand.text();
  return result;
}

int64_t ConvProblem::images() const {
  const Window& window = main.window;
  return element_count(std::span(epilogue.y.shape).first(epilogue.y.rank() - 1)) / pool.value_or(window).out_pixels();
}

int64_t ConvProblem::depth() const { return depth_of(main) + (joined ? depth_of(*joined) : 0); }

int64_t ConvProblem::bytes() const {
  int64_t total = main.x.bytes() + main.w.bytes() + epilogue.y.bytes();
  if (joined) total += joined->x.bytes() + joined->w.bytes();
  for (const Operand& operand : epilogue.operands) total += operand.distinct_bytes();
  return total;
}

bool ConvProblem::has_fixed_filters() const {
  const auto is_fixed = [](const ConvInput& input) { return !input.x.varies(-1) && input.w.varying == 0; };
  return is_fixed(main) && (!joined || is_fixed(*joined));
}

bool ConvProblem::is_depthwise() const {
  const Window& window = main.window;
  return groups == main.channels() && groups == filters() && main.w.is_constant() && window.is_planar() &&
         window.h.span(1) * window.w.span(1) <= 256 && !pool && !joined && has_fixed_filters();
}

bool ConvProblem::suits_tensor_cores(const GpuSpec& gpu) const {
  return gpu.multiplies(main.w.dtype) && (tf32 || main.w.dtype != DType::f32) && has_fixed_filters() &&
         is_ready_for_tensor_cores(main) && (!joined || is_ready_for_tensor_cores(*joined));
}

bool ChainProblem::is_plain(const GpuSpec& gpu) const {
  const Operand& wide = first.epilogue.y;
  const auto is_pointwise = [&](const ConvProblem& p) {
    return p.suits_tensor_cores(gpu) && p.groups == 1 && p.main.window.is_pointwise() && p.main.w.is_constant() &&
           p.main.w.dtype == first.main.w.dtype;
  };
  const auto is_wide = [&](const Operand& operand) { return operand.memory == wide.memory; };
  return is_pointwise(first) && is_pointwise(second) && second.main.x.is_same_as(wide) &&
         std::ranges::none_of(second.epilogue.operands, is_wide);
}

int64_t PrologueProblem::bytes() const {
  int64_t total = product.bytes() - (keeps_input ? 0 : product.main.x.bytes());
  for (const Operand& operand : prologue.operands) total += operand.distinct_bytes();
  return total;
}

std::string ConvProblem::text() const {
  return fmt::format(FMT_COMPILE("conv {} + {} g{} {} {}{}"), cuda::text(main), joined ? cuda::text(*joined) : "",
                     groups, epilogue.text(), pool ? pool->text() : "", tf32 ? " tf32" : "");
}

}  // namespace burnish::cuda
