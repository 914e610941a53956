#include "cpu/program.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <mutex>
#include <set>

#include "burnish/interrupt.h"
#include "cpu/threads.h"
#include "plan/arena.h"

namespace burnish::cpu {
namespace {

/// All that one call writes to, apart from its arena and outputs.
struct Workspace {
  std::vector<Kernel> kernels;
  std::vector<void*> addresses;
};

class CpuPlan final : public plan::Plan {
 public:
  CpuPlan(Program program, std::shared_ptr<ArenaPool> arenas, std::function<Program()> keeping_nan = {})
      : program_(std::move(program)),
        arenas_(std::move(arenas)),
        keeping_nan_(std::move(keeping_nan)),
        arena_offsets_(program_.buffers.size()) {
    for (const Step& step : program_.steps) info_.steps.push_back(step.info);
    lay_out_buffers();
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream) const override {
    execute(inputs, outputs, [](const Kernel& kernel, void* const* addresses) { kernel(addresses); });
  }

  std::vector<double> profile(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream) const override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> times;
    times.reserve(program_.steps.size());
    execute(inputs, outputs, [&](const Kernel& kernel, void* const* addresses) {
      const Clock::time_point start = Clock::now();
      kernel(addresses);
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    });
    return times;
  }

  const plan::PlanInfo& info() const override { return info_; }
  /// Planning involves no timing, so there is nothing worth keeping.
  std::string save() const override { return {}; }

 private:
  /// Also frees the constants that no step reads, such as weights that have been packed.
  void lay_out_buffers() {
    std::vector<Buffer>& buffers = program_.buffers;
    std::vector<plan::LiveRange> lives(buffers.size(), {.first = -1});
    for (int step = 0; step < program_.steps.size(); ++step) {
      for (const Place& place : program_.steps[step].places) {
        plan::LiveRange& life = lives[place.buffer];
        life = {buffers[place.buffer].bytes, life.first < 0 ? step : life.first, step};
      }
    }
    std::vector<int> members;
    std::vector<plan::LiveRange> member_lives;
    std::set<void*> weights;
    for (int id = 0; id < buffers.size(); ++id) {
      if (lives[id].first < 0) {
        buffers[id].constant = {};
      } else if (buffers[id].kind == Buffer::Kind::arena) {
        members.push_back(id);
        member_lives.push_back(lives[id]);
      } else if (buffers[id].kind == Buffer::Kind::constant && weights.insert(buffers[id].constant.data()).second) {
        info_.weight_bytes += buffers[id].bytes;
      }
    }
    const plan::ArenaLayout layout = plan::pack_arena(member_lives, kCacheLine, program_.in_a_hurry);
    for (size_t i = 0; i < members.size(); ++i) arena_offsets_[members[i]] = layout.offsets[i];
    info_.arena_bytes = layout.bytes;
    info_.shares_arena = true;
    info_.live_bytes = layout.live_bytes;
  }

  /// A list of one, so that giving it back allocates nothing.
  std::list<Workspace> take_workspace() const {
    std::list<Workspace> taken;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      taken.splice(taken.begin(), idle_, idle_.begin());
      return taken;
    }
    Workspace& workspace = taken.emplace_back();
    for (const Step& step : program_.steps) workspace.kernels.push_back(step.kernel);
    return taken;
  }

  char* base(int id, const Tensor& arena, std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
    const Buffer& buffer = program_.buffers[id];
    if (buffer.kind == Buffer::Kind::arena) return arena.data<char>() + arena_offsets_[id];
    if (buffer.kind == Buffer::Kind::constant) return buffer.constant.data<char>();
    return (buffer.kind == Buffer::Kind::input ? inputs : outputs)[buffer.port].data<char>();
  }

  const CpuPlan& plan_keeping_nan() const {
    const std::lock_guard lock(mutex_);
    if (!plan_keeping_nan_) plan_keeping_nan_ = std::make_unique<CpuPlan>(keeping_nan_(), arenas_);
    return *plan_keeping_nan_;
  }

  template <class Call>
  void execute(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const Call& call) const {
    std::vector<Tensor> contiguous;
    if (!std::ranges::all_of(inputs, &Tensor::is_contiguous)) {
      for (const Tensor& input : inputs) contiguous.push_back(input.contiguous());
      inputs = contiguous;
    }
    // If a step throws, the arena and the workspace are simply dropped.
    std::list<Tensor> arena = arenas_->take(info_.arena_bytes);
    std::list<Workspace> taken = take_workspace();
    Workspace& workspace = taken.front();
    const TeamScope team(program_.threads, program_.flush_denormals);
    bool dropped_nan = false;
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      check_interrupt();
      const Step& step = program_.steps[index];
      workspace.addresses.clear();
      for (const Place& place : step.places)
        workspace.addresses.push_back(base(place.buffer, arena.front(), inputs, outputs) + place.byte_offset());
      // Other steps may raise the flag harmlessly. It is read at once, since a smaller team would end some threads.
      if (step.drops_nan && (index == 0 || !program_.steps[index - 1].drops_nan)) take_invalid_flag();
      call(workspace.kernels[index], workspace.addresses.data());
      if (step.drops_nan) dropped_nan |= take_invalid_flag();
    }
    arenas_->give_back(arena);
    if (dropped_nan) plan_keeping_nan().run(inputs, outputs, nullptr);
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.begin(), taken);
  }

  Program program_;
  std::shared_ptr<ArenaPool> arenas_;
  std::function<Program()> keeping_nan_;
  std::vector<size_t> arena_offsets_;
  plan::PlanInfo info_;
  mutable std::mutex mutex_;
  mutable std::list<Workspace> idle_;
  mutable std::unique_ptr<CpuPlan> plan_keeping_nan_;
};

}  // namespace

std::unique_ptr<plan::Plan> make_plan(Program program, std::shared_ptr<ArenaPool> arenas,
                                      std::function<Program()> keeping_nan) {
  return std::make_unique<CpuPlan>(std::move(program), std::move(arenas), std::move(keeping_nan));
}

}  // namespace burnish::cpu
