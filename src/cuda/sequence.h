// Launches bound to real memory, and recorded as CUDA graphs.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/gpu.h"
#include "plan/arena.h"

namespace burnish::cuda {

/// A launch with its kernel, which is null for a library's.
struct Loaded {
  const Launch* launch;
  Function function;
};

/// Where each arena buffer of some launches lies.
struct Arena {
  std::unordered_map<const Memory*, size_t> offsets;
  size_t bytes = 0, live_bytes = 0;

  /// `hurry` is as for `plan::pack_arena`.
  explicit Arena(std::span<const Launch* const> launches, bool hurry = false);
};

class Sequence {
 public:
  /// Gives the address of `memory` for the launch at `index`.
  using Resolver = std::function<char*(const Memory& memory, size_t index)>;

  /// `chains` lets each kernel start while the one before it still runs.
  Sequence(const Gpu& gpu, std::span<const Loaded> launches, const Resolver& resolve, bool chains);

  size_t size() const { return bound_.size(); }
  /// Points an argument at other memory. True if that changed it.
  bool redirect(size_t index, size_t argument, char* memory);
  void enqueue_all(CUstream stream);
  /// Does that, and raises `times[i + 1]`, on the device, to the nanosecond at which launch i ends, and `times[0]` to
  /// the start. Kernels note this themselves, so the chain stays whole; `idle`, which does nothing, speaks for
  /// libraries.
  void enqueue_timed(CUstream stream, const Loaded& idle, uint64_t* times);

  /// Records every launch in a graph, for `replay`.
  void record();
  /// Brings the graph up to date with a launch's redirected arguments.
  void update(size_t index);
  void replay(CUstream stream);
  /// Whether a launch waits. Then nothing is recorded, and `replay` launches one by one, and waits for the end.
  bool waits() const { return waits_; }

 private:
  struct Bound {
    Loaded loaded;
    std::vector<void*> addresses;
    std::vector<char> parameters;
    CUgraphNode node = nullptr;
  };

  void add_prefetches();
  void choose_directions();
  void enqueue(size_t index, CUstream stream);

  const Gpu* gpu_;
  bool chains_, waits_ = false;
  std::vector<Bound> bound_;
  OwnedGraph graph_;
  OwnedGraphExec executable_;
};

/// Launches a generated kernel.
void launch_kernel(const Loaded& loaded, void* parameters, CUstream stream, bool overlaps_previous = false);

/// The graph of whatever `enqueue` puts on the stream that it is given.
OwnedGraph capture(const std::function<void(CUstream)>& enqueue);
OwnedGraphExec instantiate(const OwnedGraph& graph);

}  // namespace burnish::cuda
