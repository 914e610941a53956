// Chooses among the shapes of kernels/conv_depthwise.cuh.
#include <fmt/core.h>

#include "base/dtype.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

constexpr int kThreads = 128;

struct Config {
  int vector, height, width;
  double estimate = 0;

  int64_t threads(const ConvProblem& problem) const {
    const Window& window = problem.main.window;
    return problem.images() * ceil_div(window.h.out, height) * ceil_div(window.w.out, width) *
           ceil_div(problem.filters(), vector);
  }
  int64_t registers(const Window& window) const {
    return 24 + vector * (window.taps() + height * width + window.w.span(width));
  }

  auto settings() { return std::tie(vector, height, width); }
  int family() const { return vector; }
  std::string name() const { return fmt::format("{}x{}x{}", height, width, vector); }

  bool predict(const GpuSpec& gpu, const ConvProblem& problem) {
    const Window& window = problem.main.window;
    const double loads = window.h.span(height) * window.w.span(width) + window.taps();
    const double instructions = 60 + loads * (vector + 3) + height * width * (vector * (window.taps() + 5) + 4);
    const double warps = ceil_div(threads(problem), kThreads * gpu.sm_count);  // on each scheduler
    const double resident = std::min<int64_t>(12, 512 / registers(window));
    const double alone = 900 + 2.5 * instructions;
    estimate =
        overlapped_time(gpu, std::max(alone * std::max(1.0, warps / resident), warps * (instructions + loads * vector)),
                        problem.bytes());
    return true;
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    KernelBuilder kernel(target, "conv_depthwise");
    kernel.window("Main", problem.main.window).input("x", problem.main.x).input("w", depthwise_filters(problem.main.w));
    kernel.constant("kVector", vector).constant("kTileHeight", height).constant("kTileWidth", width);
    kernel.constant("kFilters", problem.filters()).size("images", problem.images());
    return kernel.epilogue(problem.epilogue).finish_flat(threads(problem), kThreads);
  }
};

}  // namespace

Candidates conv_depthwise(const Target& target, const ConvProblem& problem) {
  const ConvInput& input = problem.main;
  const Window& window = input.window;
  if (!problem.is_depthwise() ||
      (input.x.dtype != DType::f32 && !is_narrow_float(input.x.dtype) && !ir::is_8bit(input.x.dtype)))
    return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.predict(target.gpu, problem); });
  std::vector<Config> configs;
  for (int vector = kVectorBytes / size_of(input.x.dtype); vector * size_of(input.x.dtype) >= 4; vector /= 2)
    for (const int height : {1, 2, 4, 7})
      for (const int width : {1, 2, 4, 7}) {
        Config config{vector, height, width};
        if (height > window.h.out || width > window.w.out || config.registers(window) > 220) continue;
        config.predict(target.gpu, problem);
        configs.push_back(config);
      }
  return shortlist(target, problem, std::move(configs), 10, 4);
}

}  // namespace burnish::cuda
