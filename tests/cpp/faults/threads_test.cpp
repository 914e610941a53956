// Eight threads on one engine. `make test-threads` runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <cmath>
#include <latch>
#include <thread>

#include "faults/models.h"
#include "support/op_cases.h"
#include "support/plan_checks.h"

namespace burnish::testing {
namespace {

constexpr int kThreads = 8;
#ifdef __SANITIZE_THREAD__
constexpr size_t kCaseStride = 1;
#else
constexpr size_t kCaseStride = 8;
#endif

void on_each_thread(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
}

Engine build_small(bool detects, const ShapeRange& shapes = ShapeRange::example({1, 16, 4, 4})) {
  return build(small_network(detects), {.device = Device::cpu(), .shapes = {{"x", shapes}}});
}

/// Neighbouring threads meet each shape at about the same time, and there are more than an engine keeps plans for.
void expect_own_answers(const std::function<Engine()>& make) {
  constexpr int kCalls = 20;
  const auto input = [](int thread, int call) {
    Tensor x = random_tensor({1 + thread / 2, 16, 4 + call % 4, 4 + call / 4}, thread * kCalls + call);
    if (call % 7 == 0) x.data<float>()[0] = NAN;  // which takes a second plan
    return x;
  };
  const Context shared(make()), alone(make());
  std::vector<std::vector<Tensor>> answers(size_t{kThreads} * kCalls);
  on_each_thread([&](int thread) {
    for (int call = 0; call < kCalls; ++call) answers[thread * kCalls + call] = shared.run({input(thread, call)});
  });
  for (int i = 0; i < std::ssize(answers); ++i)
    EXPECT_TRUE(same_bits(answers[i], alone.run({input(i / kCalls, i % kCalls)}))) << "call " << i;
}

TEST(Threads, MeetNewShapesTogether) {
  expect_own_answers([] { return build_small(false); });
}

TEST(Threads, ShareADeclaredRange) {
  expect_own_answers([] { return build_small(false, {Sizes{1, 16, 4, 4}, {1, 16, 4, 4}, Sizes{4, 16, 8, 8}}); });
}

TEST(Threads, ShareAnEngineWhoseSizesDependOnData) {
  expect_own_answers([] { return build_small(true); });
}

TEST(Threads, ShareEveryKindOfStep) {
  const std::vector<OpCase> cases = op_cases();
  for (size_t i = 0; i < cases.size(); i += kCaseStride) {
    const Context context(on_cpu(cases[i].graph));
    std::vector<std::vector<Tensor>> answers(kThreads);
    on_each_thread([&](int thread) { answers[thread] = context.run(cases[i].inputs); });
    const std::vector<Tensor> expected = context.run(cases[i].inputs);
    for (const std::vector<Tensor>& answer : answers) EXPECT_TRUE(same_bits(answer, expected)) << cases[i].name;
  }
}

TEST(Threads, BuildSaveLoadAndProfileWhileOthersRun) {
  const Network network = small_network();
  const Engine engine = build_small(false);
  const Tensor x = random_tensor({1, 16, 4, 4}, 0);
  const std::vector<Tensor> expected = Context(engine).run({x});
  const BuildOptions options{.device = Device::cpu(), .shapes = {{"x", ShapeRange::example(x.shape())}}};
  on_each_thread([&](int thread) {
    const Engine own = thread % 4 == 0   ? build(network, options)
                       : thread % 4 == 1 ? Engine::deserialize(engine.serialize(), {.device = Device::cpu()})
                                         : engine;
    const Context context(own, thread % 4 == 2 ? [](const ProfiledStep&, double) {} : ProfilerCallback());
    for (int call = 0; call < 5; ++call) EXPECT_TRUE(same_bits(context.run({x}), expected));
  });
}

}  // namespace
}  // namespace burnish::testing
