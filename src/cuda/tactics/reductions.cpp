// Pools and reductions.
#include <fmt/core.h>

#include <bit>

#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// The type that a reduction of `dtype` accumulates in.
DType accumulator(ir::ReduceKind kind, DType dtype) {
  if (is_float(dtype)) return dtype == DType::f64 ? dtype : DType::f32;
  const bool grows = kind != ir::ReduceKind::max && kind != ir::ReduceKind::min;
  return grows && dtype != DType::u64 ? DType::i64 : dtype;
}

/// x is [kept..., reduced..., columns], and y has the same axes.
struct Reduction {
  ir::ReduceKind kind;
  Operand x, y;
  int64_t length;
  bool length_varies;

  /// As many as there are, or else a likely number.
  int64_t usual_columns() const { return y.varies(-1) ? 256 : y.shape.back(); }
};

struct ReduceConfig {
  int vector, column_threads, threads, splits;
  double estimate = 0;

  auto settings() { return std::tie(vector, column_threads, threads, splits); }
  int family() const { return splits > 1; }
  std::string name() const { return fmt::format("{}x{} t{} s{}", column_threads, vector, threads, splits); }
  int64_t blocks(const Operand& y) const {
    return y.count() / y.shape.back() * splits * ceil_div(y.shape.back(), vector * column_threads);
  }

  bool predict(const GpuSpec& gpu, const Reduction& r) {
    const double each = ceil_div(ceil_div(r.length, splits) * column_threads, threads);
    const double per_sm = ceil_div(blocks(r.y), gpu.sm_count);
    const double sectors =
        each * threads * std::max<double>(1, vector * column_threads * size_of(r.x.dtype) / 32.0) / column_threads;
    const double combining = (5 - std::min(5, std::countr_zero<unsigned>(column_threads))) * vector * 6 + threads;
    const double alone = 500 * ceil_div(each, 8) + each * vector * 6 + 2 * combining;
    estimate =
        overlapped_time(
            gpu, std::max(alone * ceil_div(per_sm, 1024 / threads), per_sm * (sectors + combining * threads / 256)),
            r.x.bytes()) +
        (splits > 1 ? kLaunchMicroseconds : 0);
    return true;
  }

  Launch pass(const Target& target, const Reduction& r, int64_t divisor, bool divisor_varies) const {
    KernelBuilder kernel(target, "reduce");
    kernel.alias("Reducer", reducer_source(r.kind, r.x.dtype)).input("x", r.x).output("y", r.y);
    kernel.constant("kVector", vector)
        .constant("kColumnThreads", column_threads)
        .size("kLength", r.length, r.length_varies);
    kernel.constant("kSplits", splits).size("kDivisor", divisor, divisor_varies);
    ReduceConfig unsplit = *this;
    unsplit.splits = 1;  // y already has a row for each part
    return kernel.finish({{unsplit.blocks(r.y), 1, 1}, threads});
  }

  std::vector<Launch> launch(const Target& target, const Reduction& r) const {
    const int64_t divisor = r.kind == ir::ReduceKind::mean ? r.length : 1, columns = r.y.shape.back();
    const bool varies = r.length_varies && r.kind == ir::ReduceKind::mean;
    if (splits == 1) return {pass(target, r, divisor, varies)};
    const Operand parts = new_operand(accumulator(r.kind, r.x.dtype), {r.y.count() / columns * splits, columns},
                                      r.y.varies(-1) ? axis_bit(1) : 0, 1, true);
    const ReduceConfig second{1, std::min<int>(8, std::bit_floor<uint64_t>(r.usual_columns())), 128, 1};
    return {pass(target, {r.kind, r.x, parts, r.length, r.length_varies}, 1, false),
            second.pass(target, {r.kind, parts, r.y, splits, false}, divisor, varies)};
  }
};

Reduction arrange(const ir::Reduce& op, const Operand& x, const Operand& y) {
  const auto is_reduced = [&](int64_t axis) { return std::ranges::find(op.axes, axis) != op.axes.end(); };
  Sizes order = memory_order(x.strides);
  std::ranges::stable_partition(order, [&](int64_t axis) { return x.is_unit(axis); });
  const bool has_columns = !order.empty() && !is_reduced(order.back());
  std::stable_partition(order.begin(), order.end() - has_columns, std::not_fn(is_reduced));
  Reduction result{op.kind, x.transposed(order), y.transposed(order), 1, false};
  for (const int64_t axis : op.axes) result.length *= x.shape[axis], result.length_varies |= x.varies(axis);
  if (!has_columns)
    for (Operand* operand : {&result.x, &result.y}) {
      operand->shape.push_back(1);
      operand->strides.push_back(1);
    }
  return result;
}

}  // namespace

std::string reducer_source(ir::ReduceKind kind, DType dtype) {
  constexpr std::string_view kNames[] = {"Add", "Add", "Largest", "Smallest", "Multiply"};
  return fmt::format("{}<{}>", kNames[static_cast<int>(kind)], type_source(accumulator(kind, dtype)));
}

Candidates reduce(const Target& target, const ir::Reduce& op, const Operand& x, const Operand& y) {
  const Reduction reduction = arrange(op, x, y);
  const int64_t columns = reduction.y.shape.back();
  const int widest =
      std::min<int64_t>(kVectorBytes / std::max<int64_t>(2, size_of(x.dtype)), std::bit_floor<uint64_t>(columns));
  if (!target.settings.empty())
    return revived<ReduceConfig>(target, reduction,
                                 [&](ReduceConfig& config) { return config.predict(target.gpu, reduction); });
  std::vector<ReduceConfig> configs;
  for (int vector = widest; vector >= std::min(widest, 2); vector /= 2)
    for (int column_threads = 1; column_threads <= 32 && column_threads * vector < 2 * columns; column_threads *= 2)
      for (const int threads : {32, 128, 256, 512})
        for (const int splits : {1, 8, 32, 256}) {
          if (splits > 1 && reduction.length * column_threads < splits * threads) continue;
          configs.push_back({vector, column_threads, threads, splits});
          configs.back().predict(target.gpu, reduction);
        }
  return shortlist(target, reduction, std::move(configs), 6, 4);
}

Candidates pool(const Target& target, const PoolProblem& problem) {
  return {streaming_candidate(target, "", problem.x.bytes() + problem.y.bytes(), [=] {
    const MatrixLayout layout(problem.y, true);
    const int vector = columns_per_thread(target.gpu, problem.y);
    const auto kind = problem.kind == ir::PoolKind::max ? ir::ReduceKind::max : ir::ReduceKind::sum;
    KernelBuilder kernel(target, "pool");
    kernel.window("Main", problem.window).alias("Reducer", reducer_source(kind, problem.x.dtype));
    kernel.flag("kAdaptive", problem.adaptive).flag("kCountPadding", problem.count_padding).constant("kVector", vector);
    kernel.size("rows", layout.rows).input("x", problem.x).output("y", problem.y);
    return kernel.finish_flat(layout.rows * ceil_div(layout.columns, vector));
  })};
}

}  // namespace burnish::cuda
