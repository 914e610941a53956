#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "burnish/burnish.h"
#include "engine/engine.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "support/tensors.h"

namespace burnish::testing {

/// Collects the process's messages, other than debug ones, while it lives.
struct Messages {
  std::vector<std::string> lines;

  Messages();
  ~Messages();
  int count(std::string_view part) const;
};

/// How many times this thread has called `operator new`.
size_t allocations();

/// A pretend GPU: its memory is the host's, and its plans run the reference implementations.
struct FakeGpu {
  std::string fingerprint = "fake-1";
  bool has_fp16 = true, can_restore = true;
  size_t arena_bytes = 1000;
  /// These are called at the start of `Backend::plan`, and in place of `Plan::run`.
  std::function<void()> on_plan, on_run;
  std::atomic<int> tuned = 0, untuned = 0, restored = 0, alive = 0, synchronized = 0;
  std::atomic<Stream> last_stream = nullptr;
  std::atomic<size_t> last_workspace = 0;

  std::unique_ptr<plan::Backend> backend();
};

/// "image" [batch, 2, 6, 6] through a convolution, a ReLU and a linear layer "fc" gives "scores" [batch, 5].
ir::Graph small_network();
/// "a" and "b", both [batch, 4], give "sum" and "product".
ir::Graph two_inputs();

Engine cpu_engine(ir::Graph graph, const BuildOptions& options = {});
Engine load_on(FakeGpu& gpu, const std::string& bytes, engine::IfNoPlan if_no_plan = engine::IfNoPlan::fail);
/// Against the reference implementations, with "batch" as in the first input.
double error_against_reference(const ir::Graph& graph, const std::vector<Tensor>& inputs, const Tensor& output,
                               size_t index = 0);

}  // namespace burnish::testing
