// Chooses how kernels/moments.cuh shares out its rows.
#include <fmt/core.h>

#include <bit>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

constexpr int kThreads = 256;

struct Config {
  int parts;
  double estimate = 0;

  auto settings() { return std::tie(parts); }
  int family() const { return 0; }
  std::string name() const { return fmt::format("s{}", parts); }

  static int vector(const Operand& x) {
    return std::min<int64_t>(vector_width(x.dtype), std::bit_floor<uint64_t>(x.shape.back()));
  }
  static int column_threads(const Operand& x) {
    return std::min<int>(16, std::bit_ceil<uint64_t>(ceil_div(x.shape.back(), vector(x))));
  }
  int64_t blocks(const StatisticsProblem& s) const {
    return s.mean.shape[0] * parts * ceil_div(s.x.shape.back(), vector(s.x) * column_threads(s.x));
  }

  bool predict(const GpuSpec& gpu, const StatisticsProblem& s) {
    const double turns = ceil_div(ceil_div(s.length, parts) * column_threads(s.x), 4 * kThreads);
    const double cycles =
        ceil_div(blocks(s), 4 * gpu.sm_count) * (700 * turns + 1000) + 300 * ceil_div(parts * s.group, 128);
    estimate = kLaunchMicroseconds + overlapped_time(gpu, cycles, s.x.bytes());
    return true;
  }

  std::vector<Launch> launch(const Target& target, const StatisticsProblem& s) const {
    const Operand moments = new_operand(DType::f32, {s.mean.shape[0] * parts * 2, s.x.shape.back()}, 0);
    KernelBuilder first(target, "moments"), second(target, "statistics");
    for (KernelBuilder* kernel : {&first, &second})
      kernel->input("x", s.x).size("kLength", s.length, s.length_varies).constant("kParts", parts);
    first.constant("kVector", vector(s.x)).constant("kColumnThreads", column_threads(s.x)).output("y", moments);
    second.input("moments", moments).output("mean", s.mean).output("scale", s.scale).constant("kGroup", s.group);
    second.flag("kCentred", s.centred).declare(fmt::format("static constexpr double kEpsilon = {:a};", s.epsilon));
    return {first.finish({{blocks(s), 1, 1}, kThreads}), second.finish({{s.mean.count() / s.group, 1, 1}, 128})};
  }
};

}  // namespace

Candidates statistics(const Target& target, const StatisticsProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.predict(target.gpu, problem); });
  std::vector<Config> configs{{1}, {4}, {16}, {64}, {256}};
  for (Config& config : configs) config.predict(target.gpu, problem);
  return shortlist(target, problem, std::move(configs), 3, 3);
}

}  // namespace burnish::cuda
