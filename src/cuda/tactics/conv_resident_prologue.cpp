// Chooses among the shapes of kernels/conv_resident_prologue.cuh.
#include "cuda/tactics/resident_config.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// With more products or inputs than this, a pass over the input costs less than giving up the other kernels would.
constexpr int64_t kMostProducts = 1 << 29, kMostInputs = 1 << 22;

struct Config {
  resident::Config product;
  double estimate = 0;

  auto settings() { return product.settings(); }
  int family() const { return product.family(); }
  std::string name() const { return product.name(); }
  std::array<int64_t, 3> grid(const PrologueProblem& problem) const {
    return product.grid({problem.product, product.block_filters()});
  }

  /// Adds the prologue's cost to the product's. False if the configuration does not fit.
  bool derive(const GpuSpec& gpu, const PrologueProblem& problem) {
    const resident::Share& share = product.shares[0];
    const int threads = 32 * product.warps();
    if (product.direct || share.pieces > threads) return false;
    const int64_t passes = ceil_div(share.staged_pixels, threads / share.pieces), piece = problem.product.main.piece();
    int64_t registers = product.registers + passes;
    for (const Operand& operand : problem.prologue.operands) {
      const bool is_by_channel = operand.distinct_bytes() <= operand.shape.back() * size_of(operand.dtype);
      registers += (is_by_channel ? 1 : passes) * piece * size_of(operand.dtype) / 4;
    }
    const double warps = ceil_div(element_count(grid(problem)), gpu.sm_count) * ceil_div(product.warps(), 4);
    const double cycles = std::max(2.0, warps) * passes * (12 + piece * instruction_count(problem.prologue.expr));
    estimate = product.estimate + cycles / kCyclesPerMicrosecond;
    return registers <= product.register_limit();
  }

  Launch launch(const Target& target, const PrologueProblem& problem) const {
    KernelBuilder kernel(target, "conv_resident_prologue");
    product.describe(kernel, problem.product);
    kernel.inner_epilogue("prologue", problem.prologue).flag("kKeepsInput", problem.keeps_input);
    if (problem.keeps_input) kernel.output("kept", problem.prologue.y);
    return kernel.finish({grid(problem), 32 * product.warps(), 2, product.shared_bytes, product.cluster});
  }
};

}  // namespace

bool suits_resident_prologue(const Target& target, const PrologueProblem& problem) {
  const ConvProblem& product = problem.product;
  const ConvInput& input = product.main;
  // Only without a halo is each element computed by one block of each tile of filters.
  const bool can_keep = input.window.is_pointwise() && problem.prologue.y.dtype == input.x.dtype;
  return product.groups == 1 && input.channels() >= 8 && size_of(input.x.dtype) > 1 && !input.is_sparse &&
         input.x.count() <= kMostInputs && product.rows() * product.filters() <= kMostProducts / product.depth() &&
         (can_keep || !problem.keeps_input) && resident::suits(target.gpu, product);
}

Candidates conv_resident_prologue(const Target& target, const PrologueProblem& problem) {
  if (!target.settings.empty())
    return revived<Config>(target, problem, [&](Config& config) {
      return config.product.complete(target.gpu, problem.product) && config.derive(target.gpu, problem);
    });
  std::vector<Config> configs;
  for (const resident::Config& product : resident::all_configs(target.gpu, problem.product))
    if (Config config{product}; config.derive(target.gpu, problem)) configs.push_back(config);
  return shortlist(target, problem, std::move(configs), 9, 2);
}

}  // namespace burnish::cuda
