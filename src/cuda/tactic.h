// The contest: a tactic offers candidates for a step, and a candidate is a list of launches.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cuda/gpu_spec.h"
#include "cuda/operand.h"
#include "cuda/sparse_weights.h"

namespace burnish::cuda {

/// What a plan is being made for.
struct Target {
  GpuSpec gpu;
  /// The most scratch memory that one step may use.
  size_t workspace = size_t{1} << 30;
  /// Kernels take their outermost size as an argument, so that plans for other batch sizes share them.
  bool sizes_as_arguments = false;
  /// Scales how many candidates a tactic shortlists.
  int breadth = 1;
  /// Unless it is empty, a tactic that has configurations offers only the one with these `Candidate::settings`.
  Sizes settings;
  /// If set, products by constant f32 weights may use TF32, but for these layers.
  std::shared_ptr<const std::set<std::string>> tf32_except;
  std::shared_ptr<SparseWeights> sparse_weights = std::make_shared<SparseWeights>();
};

/// How the copy engine reads or writes a tensor, in boxes whose rows of 32, 64 or 128 bytes are swizzled. Axes are
/// innermost first.
struct TensorMap {
  size_t element_bytes = 2;
  bool rounds_to_tf32 = false;
  Sizes shape;
  /// In bytes, for every axis but the innermost.
  Sizes strides;
  /// For a convolution's input: the channels and pixels of one load.
  Sizes box;
  /// Only for a convolution's input: the corners of the box that window origins lie in, and the steps between them.
  Sizes lower, upper, steps;
};

/// A place in device memory that a launch uses.
struct Argument {
  MemoryPtr memory;
  int64_t byte_offset = 0;
  /// Where it goes among a kernel's parameters: as a pointer or, if there is a map, as that map's descriptor.
  size_t slot = 0;
  std::optional<TensorMap> map;

  static Argument of(const Operand& operand) {
    return {operand.memory, operand.offset * static_cast<int64_t>(size_of(operand.dtype))};
  }
};

/// A generated kernel, or else a call into one of NVIDIA's libraries.
struct Launch {
  std::vector<Argument> arguments;

  /// A library's launch has none of these. The source may be dropped once a kernel with its digest is compiled.
  std::string entry, source, digest;
  std::vector<char> parameters;
  std::array<int64_t, 3> grid{1, 1, 1};
  int threads = 0, cluster = 1;
  size_t shared_bytes = 0;
  /// A custom operator's code, which is never timed on made-up data, and never starts before the launch ahead ends.
  bool is_foreign = false;
  /// Its `call` waits for the stream, so the launches around it cannot be recorded as a graph.
  bool waits = false;

  /// Memory that it is the last to need may be given to its result, if paired here with that: each element is read by
  /// whoever then writes it.
  std::vector<std::pair<const Memory*, const Memory*>> in_place;

  /// Enqueues work, given each argument's address, in a way that stream capture can record. It may be called from any
  /// thread, and never gets the caller's memory, whose address changes after capture.
  std::function<void(std::span<void* const> addresses, Stream stream)> call;
};

struct Candidate {
  /// Unique within its tactic and the same in every process, since caches and engine files store it.
  std::string name;
  /// Microseconds. Unused for a library's candidates.
  double estimate = 0;
  /// May be slow, and runs in parallel with others. A library's candidate throws Error if it turns out unsupported.
  std::function<std::vector<Launch>()> launches;
  /// What makes the same kernel again at other sizes, with no search. Empty if the name is enough.
  Sizes settings;
};

using Candidates = std::vector<Candidate>;

struct Tactic {
  std::string name;
  /// The shortlist, which is empty if the tactic does not apply; or else the candidate with those settings. Not called
  /// unless it is needed.
  std::function<Candidates(const Sizes& settings)> candidates;
  /// Needs a real GPU, whose context is current in `candidates` and `launches`, and only enters a timed contest.
  bool is_library = false;
};

/// What a step does, for profiles.
struct Work {
  DType precision = DType::f32;
  double operations = 0, bytes = 0;
};

struct Step {
  /// Describes the work, but for the sizes that vary, so that equal steps share one contest.
  std::string key;
  std::vector<std::string> layers;
  std::vector<Tactic> tactics;
  Work work;
};

/// One way to compute a stage.
using Route = std::vector<Step>;
/// Rival routes from the same inputs to the same outputs: a group of operators fused, and one by one.
using Stage = std::vector<Route>;

}  // namespace burnish::cuda
