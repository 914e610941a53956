// What the planner makes: buffers, and the steps that read and write them.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/pages.h"
#include "ir/ops/view.h"
#include "plan/backend.h"

namespace burnish::cpu {

struct Buffer {
  enum class Kind { arena, input, output, constant };
  Kind kind = Kind::arena;
  size_t bytes = 0;
  /// Which input or output.
  int port = 0;
  /// A constant's memory.
  Tensor constant;
};

/// Where a tensor's elements lie.
struct Place {
  int buffer = 0;
  DType dtype = DType::f32;
  ir::Strided at;

  const Sizes& shape() const { return at.shape; }
  int rank() const { return static_cast<int>(at.shape.size()); }
  int64_t count() const { return element_count(at.shape); }
  int64_t byte_offset() const { return at.offset * static_cast<int64_t>(size_of(dtype)); }
  /// Other elements of the same buffer.
  Place with(ir::Strided other) const { return {buffer, dtype, std::move(other)}; }
  /// The tensor whose first element is at `address`.
  Tensor tensor(void* address) const { return Tensor::view(address, dtype, at.shape, {}, at.strides); }
};

/// Takes the address of the first element of each of its step's places. Concurrent calls of a plan each run a copy of
/// their own, so a kernel may keep state.
using Kernel = std::function<void(void* const* addresses)>;

struct Step {
  plan::StepInfo info;
  std::vector<Place> places;
  Kernel kernel;
  /// Whether it has a clamp that turns NaN into a number, and only raises the processor's flag.
  bool drops_nan = false;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int threads = 1;
  bool flush_denormals = false;
  /// Whether a call is waiting for the plan, so that a looser arena is better than a longer search.
  bool in_a_hurry = false;
};

/// Lays out the arena, and gives a plan that runs `program`. A call in which a step drops a NaN is repeated with the
/// program that `keeping_nan` gives, which is asked for only then.
std::unique_ptr<plan::Plan> make_plan(Program program, std::shared_ptr<ArenaPool> arenas,
                                      std::function<Program()> keeping_nan);

}  // namespace burnish::cpu
