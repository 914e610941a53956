#include "cuda/backend.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/message.h"
#include "cuda/jit.h"
#include "cuda/lowering.h"
#include "cuda/plan.h"
#include "cuda/shape_planner.h"
#include "cuda/staging.h"
#include "cuda/tuner.h"
#include "ir/index_ranges.h"
#include "ir/specialize.h"

namespace burnish::cuda {
namespace {

constexpr int kMostBreadth = 16;

int from_environment(const char* variable, int otherwise, int least, int most) {
  const char* text = std::getenv(variable);
  if (!text || !*text) return otherwise;
  char* end = nullptr;
  const long value = std::strtol(text, &end, 10);
  if (*end || value < least || value > most)
    fail("{} must be a number from {} to {}, not '{}'", variable, least, most, text);
  return static_cast<int>(value);
}

GpuSpec allowed_spec(GpuSpec spec) {
  spec.features = from_environment("BURNISH_CUDA_FEATURES", spec.arch, 75, spec.arch);
  return spec;
}

class CudaBackend final : public plan::Backend {
 public:
  explicit CudaBackend(int index) : gpu_(Gpu::get(index)) {}

  Device device() const override { return Device::cuda(gpu_.index()); }
  std::string name() const override { return std::string(spec_.name); }
  std::string fingerprint() const override {
    return fmt::format("cuda {} sm_{}/{} x{} {}", spec_.name, spec_.arch, spec_.features, spec_.sm_count,
                       headers_digest());
  }
  bool computes_in(DType dtype) const override {
    return (dtype != DType::bf16 && dtype != DType::f8e4m3) || spec_.multiplies(dtype);
  }

  bool has_tf32() const override { return spec_.multiplies(DType::f32); }

  bool has_sparse_kernels() const override { return spec_.has_wgmma(); }

  void set_deadline(plan::Deadline deadline) override { deadline_ = deadline; }

  void allow_tf32(const std::set<std::string>& except_layers) override {
    if (!has_tf32() || target_.tf32_except) return;
    target_.tf32_except = std::make_shared<std::set<std::string>>(except_layers);
    shapes_ = ShapePlanner(target_);
  }

  plan::Limits limits(DType precision) const override {
    // A multiprocessor's multiply-adds in a cycle, by generation. GeForce cards reach half the tensor-core figure.
    const int arch = spec_.arch;
    const double tensor = arch == 80        ? 1024
                          : arch == 90      ? 2048
                          : arch / 10 == 10 ? 4096
                                            : 512,
                 plain = arch <= 80 ? 64 : 128;
    const double each_cycle = precision == DType::f32 && !target_.tf32_except ? plain
                              : spec_.multiplies(precision)                   ? tensor * 2 / size_of(precision)
                                                                              : 0;
    return {2 * each_cycle * spec_.sm_count * spec_.clock_rate, spec_.memory_rate};
  }

  std::unique_ptr<plan::Plan> plan(const ir::Graph& graph, const plan::PlanOptions& options) override {
    const Gpu::Scope scope(gpu_);
    if (options.general) {
      const std::lock_guard lock(shapes_mutex_);
      Schedule schedule = shapes_.schedule(graph, *options.general, options.sizes);
      if (!std::ranges::all_of(launches_of(schedule),
                               [&](const Launch* launch) { return shared_kernels_.has(*launch); }) &&
          !std::exchange(has_compiled_, true))
        log_message(LogLevel::info,
                    "compiling kernels for a new shape; an engine built with a range of shapes has them ready");
      return make_plan({gpu_, shared_kernels_, weights_, ir::has_safe_indices(graph), scratch_}, shapes_.target(),
                       std::move(schedule), std::nullopt, options.progress);
    }
    Target target = target_;
    target.sizes_as_arguments = !options.tune;
    target.workspace = options.workspace.value_or(target.workspace);
    Catalogue catalogue(lower(graph, target), &gpu_);
    saved::Plan choices = options.tune ? tuned(target, catalogue, options.progress) : catalogue.choose_by_estimate();
    choices.set_workspace(target.workspace);
    choices.set_breadth(target.breadth);
    choices.set_sizes_as_arguments(target.sizes_as_arguments);
    std::optional<Schedule> schedule = catalogue.schedule(choices);
    if (!schedule) fail("a library withdrew a kernel that it had offered");
    KernelSet kernels(gpu_);
    return make_plan({gpu_, kernels, weights_, ir::has_safe_indices(graph)}, target, *std::move(schedule),
                     std::move(choices), options.progress);
  }

  std::unique_ptr<plan::Plan> restore(const ir::Graph& graph, std::string_view bytes) override {
    saved::Plan choices;
    if (!choices.ParseFromArray(bytes.data(), bytes.size()) || choices.breadth() < 1 ||
        choices.breadth() > kMostBreadth)
      return nullptr;
    const Gpu::Scope scope(gpu_);
    const Target target{spec_, choices.workspace(), choices.sizes_as_arguments(), choices.breadth(),
                        {},    target_.tf32_except};
    std::optional<Schedule> schedule = Catalogue(lower(graph, target), &gpu_).schedule(choices);
    if (!schedule) return nullptr;
    KernelSet kernels(gpu_);
    kernels.add(choices.kernels());
    const auto is_saved = [&](const Launch* launch) { return kernels.has(*launch); };
    if (!std::ranges::all_of(launches_of(*schedule), is_saved) || !kernels.has(restride_launch(target))) return nullptr;
    return make_plan({gpu_, kernels, weights_, ir::has_safe_indices(graph)}, target, *std::move(schedule),
                     std::move(choices));
  }

  std::string cover(const ir::Graph& general, std::span<const ir::Bindings> samples,
                    const ProgressCallback& progress) override {
    const Gpu::Scope scope(gpu_);
    const std::lock_guard lock(shapes_mutex_);
    saved::Repertoire chosen = shapes_.choose_for(
        general, samples, [&](Catalogue& catalogue) { return tuned(shapes_.target(), catalogue, progress); });
    const ShapePlanner::Needs needs = shapes_.needs(general, samples, chosen, false);
    const Launch restride = restride_launch(shapes_.target());
    std::vector<const Launch*> launches = launches_of(needs.steps);
    launches.push_back(&restride);
    shared_kernels_.compile(launches, progress);
    *chosen.mutable_kernels() = shared_kernels_.save(launches);
    chosen.set_arena_bytes(needs.arena_bytes + needs.arena_bytes / 8);  // a smaller shape may pack less well
    adopt(chosen, needs.steps);
    rehearse(general, samples);
    return chosen.SerializeAsString();
  }

  bool restore_cover(const ir::Graph& general, std::span<const ir::Bindings> samples, std::string_view bytes) override {
    saved::Repertoire chosen;
    // Pieces are sorted by these numbers, which NaN would leave in no order.
    const auto is_sound = [](const saved::Piece& piece) {
      const auto is_amount = [](double number) { return number >= 0 && std::isfinite(number); };
      return is_amount(piece.operations()) && is_amount(piece.bytes());
    };
    if (!chosen.ParseFromArray(bytes.data(), bytes.size()) || !std::ranges::all_of(chosen.pieces(), is_sound))
      return false;
    const Gpu::Scope scope(gpu_);
    const std::lock_guard lock(shapes_mutex_);
    adopt(chosen, shapes_.needs(general, samples, chosen, true).steps);
    rehearse(general, samples);
    return true;
  }

  Tensor allocate(DType dtype, Sizes shape, Stream stream) override {
    const Gpu::Scope scope(gpu_);
    const DeviceMemory memory = gpu_.allocate_on(static_cast<CUstream>(stream), element_count(shape) * size_of(dtype));
    return Tensor::view(memory.get(), dtype, std::move(shape), device(), {}, memory);
  }

  void copy(const Tensor& from, const Tensor& to, Stream stream) override {
    const Gpu::Scope scope(gpu_);
    enqueue_copy(to.data(), from.data(), from.bytes(), static_cast<CUstream>(stream));
    synchronize(stream);
  }

  void synchronize(Stream stream) override {
    const Gpu::Scope scope(gpu_);
    cuda::synchronize(static_cast<CUstream>(stream));
  }

 private:
  saved::Plan tuned(const Target& target, Catalogue& catalogue, const ProgressCallback& progress) const {
    const std::string context =
        fmt::format("{} {} {} {}\n", BURNISH_VERSION, fingerprint(), target.breadth, target.workspace);
    return tune(gpu_, target, catalogue, context, deadline_, progress);
  }

  /// Loads all that a range's shapes need, so that none of them has to.
  void adopt(const saved::Repertoire& chosen, const Schedule& steps) {
    shared_kernels_.add(chosen.kernels());
    for (auto& [memory, place] : weights_.place(gpu_, launches_of(steps))) range_weights_.insert(std::move(place));
    scratch_->reserve(chosen.arena_bytes());
    shapes_.adopt(chosen);
  }

  /// Makes a plan and drops it. The first that is made for a range costs twice what later ones do, mostly in the
  /// driver's pools, and a call should not pay that.
  void rehearse(const ir::Graph& general, std::span<const ir::Bindings> samples) {
    for (const ir::Bindings& sizes : samples) {
      if (!shapes_.allows(general, sizes)) continue;
      const ir::Graph graph = ir::specialize_lightly(general, sizes);
      make_plan({gpu_, shared_kernels_, weights_, true}, shapes_.target(), shapes_.schedule(graph, general, sizes), {});
      return;
    }
  }

  const Gpu& gpu_;
  GpuSpec spec_ = allowed_spec(gpu_.spec());
  Target target_{.gpu = spec_, .breadth = from_environment("BURNISH_TUNE_BREADTH", 1, 1, kMostBreadth)};
  std::optional<plan::Deadline> deadline_;
  WeightStore weights_;

  // What the plans for changing shapes share.
  std::mutex shapes_mutex_;
  ShapePlanner shapes_{target_};
  KernelSet shared_kernels_{gpu_};
  bool has_compiled_ = false;
  std::set<DeviceMemory> range_weights_;
  std::shared_ptr<SharedScratch> scratch_ = std::make_shared<SharedScratch>(gpu_);
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(int index) { return std::make_unique<CudaBackend>(index); }

}  // namespace burnish::cuda
