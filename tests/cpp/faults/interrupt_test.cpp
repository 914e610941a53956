#include <gtest/gtest.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/files.h"
#include "burnish/files.h"
#include "cuda/workers.h"
#include "faults/models.h"
#include "ir/ops/attention.h"
#include "support/temp_folder.h"

namespace burnish::testing {
namespace {

namespace fs = std::filesystem;

/// The kind that Burnish's own handlers are likeliest to swallow or reword.
struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("cancelled") {}
};

/// A scope whose check is due at the next chance, once `arm` has been called.
struct Canceller {
  InterruptScope scope{[this] {
    if (is_armed) throw Cancelled();
  }};
  bool is_armed = false;

  void arm() {
    check_interrupt();
    is_armed = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(120));
  }
};

TEST(Interrupt, StopsEachStageOfABuild) {
  const Samples samples = [](const auto&, const BatchConsumer& consume) {
    consume(std::array{random_tensor({8, 16, 4, 4}, 0)});
  };
  for (const std::string_view stage : {"Optimising the graph", "Calibrating", "planning"}) {
    Canceller canceller;
    const auto progress = [&](std::string_view now, size_t, size_t) {
      EXPECT_FALSE(canceller.is_armed) << "it went on from " << stage << " to " << now;
      if (now == stage) canceller.arm();
    };
    EXPECT_THROW(build(small_network(), {.device = Device::cpu(),
                                         .precision = Precision::int8,
                                         .shapes = {{"x", ShapeRange::fixed({1, 16, 4, 4})}},
                                         .progress = progress,
                                         .calibration = samples}),
                 Cancelled);
  }
}

TEST(Interrupt, LeavesEnginesAndFilesWhole) {
  const Context context(build(small_network(), {.device = Device::cpu()}));
  const Tensor known = random_tensor({1, 16, 4, 4}, 0), fresh = random_tensor({2, 16, 5, 5}, 0);
  const Tensor expected = context.run({known})[0];
  const TempFolder folder;
  const fs::path file = folder.path / "model.engine";
  write_file(file, "old");
  {
    Canceller canceller;
    canceller.arm();
    EXPECT_THROW(context.run({known}), Cancelled);
    EXPECT_THROW(context.run({fresh}), Cancelled);
    EXPECT_THROW(context.engine().save(file), Cancelled);
    EXPECT_THROW(read_file(file), Cancelled);
  }
  EXPECT_EQ(relative_error(context.run({known})[0], expected), 0);
  EXPECT_EQ(context.run({fresh})[0].shape(), (Sizes{2, 10}));
  EXPECT_EQ(read_file(file), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path), {}), 1);
}

TEST(Interrupt, ReachesWorkersThatCompile) {
  const InterruptScope scope([] { throw Cancelled(); });
  const auto endless = [](size_t) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) check_interrupt();
  };
  EXPECT_THROW(cuda::work_in_parallel(100, endless), Cancelled);
}

// See `cpu::SignalsHeld`.
TEST(Signals, AreNeverHandledOnTheHeap) {
  static std::atomic<int> handled, off_the_stack;
  static std::atomic<uintptr_t> stack;
  static std::atomic<pthread_t> caller;
  stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  caller = pthread_self();
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {DType::f32, {1, 48, 1024}});
  graph.outputs.push_back({"y", graph.add(ir::Attention(), {x, x, x})});
  const Context context(on_cpu(graph));
  const Tensor input = random_tensor({1, 48, 1024}, 0, 0.1);

  const auto earlier = std::signal(SIGALRM, [](int) {
    if (pthread_self() != caller) return;
    ++handled;
    off_the_stack += stack - reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) > 8 << 20;
  });
  const itimerval often{{0, 200}, {0, 200}}, never{};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (handled < 200) context.run({input});
  setitimer(ITIMER_REAL, &never, nullptr);
  std::signal(SIGALRM, SIG_IGN);  // which drops one that is pending
  std::signal(SIGALRM, earlier);
  EXPECT_EQ(off_the_stack, 0);
}

}  // namespace
}  // namespace burnish::testing
