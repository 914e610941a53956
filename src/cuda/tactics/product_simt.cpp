// Chooses among the shapes of kernels/product_simt.cuh.
#include <fmt/core.h>

#include "cuda/expr_source.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

constexpr int kThreads = 256;

/// A convolution's groups or a batch of products. Sizes are those of one section.
struct Sections {
  Operand x, w;
  Window window;
  Epilogue epilogue;
  int64_t count, rows, filters, channels;
  bool batched;

  DType sum_type() const {
    if (w.dtype == DType::i8) return DType::i32;
    return is_float(w.dtype) && w.dtype != DType::f64 ? DType::f32 : w.dtype;
  }
};

struct Config {
  int rows, filters, depth, thread_rows, thread_filters;
  double estimate = 0;

  int slices() const { return kThreads * thread_rows * thread_filters / (rows * filters); }
  int64_t shared_bytes(const Sections& s) const {
    const int padding = (thread_rows < 4 ? 1 : 4) + (thread_filters < 4 ? 1 : 4);
    return size_of(s.sum_type()) *
           std::max(2 * depth * (rows + filters + padding), slices() > 1 ? slices() * rows * filters : 0);
  }
  int64_t blocks(const Sections& s) const { return s.count * ceil_div(s.rows, rows) * ceil_div(s.filters, filters); }

  auto settings() { return std::tie(rows, filters, depth, thread_rows, thread_filters); }
  int family() const { return 0; }
  std::string name() const { return fmt::format("{}x{}x{} t{}x{}", rows, filters, depth, thread_rows, thread_filters); }

  bool predict(const GpuSpec& gpu, const Sections& s) {
    const double products = 1.0 * rows * filters * depth;
    const double turn =
        products / 110 * (1 + 1.5 / thread_rows + 1.5 / thread_filters) + (rows + filters) * depth / 10.0;
    const double per_sm = ceil_div(blocks(s), gpu.sm_count), turns = ceil_div(s.window.taps() * s.channels, depth);
    // A block that has its multiprocessor to itself waits for memory at each turn.
    estimate = overlapped_time(gpu, (turns + 0.5) * std::max(per_sm * turn, turn + 700),
                               s.x.bytes() + s.w.bytes() + s.epilogue.y.bytes());
    return true;
  }

  Launch launch(const Target& target, const Sections& s) const {
    KernelBuilder kernel(target, "product_simt");
    kernel.window("Main", s.window).alias("Sum", type_source(s.sum_type())).input("x", s.x).input("w", s.w);
    kernel.flag("kBatched", s.batched).size("kChannels", s.channels, s.x.varies(-1));
    kernel.size("kSectionFilters", s.filters, s.epilogue.y.varies(-1));
    kernel.constant("kVector", s.channels % 4 == 0 && !s.x.varies(-1) ? 4 : 1).size("rows", s.rows);
    kernel.constant("kTileRows", rows).constant("kTileFilters", filters).constant("kTileDepth", depth);
    kernel.constant("kThreadRows", thread_rows).constant("kThreadFilters", thread_filters);
    return kernel.epilogue(s.epilogue).finish({{blocks(s), 1, 1}, kThreads, size_of(s.sum_type()) > 4 ? 1 : 2});
  }
};

constexpr Config kShapes[] = {{128, 128, 16, 8, 8}, {128, 64, 16, 8, 4}, {64, 64, 16, 4, 4}, {128, 32, 16, 4, 4},
                              {64, 64, 32, 8, 4},   {64, 32, 32, 8, 4},  {32, 32, 64, 8, 4}, {32, 32, 64, 4, 4},
                              {16, 32, 64, 4, 4},   {16, 16, 128, 4, 4}, {128, 4, 16, 1, 4}, {4, 16, 128, 4, 1},
                              {1, 16, 256, 1, 1},   {1, 4, 256, 1, 1}};

Candidates candidates(const Target& target, const Sections& sections) {
  constexpr int64_t kStaticSharedLimit = 48 << 10;
  if (!target.settings.empty())
    return revived<Config>(target, sections, [&](Config& config) { return config.predict(target.gpu, sections); });
  std::vector<Config> configs;
  for (Config config : kShapes) {
    if (config.shared_bytes(sections) > kStaticSharedLimit) continue;
    config.predict(target.gpu, sections);
    configs.push_back(config);
  }
  return shortlist(target, sections, std::move(configs), 6, 6);
}

}  // namespace

Candidates conv_simt(const Target& target, const ConvProblem& problem) {
  if (problem.joined || problem.pool) return {};
  const ConvInput& input = problem.main;
  return candidates(target, {input.x, filter_matrix(input.w), input.window, problem.epilogue, problem.groups,
                             problem.rows(), problem.filters() / problem.groups, input.w.shape.back(), false});
}

Candidates matmul_simt(const Target& target, const MatMulProblem& problem) {
  const Sizes& shape = problem.epilogue.y.shape;
  const int64_t rows = shape[shape.size() - 2], filters = shape.back();
  return candidates(target, {problem.a,
                             problem.b,
                             {},
                             problem.epilogue,
                             element_count(shape) / (rows * filters),
                             rows,
                             filters,
                             problem.a.shape.back(),
                             true});
}

}  // namespace burnish::cuda
