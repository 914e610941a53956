// Softmax, normalisation and reduction along memory, which choose how many threads take each run of kernels/runs.cuh.
#include <fmt/core.h>

#include <bit>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// A run is the last `axes` axes of `x`. `configure` adds the rest of the kernel `name`.
struct Runs {
  std::string name;
  Operand x, y;
  int64_t axes;
  std::function<void(KernelBuilder&)> configure;
  /// Whether every run reads the same constants, which a team can then keep for several.
  bool has_constants = false;

  bool is_along_memory() const { return x.strides.back() == 1 && (axes == 1 || x.shape.back() >= 8 || x.varies(-1)); }
  bool length_varies() const { return x.varies_from(x.rank() - axes); }
  int64_t rows() const { return element_count(std::span(x.shape).last(axes)) / x.shape.back(); }
  int64_t count() const { return element_count(std::span(x.shape).first(x.rank() - axes)); }
  int vector() const {
    return std::min<int64_t>(vector_width(x.dtype), std::bit_floor<uint64_t>(x.varies(-1) ? 8 : x.shape.back()));
  }
  int64_t items() const { return rows() * ceil_div(x.shape.back(), vector()); }
};

struct Config {
  int team, team_runs = 1;
  double estimate = 0;

  auto settings() { return std::tie(team, team_runs); }
  int family() const { return team_runs; }
  std::string name() const { return fmt::format("t{}{}", team, team_runs > 1 ? fmt::format(" x{}", team_runs) : ""); }

  bool predict(const GpuSpec& gpu, const Runs& runs) {
    const double each = ceil_div(runs.items(), team), warps = ceil_div(runs.count() * team, 32 * gpu.sm_count);
    const double reads = each > 8 || runs.length_varies() ? 3 : 1;
    // A warp's load costs a cycle for each sector or so, and touches few only if its threads lie along memory.
    const double load = runs.is_along_memory() ? 32.0 / std::min(team, 4) : team == 1 ? 2.0 * runs.vector() : 256;
    const double accesses = reads + 1 + (runs.has_constants ? 4.0 / team_runs : 0);
    const double warp =
        each * std::max(3.0 * runs.vector(), accesses * load / 4) + 10 + 1.5 * std::countr_zero<unsigned>(team);
    const double alone = each * (reads > 1 ? 400 : 20 * runs.vector()) + (team > 32 ? 100 : 0);
    estimate = overlapped_time(gpu, std::max(alone * std::max<double>(team_runs, ceil_div(warps, 48)), warps * warp),
                               runs.x.bytes() + runs.y.bytes());
    return true;
  }

  Launch launch(const Target& target, const Runs& runs) const {
    KernelBuilder kernel(target, runs.name);
    kernel.constant("kVector", runs.vector())
        .constant("kTeam", team)
        .constant("kTeamRuns", team_runs)
        .size("runs", runs.count());
    kernel.size("kRun", runs.rows(), runs.length_varies() && runs.axes > 1).input("x", runs.x);
    kernel.may_overwrite(runs.x, runs.y);
    runs.configure(kernel);
    const bool are_many = runs.count() * team > 128 * target.gpu.sm_count || runs.x.varying != 0;
    return kernel.finish_flat(ceil_div(runs.count(), team_runs) * team, team > 32 ? team : are_many ? 128 : 32);
  }
};

Candidates candidates(const Target& target, const Runs& runs) {
  if (!target.settings.empty())
    return revived<Config>(target, runs, [&](Config& config) { return config.predict(target.gpu, runs); });
  std::vector<Config> configs;
  for (int team = 1; team <= 1024 && team < 2 * runs.items(); team *= 2) {
    const bool holds_all = ceil_div(runs.items(), team) <= 8 && !runs.length_varies();
    if (holds_all || team == 1024 ||
        (runs.is_along_memory() ? runs.length_varies() && team >= 8 : team == 1 || team == 32) || team >= runs.items())
      configs.emplace_back(Config{team}).predict(target.gpu, runs);
    if (runs.has_constants && holds_all && team <= 32 && runs.items() <= 4 * team && 2 * runs.items() > team &&
        runs.count() * team > 256 * target.gpu.sm_count)
      for (const int team_runs : {2, 4}) configs.emplace_back(Config{team, team_runs}).predict(target.gpu, runs);
  }
  return shortlist(target, runs, std::move(configs), 7, 4);
}

}  // namespace

Candidates softmax(const Target& target, const ir::Softmax& op, const Operand& x, const Operand& y,
                   bool zeros_empty_rows) {
  Sizes order = memory_order(x.strides);
  std::ranges::stable_partition(order, [&](int64_t axis) { return axis != op.axis; });
  return candidates(
      target, {"softmax", x.transposed(order), y.transposed(order), 1, [=](KernelBuilder& kernel) {
                 kernel.flag("kLog", op.log).flag("kZerosEmptyRows", zeros_empty_rows).output("y", y.transposed(order));
               }});
}

Candidates reduce_runs(const Target& target, const ir::Reduce& op, const Operand& x, const Operand& y) {
  const auto is_kept = [&](int64_t axis) { return std::ranges::find(op.axes, axis) == op.axes.end(); };
  Sizes order = memory_order(x.strides);
  std::ranges::stable_partition(order, is_kept);
  if (op.axes.empty() || x.count() == 0 || x.strides[order.back()] != 1 || !is_float(x.dtype)) return {};
  return candidates(
      target,
      {"reduce_runs", x.transposed(order), y.transposed(order), std::ssize(op.axes), [=](KernelBuilder& kernel) {
         kernel.alias("Reducer", reducer_source(op.kind, x.dtype)).flag("kMean", op.kind == ir::ReduceKind::mean);
         kernel.output("y", y.transposed(order));
       }});
}

Candidates normalize(const Target& target, const ir::Normalize& op, const std::vector<Operand>& inputs,
                     const Operand& y) {
  Epilogue epilogue{op.epilogue.empty() ? ir::Expr::input(0, inputs[0].dtype) : op.epilogue, {}, y};
  for (const Operand& operand : std::span(inputs).subspan(1)) epilogue.operands.push_back(operand.broadcast_like(y));
  return candidates(target, {"normalize", inputs[0], y, op.axes,
                             [=](KernelBuilder& kernel) {
                               kernel.flag("kCentred", op.centred)
                                   .declare(fmt::format("static constexpr double kEpsilon = {:a};", op.epsilon));
                               kernel.epilogue(epilogue);
                             },
                             op.axes == 1 && !epilogue.operands.empty() && epilogue.is_by_filter()});
}

}  // namespace burnish::cuda
