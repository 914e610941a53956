#include "cuda/plan.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <numeric>
#include <set>

#include "base/message.h"
#include "cuda/staging.h"

namespace burnish::cuda {
namespace {

bool is_on_gpu(const Tensor& tensor) { return tensor.device().is_cuda(); }

/// What all calls share.
struct Program {
  const Gpu& gpu;
  bool chains;
  Schedule schedule;
  Arena arena;
  Launch restride;
  std::shared_ptr<SharedScratch> shared_scratch;
  WeightStore::Placement weights;
  std::vector<Loaded> launches;
  Loaded loaded_restride;

  /// An argument that is the caller's memory.
  struct Patch {
    size_t launch, argument;
    const Memory* memory;
  };
  std::vector<Patch> patches;
  bool can_fault = false, has_safe_indices = false;

  char* resolve(const Memory& memory, char* arena_start, int* fault) const {
    if (memory.kind == Memory::Kind::arena) return arena_start + arena.offsets.at(&memory);
    if (memory.kind == Memory::Kind::constant) return weights.at(&memory).get();
    return memory.kind == Memory::Kind::fault ? reinterpret_cast<char*>(fault) : arena_start;
  }
};

/// What one call at a time needs. CUDA orders each launch of a graph after its earlier ones, on whatever stream, so an
/// instance can be handed on as soon as its work is enqueued.
struct Instance {
  std::shared_ptr<const Program> program;
  std::shared_ptr<Scratch> scratch = std::make_shared<Scratch>(program->gpu, program->arena.bytes, program->can_fault);
  int* fault = program->can_fault ? scratch->fault.get() : nullptr;
  Sequence sequence{
      program->gpu, program->launches,
      [this](const Memory& memory, size_t) { return program->resolve(memory, scratch->memory.get(), fault); },
      program->chains};
  /// Unset until its first call.
  std::optional<CUstream> last_stream;
  KeptMemory kept;
  std::vector<char*> inputs, outputs;

  /// Points the launches at a call's tensors, and calls `changed` for each launch that this alters.
  template <class Changed>
  void bind(std::span<const Tensor> from, std::span<const Tensor> to, Staging& staging, const Changed& changed) {
    inputs.clear();
    outputs.clear();
    for (const Tensor& tensor : from) inputs.push_back(staging.input(tensor));
    for (const Tensor& tensor : to) outputs.push_back(staging.output(tensor));
    bool stale = false;
    for (auto patch = program->patches.begin(); patch != program->patches.end(); ++patch) {
      const Memory& memory = *patch->memory;
      stale |= sequence.redirect(patch->launch, patch->argument,
                                 (memory.kind == Memory::Kind::input ? inputs : outputs)[memory.port]);
      if (stale && (patch + 1 == program->patches.end() || patch[1].launch != patch->launch))
        changed(patch->launch), stale = false;
    }
  }

  /// Ends a call whose launches are enqueued. An index out of range can only be reported by waiting for them.
  void finish(Staging& staging, CUstream stream) const {
    if (staging.finish() || (fault && !program->has_safe_indices)) synchronize(stream);
    if (fault && std::exchange(*fault, 0)) fail("Gather, Scatter or RoiAlign: an index is out of range");
  }
};

/// Instances that callers' own graphs have let go of. CUDA says so from a thread that may not call it, so they wait
/// here.
class Retired {
 public:
  static void add(void* instance) {
    const std::lock_guard lock(get().mutex_);
    get().instances_.emplace_back(static_cast<Instance*>(instance));
    get().has_any_ = true;
  }
  static void destroy_all() {
    if (!get().has_any_ || !get().has_any_.exchange(false)) return;
    std::vector<std::unique_ptr<Instance>> instances;
    const std::lock_guard lock(get().mutex_);
    instances.swap(get().instances_);
  }

 private:
  static Retired& get() {
    static auto& retired = *new Retired;  // the driver may call during exit
    return retired;
  }
  std::mutex mutex_;
  std::atomic<bool> has_any_ = false;
  std::vector<std::unique_ptr<Instance>> instances_;
};

class CudaPlan final : public plan::Plan {
 public:
  CudaPlan(std::shared_ptr<const Program> program, plan::PlanInfo info, std::string saved)
      : program_(std::move(program)), info_(std::move(info)), saved_(std::move(saved)) {
    if (!program_->shared_scratch)
      idle_.emplace_back(program_).sequence.record();  // so that the first call is quick too
  }

  ~CudaPlan() override {
    const Gpu::Scope scope(program_->gpu);
    if (!program_->shared_scratch) driver().cuCtxSynchronize();
    for (const Instance& instance : idle_)
      if (instance.scratch->released) driver().cuEventSynchronize(instance.scratch->released.get());
    idle_.clear();
    Retired::destroy_all();
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream handle) const override {
    const Gpu::Scope scope(program_->gpu);
    // A thread's own stream keeps its order with the default one, but not with other threads'.
    const bool is_on_host = std::ranges::none_of(inputs, is_on_gpu) && std::ranges::none_of(outputs, is_on_gpu);
    auto* const stream = !handle && is_on_host ? CU_STREAM_PER_THREAD : static_cast<CUstream>(handle);
    CUstreamCaptureStatus status{};
    check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) return run_captured(inputs, outputs, stream);

    Lease lease = take(stream);
    Instance& instance = lease.front();
    {
      Staging staging(program_->gpu, program_->loaded_restride, stream, &instance.kept);
      instance.bind(inputs, outputs, staging, [&](size_t launch) { instance.sequence.update(launch); });
      const ScratchTurn turn(*instance.scratch, stream);
      instance.sequence.replay(stream);
      instance.finish(staging, stream);
    }
    put_back(std::move(lease));
    Retired::destroy_all();
  }

  std::vector<double> profile(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                              Stream handle) const override {
    const Gpu::Scope scope(program_->gpu);
    auto* const stream = static_cast<CUstream>(handle);
    Instance instance{program_};
    Staging staging(program_->gpu, program_->loaded_restride, stream);
    instance.bind(inputs, outputs, staging, [](size_t) {});
    std::vector<uint64_t> ends(instance.sequence.size() + 1);
    const size_t bytes = ends.size() * sizeof(uint64_t);
    const DeviceMemory stamps = program_->gpu.allocate_on(stream, bytes);
    enqueue_copy(stamps.get(), ends.data(), bytes, stream);
    const auto enqueue = [&](CUstream on) {
      instance.sequence.enqueue_timed(on, program_->loaded_restride, reinterpret_cast<uint64_t*>(stamps.get()));
    };
    const OwnedGraphExec graph = instance.sequence.waits() ? nullptr : instantiate(capture(enqueue));
    if (!graph) enqueue(stream);
    for (int run = 0; graph && run < 3; ++run)
      check(driver().cuGraphLaunch(graph.get(), stream), "launch a graph");  // the last counts
    enqueue_copy(ends.data(), stamps.get(), bytes, stream);
    instance.finish(staging, stream);
    synchronize(stream);
    std::partial_sum(ends.begin(), ends.end(), ends.begin(), [](uint64_t a, uint64_t b) { return std::max(a, b); });
    std::vector<double> times;
    auto end = ends.begin();
    for (const ScheduledStep& step : program_->schedule) {
      const uint64_t start = *end;
      end += step.launches->size();
      times.push_back(static_cast<double>(*end - start) / 1000);
    }
    return times;
  }

  const plan::PlanInfo& info() const override { return info_; }
  std::string save() const override { return saved_; }

 private:
  /// One instance, in a list so that it moves in and out of the pool without allocating.
  using Lease = std::list<Instance>;

  Lease take(CUstream stream) const {
    Lease lease;
    {
      const std::lock_guard lock(mutex_);
      auto found =
          std::ranges::find_if(idle_, [&](const Instance& i) { return i.last_stream.value_or(stream) == stream; });
      if (found == idle_.end() && idle_.size() >= kMostStreams) found = idle_.begin();
      if (found != idle_.end()) lease.splice(lease.end(), idle_, found);
    }
    if (lease.empty()) {
      const auto& shared = program_->shared_scratch;
      (shared ? lease.emplace_back(program_, shared->for_stream(stream, program_->arena.bytes))
              : lease.emplace_back(program_))
          .sequence.record();
    }
    lease.front().last_stream = stream;
    return lease;
  }

  void put_back(Lease lease) const {
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.end(), lease);
  }

  /// Under the caller's own capture, the kernels are launched directly, in an arena that the caller's graph owns.
  void run_captured(std::span<const Tensor> inputs, std::span<const Tensor> outputs, CUstream stream) const {
    if (!std::ranges::all_of(inputs, is_on_gpu) || !std::ranges::all_of(outputs, is_on_gpu))
      fail("a stream that is being captured needs every input and output on the GPU");
    auto owned = std::make_unique<Instance>(program_);
    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    CUuserObject owner = nullptr;
    check(driver().capture_info(stream, &status, nullptr, &graph, nullptr, nullptr), "join the caller's graph");
    check(driver().cuUserObjectCreate(&owner, owned.get(), Retired::add, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
          "join the caller's graph");
    Instance& instance = *owned.release();
    check(driver().cuGraphRetainUserObject(graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE), "join the caller's graph");
    Staging staging(program_->gpu, program_->loaded_restride, stream);
    instance.bind(inputs, outputs, staging, [](size_t) {});
    instance.sequence.enqueue_all(stream);
    staging.finish();
  }

  std::shared_ptr<const Program> program_;
  plan::PlanInfo info_;
  std::string saved_;
  mutable std::mutex mutex_;
  /// Least recently used first.
  mutable std::list<Instance> idle_;
};

plan::PlanInfo describe(const Program& program) {
  plan::PlanInfo info{.arena_bytes = program.arena.bytes, .live_bytes = program.arena.live_bytes};
  info.shares_arena = program.shared_scratch != nullptr;
  for (const ScheduledStep& step : program.schedule)
    info.steps.push_back({step.layers, step.tactic, step.work.precision, step.work.operations, step.work.bytes});
  std::set<const char*> counted;
  for (const auto& [memory, place] : program.weights)
    info.weight_bytes += counted.insert(place.get()).second ? memory->bytes : 0;
  return info;
}

}  // namespace

std::unique_ptr<plan::Plan> make_plan(const Resources& resources, const Target& target, Schedule schedule,
                                      std::optional<saved::Plan> choices, const ProgressCallback& progress) {
  const auto& [gpu, kernels, weights, has_safe_indices, scratch] = resources;
  std::vector<const Launch*> launches = launches_of(schedule);
  const auto program = std::make_shared<Program>(gpu, target.gpu.has_dependent_launch(), std::move(schedule),
                                                 Arena(launches, scratch != nullptr), restride_launch(target), scratch);
  program->has_safe_indices = has_safe_indices;
  launches.push_back(&program->restride);
  kernels.compile(launches, progress);
  if (choices) *choices->mutable_kernels() = kernels.save(launches);
  program->loaded_restride = {launches.back(), kernels.function(*launches.back())};
  launches.pop_back();

  program->weights = weights.place(gpu, launches);
  for (const Launch* launch : launches) {
    for (size_t i = 0; i < launch->arguments.size(); ++i) {
      const Memory& memory = *launch->arguments[i].memory;
      if (memory.is_callers()) program->patches.push_back({program->launches.size(), i, &memory});
      program->can_fault |= memory.kind == Memory::Kind::fault;
    }
    program->launches.push_back({launch, kernels.function(*launch)});
  }
  return std::make_unique<CudaPlan>(program, describe(*program), choices ? choices->SerializeAsString() : "");
}

}  // namespace burnish::cuda
