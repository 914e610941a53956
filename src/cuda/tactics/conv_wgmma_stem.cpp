// Chooses among the shapes of kernels/conv_wgmma_stem.cuh.
#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "cuda/kernel_builder.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/shortlist.h"
#include "cuda/tactics/wgmma_source.h"

namespace burnish::cuda {
namespace {

constexpr int kFilters = 64, kThreads = 128, kMostSums = 128;

/// How the kernel lays out a line of the input, in cells of two pixels.
struct Cells {
  int64_t spacing, planes, pairs;

  explicit Cells(const WindowAxis& w)
      : spacing(2 - w.stride % 2), planes(w.stride / spacing), pairs(ceil_div(w.size, 2)) {}

  int64_t plane(int64_t pair) const { return 2 * pair / spacing % planes; }
  /// For the first output.
  int64_t place(int64_t pair) const { return 2 * pair / spacing / planes; }
  /// A window's pairs of taps, in the order of their addresses.
  Sizes order() const {
    Sizes result(pairs);
    std::iota(result.begin(), result.end(), 0);
    std::ranges::stable_sort(result, {}, [&](int64_t pair) { return plane(pair); });
    return result;
  }
};

int64_t steps_of(const Window& window) { return ceil_div(window.h.size * Cells(window.w).pairs, 2); }

/// The weights as fragments, with each multiplication's columns in the order of its two cells.
Operand cell_filters(const ConvInput& input) {
  const Window& window = input.window;
  const int64_t steps = steps_of(window), filters = input.w.shape[0];
  const Operand taps = filter_matrix(input.w, 4);
  const auto pack = [=] {
    const Tensor from = host_view(taps).contiguous(), to(taps.dtype, {filters, steps * 16});
    std::memset(to.data(), 0, to.bytes());
    const Sizes order = Cells(window.w).order();
    for (int64_t filter = 0; filter < filters; ++filter)
      for (int64_t cell = 0; cell < window.h.size * std::ssize(order); ++cell)
        for (int64_t word = 0; word < 4; ++word) {
          const int64_t h = cell / std::ssize(order), w = 2 * order[cell % order.size()] + word / 2;
          if (w < window.w.size)  // a lane's two words, one from each cell, lie together
            to.data<uint32_t>()[(filter * steps + cell / 2) * 8 + word * 2 + cell % 2] =
                from.data<uint32_t>()[((filter * window.h.size + h) * window.w.size + w) * 2 + word % 2];
        }
    return to;
  };
  const Operand matrix =
      packed_operand(taps.memory->source, fmt::format("{} cells {}", input.w.view_name(), window.w.stride), taps.dtype,
                     {filters, steps * 16}, pack);
  Sizes offsets(steps * 4);
  std::ranges::generate(offsets, [next = 0]() mutable { return 8 * next++; });
  return filter_fragments(matrix, 1, round_up(filters, kFilters), 1, offsets);
}

struct Config {
  int height, width;
  int64_t sums_wide = 0, plane_cells = 0, blocks = 0, shared_bytes = 0;
  int resident_blocks = 0;
  double estimate = 0;

  auto settings() { return std::tie(height, width); }
  int family() const { return width; }
  std::string name() const { return fmt::format("{}x{}", height, width); }

  /// Fills in the rest. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const ConvProblem& problem) {
    const Window &conv = problem.main.window, pool = problem.pool_or_none();
    const Cells cells(conv.w);
    const int64_t sums_high = pool.h.span(height), lines = conv.h.span(sums_high), steps = steps_of(conv);
    sums_wide = round_up(pool.w.span(width), 8);
    plane_cells = sums_wide + cells.place(cells.pairs - 1);
    blocks = problem.images() * ceil_div(pool.h.out, height) * ceil_div(pool.w.out, width) *
             ceil_div(problem.filters(), kFilters);
    shared_bytes =
        lines * cells.planes * plane_cells * 16 + sums_wide * (kFilters * size_of(problem.epilogue.y.dtype) + 16);
    const int64_t registers = 4 * steps + std::max<int64_t>(80, 22 + sums_wide * (problem.pool ? 3 : 2) / 4);
    resident_blocks = std::min<int64_t>(512 / round_up(registers, 8), gpu.shared_per_sm / (shared_bytes + 1024));
    if (sums_wide > kMostSums || registers > 240 || lines > 48 || resident_blocks == 0) return false;

    const double passes = ceil_div(cells.planes * plane_cells * cells.spacing, kThreads);
    const double multiply = sums_high * steps * std::max(16.0, sums_wide / 2.0);
    const double others = passes * lines * 12 + sums_high * sums_wide * 2.0 + height * width * 3.0 + steps * 40;
    const double alone = multiply + 2 * others + 150 * sums_high + 900 * passes * ceil_div(lines, 16);
    const double per_sm = ceil_div(blocks, gpu.sm_count);
    const double busy = std::max(multiply, others) + 0.3 * std::min(multiply, others);
    estimate =
        overlapped_time(gpu, std::max(per_sm * busy, ceil_div(per_sm, resident_blocks) * alone), problem.bytes());
    return true;
  }

  /// The device function that gives the offset of a window's i-th cell. One past the last repeats it.
  std::string cell_source(const Window& window) const {
    const Cells cells(window.w);
    Sizes offsets;
    for (int64_t h = 0; h < window.h.size; ++h)
      for (const int64_t pair : cells.order())
        offsets.push_back((h * window.h.dilation * cells.planes + cells.plane(pair)) * plane_cells + cells.place(pair));
    return fmt::format("static INLINE unsigned cell_at(int i) {{ constexpr unsigned k[] = {{{}, {}}}; return k[i]; }}",
                       fmt::join(offsets, ", "), offsets.back());
  }

  Launch launch(const Target& target, const ConvProblem& problem) const {
    const auto& [x, w, window, is_sparse] = problem.main;
    KernelBuilder kernel(target, "conv_wgmma_stem");
    kernel.window("Main", window).window("Pool", problem.pool_or_none()).flag("kPools", problem.pool.has_value());
    kernel.input("x", x).input("w", cell_filters(problem.main));
    for (int axis = 0; const char* name : {"kImageStride", "kLineStride", "kPixelStride"}) {
      const int64_t stride = x.strides[axis++];
      kernel.size(name, stride, x.stride_varies(stride));
    }
    kernel.constant("kChannels", problem.main.channels()).constant("kFilters", problem.filters());
    kernel.constant("kTileHeight", height).constant("kTileWidth", width).constant("kSumsWide", sums_wide);
    kernel.constant("kPlaneCells", plane_cells).constant("kSteps", steps_of(window)).declare(cell_source(window));
    kernel.declare(wgmma_source("wgmma", sums_wide, w.dtype, w.dtype, WgmmaForm::registers_by_shared));
    return kernel.epilogue(problem.epilogue).finish({{blocks, 1, 1}, kThreads, resident_blocks, shared_bytes});
  }
};

bool suits(const Target& target, const ConvProblem& problem) {
  const Window pool = problem.pool_or_none();
  const int64_t shared_lines = pool.h.size - pool.h.stride;
  return target.gpu.has_wgmma() && problem.main.x.rank() == 4 && problem.main.window.w.dilation == 1 &&
         problem.epilogue.is_by_filter() && size_of(problem.epilogue.y.dtype) <= 4 && pool.h.dilation == 1 &&
         pool.w.dilation == 1 && (shared_lines == 0 || shared_lines == 1);
}

}  // namespace

Candidates conv_wgmma_stem(const Target& target, const ConvProblem& problem) {
  if (!suits(target, problem)) return {};
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) { return config.derive(target.gpu, problem); });
  const Window pool = problem.pool_or_none();
  std::vector<Config> configs;
  for (const int height : even_tiles(pool.h.out, 16))
    for (const int width : even_tiles(pool.w.out, kMostSums))
      if (Config config{height, width}; config.derive(target.gpu, problem)) configs.push_back(config);
  return shortlist(target, problem, std::move(configs), 8, 3);
}

}  // namespace burnish::cuda
