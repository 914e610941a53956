#include "cuda/kernel_builder.h"

#include <fmt/compile.h>

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/message.h"
#include "cuda/expr_source.h"

namespace burnish::cuda {
KernelBuilder::KernelBuilder(const Target& target, std::string name) : target_(target) {
  launch_.entry = std::move(name);
  members_.reserve(4096);
  reserve(sizeof(Errands), alignof(Errands));
}

size_t KernelBuilder::reserve(size_t bytes, size_t alignment) {
  const size_t slot = round_up(launch_.parameters.size(), alignment);
  launch_.parameters.resize(slot + bytes);
  return slot;
}

KernelBuilder& KernelBuilder::declare(std::string_view source) {
  members_.append("  ").append(source).append("\n");
  return *this;
}

KernelBuilder& KernelBuilder::constant(std::string_view name, int64_t value) {
  largest_index_ = std::max(largest_index_, value);
  return declare(fmt::format(FMT_COMPILE("static constexpr auto {} = {};"), name, value));
}

KernelBuilder& KernelBuilder::flag(std::string_view name, bool value) {
  return declare(fmt::format(FMT_COMPILE("static constexpr bool {} = {};"), name, value));
}

KernelBuilder& KernelBuilder::alias(std::string_view name, std::string_view type) {
  return declare(fmt::format(FMT_COMPILE("using {} = {};"), name, type));
}

std::string KernelBuilder::size_source(int64_t value, bool varies) {
  largest_index_ = std::max(largest_index_, std::abs(value));
  if (!varies) return std::to_string(value);
  given_.push_back(value);  // little-endian, so it suits a narrower Index too
  return fmt::format(FMT_COMPILE("kGiven + {}"), sizeof(Errands) + (given_.size() - 1) * sizeof value);
}

KernelBuilder& KernelBuilder::size(std::string_view name, int64_t value, bool varies) {
  return declare(fmt::format(FMT_COMPILE("static constexpr auto {} = size<{}>();"), name, size_source(value, varies)));
}

std::string KernelBuilder::window_source(const Window& window) {
  return window.text([&](int64_t size) { return size_source(size, true); });
}

std::string KernelBuilder::rows_source(const Operand& operand, const MatrixLayout& layout) {
  if (layout.strides.empty() || layout.rows == 0) return "Rows<0>";
  std::string source = "Rows<";
  for (int i = 0;; ++i) {
    source += size_source(layout.strides[i], operand.stride_varies(layout.strides[i]));
    if (i + 1 == layout.strides.size()) return source + ">";
    source += ", " + size_source(layout.sizes[i], layout.varying & axis_bit(i)) + ", ";
  }
}

void KernelBuilder::integers(std::string_view name, int count) {
  largest_index_ = INT64_MAX;
  declare(fmt::format(FMT_COMPILE("long long {}[{}];"), name, count));
  reserve(count * sizeof(int64_t), sizeof(int64_t));
}

KernelBuilder& KernelBuilder::matrix(std::string_view name, const Operand& operand, bool written) {
  const MatrixLayout layout(operand, written);
  const auto stored = static_cast<int64_t>(operand.memory->bytes / size_of(operand.dtype));
  largest_index_ = std::max({largest_index_, operand.count(), stored});
  launch_.arguments.push_back(Argument::of(operand));
  launch_.arguments.back().slot = reserve(sizeof(void*), sizeof(void*));
  const std::string columns = size_source(layout.columns, operand.varies(-1));
  const std::string stride = size_source(layout.column_stride, operand.stride_varies(layout.column_stride));
  return declare(fmt::format(FMT_COMPILE("Matrix<{}, {}, {}, {}, {}> {};"), type_source(operand.dtype), columns, stride,
                             layout.width, rows_source(operand, layout), name));
}

KernelBuilder& KernelBuilder::input(std::string_view name, const Operand& operand) {
  return matrix(name, operand, false);
}
KernelBuilder& KernelBuilder::output(std::string_view name, const Operand& operand) {
  return matrix(name, operand, true);
}

KernelBuilder& KernelBuilder::tensor_map(std::string_view name, const Operand& operand, TensorMap map) {
  launch_.arguments.push_back(Argument::of(operand));
  launch_.arguments.back().slot = reserve(128, 64);
  launch_.arguments.back().map = std::move(map);
  return declare(fmt::format(FMT_COMPILE("TensorMap {};"), name));
}

KernelBuilder& KernelBuilder::epilogue(const Epilogue& epilogue, int staged) {
  for (const Operand& operand : epilogue.operands) may_overwrite(operand, epilogue.y);
  output("y", epilogue.y);
  return computation(epilogue, staged);
}

KernelBuilder& KernelBuilder::may_overwrite(const Operand& x, const Operand& y) {
  if (x.is_laid_out_as(y) && x.memory != y.memory) launch_.in_place.emplace_back(x.memory.get(), y.memory.get());
  return *this;
}

KernelBuilder& KernelBuilder::inner_epilogue(std::string_view name, const Epilogue& epilogue, int staged) {
  declare("struct alignas(8) Inner {");
  if (epilogue.operands.size() == (staged >= 0 ? 1 : 0)) reserve(8, 8);  // an empty struct takes room too
  return computation(epilogue, staged).declare(fmt::format(FMT_COMPILE("}} {};"), name));
}

KernelBuilder& KernelBuilder::computation(const Epilogue& epilogue, int staged) {
  std::string extras, constants, activations;
  std::vector<std::string> inputs{"sums[i]"};
  for (int i = 0; i < epilogue.operands.size(); ++i) {
    const Operand& operand = epilogue.operands[i];
    extras += fmt::format(FMT_COMPILE(" Vec<{}, V> e{};"), type_source(operand.dtype), i);
    inputs.push_back(fmt::format(FMT_COMPILE("e.e{}[i]"), i));
    if (i == staged) continue;
    input(fmt::format(FMT_COMPILE("e{}"), i), operand);
    (operand.is_constant() ? constants : activations) +=
        fmt::format(FMT_COMPILE(" e.e{0} = e{0}.load<V>(row, column);"), i);
  }
  flag("kExtrasByFilter", epilogue.is_by_filter());
  declare(fmt::format(FMT_COMPILE("template <int V> struct Extras {{{} }};"), extras));
  constexpr std::string_view kFetch =
      "template <int V> INLINE void fetch_{}(Extras<V>& e, Index row, Index column) const {{{} }}";
  declare(fmt::format(kFetch, "constants", constants));
  declare(fmt::format(kFetch, "activations", activations));
  if (staged >= 0)
    declare(fmt::format(FMT_COMPILE("template <int V> static INLINE auto& staged(Extras<V>& e) {{ return e.e{}; }}"),
                        staged));
  return declare(
      fmt::format(R"(template <class Sum, int V> INLINE auto compute(const Sum (&sums)[V], const Extras<V>& e) const {{
    {2} results[V];
    UNROLL for (int i = 0; i < V; ++i) {{
{1}    }}
    return Vec<{0}, V>::of(results);
  }})",
                  type_source(epilogue.y.dtype), expr_source(epilogue.expr, inputs, "results[i]", epilogue.y.dtype),
                  result_source(epilogue.expr, epilogue.y.dtype)));
}

Launch KernelBuilder::finish(const Shape& shape) {
  if (shape.grid[0] > INT32_MAX) fail("a tensor is too large for one GPU kernel");
  constant("kThreads", shape.threads);
  constant("kSharedBytes", shape.shared_bytes);
  // The margin covers rows in a tile's overhang, and the threads of a last, partial block.
  constexpr int64_t kNarrowIndexLimit = INT32_MAX - (1 << 26);
  std::erase_if(launch_.in_place, [&](const auto& pair) {  // it is read in some other way too
    return std::ranges::count(launch_.arguments, pair.first, [](const Argument& a) { return a.memory.get(); }) > 1;
  });
  // The sizes go in after the errands, as whole lines of 64 bytes, which keeps all that follows them aligned.
  given_.resize(round_up(given_.size(), 8));
  const auto given = std::span(reinterpret_cast<const char*>(given_.data()), given_.size() * sizeof(int64_t));
  launch_.parameters.insert(launch_.parameters.begin() + sizeof(Errands), given.begin(), given.end());
  for (Argument& argument : launch_.arguments) argument.slot += given.size();
  const std::string sizes = given.empty() ? "" : fmt::format(FMT_COMPILE("  long long given[{}];\n"), given_.size());
  launch_.source = fmt::format(R"(#define BURNISH_FEATURES {0}
#define BURNISH_PARAMETERS "{2}_param_0"
using Index = {1};
#include "ir/scalar.h"
#include "chain.cuh"
#include "{2}.cuh"
namespace burnish::kernel {{
struct Parameters {{
  Errands errands;
{6}{3}}};
}}
extern "C" __global__ __launch_bounds__({4}, {5}) void {2}(const __grid_constant__ burnish::kernel::Parameters p) {{
  burnish::kernel::begin(p.errands);
  burnish::kernel::{2}(p);
  burnish::kernel::end(p.errands);
}}
)",
                               target_.gpu.features, largest_index_ < kNarrowIndexLimit ? "int" : "long long",
                               launch_.entry, members_, shape.threads, shape.resident_blocks, sizes);
  launch_.digest = digest(launch_.source);
  reserve(0, 64);  // the driver copies the struct's padding too
  launch_.grid = shape.grid;
  launch_.threads = shape.threads;
  launch_.cluster = shape.cluster;
  launch_.shared_bytes = shape.shared_bytes;
  return std::move(launch_);
}

Launch KernelBuilder::finish_flat(int64_t items, int threads) {
  return finish({.grid = {ceil_div(items, threads), 1, 1}, .threads = threads});
}

}  // namespace burnish::cuda
