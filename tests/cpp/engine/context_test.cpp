#include <future>
#include <thread>

#include "fixtures.h"
#include "ir/ops/control.h"
#include "ir/ops/normalize.h"
#include "ir/ops/view.h"

namespace burnish::testing {
namespace {

std::vector<Tensor> pair_of(int64_t batch, uint32_t seed = 0) {
  return {random_tensor({batch, 4}, seed), random_tensor({batch, 4}, seed + 1)};
}

struct OnFakeGpu : ::testing::Test {
  FakeGpu gpu;
  Context context{engine::build_graph(two_inputs(), gpu.backend())};

  std::vector<Tensor> on_device(std::vector<Tensor> tensors) const {
    for (Tensor& tensor : tensors) tensor = context.to_device(tensor);
    return tensors;
  }
};

TEST(Context, MatchesTheReferenceAtEveryBatch) {
  const Context context(cpu_engine(small_network()));
  for (const int64_t batch : {1, 3, 8, 3}) {
    const Tensor x = random_tensor({batch, 2, 6, 6}, batch);
    EXPECT_LT(error_against_reference(small_network(), {x}, context.run({x})[0]), 1e-5) << batch;
  }
}

TEST(Context, AnEmptyBatchGivesAnEmptyOutput) {
  const Context context(cpu_engine(small_network()));
  EXPECT_EQ(context.run({Tensor(DType::f32, {0, 2, 6, 6})})[0].shape(), (Sizes{0, 5}));
}

TEST(Context, OutputsAreFresh) {
  const Context context(cpu_engine(two_inputs()));
  const Tensor first = context.run(pair_of(1, 1))[0];
  context.run(pair_of(1, 5));
  EXPECT_LT(error_against_reference(two_inputs(), pair_of(1, 1), first), 1e-6);
}

TEST(Context, TakesAnyStrides) {
  const Context context(cpu_engine(small_network()));
  const Tensor hwc = random_tensor({1, 6, 6, 2}, 3);
  const Tensor chw = Tensor::view(hwc.data(), DType::f32, {1, 2, 6, 6}, {}, {72, 1, 12, 2});
  EXPECT_TRUE(same_bits(context.run({chw})[0], context.run({chw.contiguous()})[0]));
}

TEST(Context, RunsByName) {
  const Context context(cpu_engine(two_inputs()));
  const std::vector<Tensor> x = pair_of(2);
  const NamedTensors named = context.run({{"b", x[1]}, {"a", x[0]}});
  EXPECT_LT(error_against_reference(two_inputs(), x, named.at("sum"), 0), 1e-6);
  EXPECT_LT(error_against_reference(two_inputs(), x, named.at("product"), 1), 1e-6);
  EXPECT_ERROR(context.run({{"a", x[0]}}), "input 'b' (float32 [batch, 4]) is missing");
  EXPECT_ERROR(context.run({{"a", x[0]}, {"c", x[1]}}), "no input 'c'; its inputs are 'a', 'b'");
}

TEST(Context, RunsIntoGivenBuffers) {
  const Context context(cpu_engine(two_inputs()));
  const std::vector<Sizes> shapes = context.output_shapes(std::vector<Sizes>{{7, 4}, {7, 4}});
  ASSERT_EQ(shapes, (std::vector<Sizes>{{7, 4}, {7, 4}}));
  const std::vector outputs = {context.allocate(DType::f32, shapes[0]), context.allocate(DType::f32, shapes[1])};
  context.run(pair_of(7), outputs);
  EXPECT_LT(error_against_reference(two_inputs(), pair_of(7), outputs[1], 1), 1e-6);
}

TEST(Context, RefusesWrongInputs) {
  const Context context(cpu_engine(two_inputs()));
  const Tensor good = random_tensor({1, 4}, 0);
  EXPECT_ERROR(context.run({good}), "the engine has 2 inputs ('a', 'b'), but was given 1");
  EXPECT_ERROR(context.run({good, good.to(DType::f64)}), "input 'b' has type float64, but the engine needs float32");
  EXPECT_ERROR(context.run({good, good.reshaped({4})}),
               "input 'b' has shape 4, but the engine takes float32 [batch, 4]: it has 1 axes, not 2");
  EXPECT_ERROR(context.run({random_tensor({1, 5}, 0), good}),
               "input 'a' has shape 1x5, but the engine takes float32 [batch, 4]: axis 1 is 5, not 4");
  EXPECT_ERROR(context.run({good, random_tensor({3, 4}, 0)}), "axis 0 is 3, but 'batch' is 1 in input 'a'");
  EXPECT_ERROR(context.run({good, Tensor::view(good.data(), DType::f32, {1, 4}, Device::cuda())}),
               "input 'b' is on cuda:0, but the engine runs on cpu");
  EXPECT_ERROR(context.run({good, Tensor::view(nullptr, DType::f32, {1, 4})}), "input 'b' has no memory");
  EXPECT_ERROR(context.output_shapes(std::vector<Sizes>{{1, 4}}), "but was given 1");
}

TEST(Context, ChecksAnAxisThatFollowsFromAnother) {
  ir::Graph graph;
  const ir::Dim n = ir::Dim::symbol("n");
  graph.outputs = {{"y", graph.call(ir::Fn::neg, {graph.add_input("twice", {DType::f32, {n * 2}})})}};
  graph.outputs.push_back({"z", graph.add_input("once", {DType::f32, {n}})});
  const Context context(cpu_engine(graph));
  EXPECT_EQ(context.run({random_tensor({6}, 0), random_tensor({3}, 0)})[0].shape(), Sizes{6});
  EXPECT_ERROR(context.run({random_tensor({5}, 0), random_tensor({3}, 0)}), "axis 0 is 5, not 6");
}

TEST(Context, RefusesWrongOutputBuffers) {
  const Context context(cpu_engine(two_inputs()));
  const std::vector<Tensor> x = pair_of(2);
  const Tensor good(DType::f32, {2, 4}), wide(DType::f32, {4, 4});
  const auto run_into = [&](const std::vector<Tensor>& outputs) { context.run(x, outputs); };
  EXPECT_ERROR(run_into({good}), "the engine has 2 outputs ('sum', 'product'), but was given 1");
  EXPECT_ERROR(run_into({good, wide}), "output 'product' has shape 4x4, but these inputs give 2x4");
  EXPECT_ERROR(run_into({good, Tensor(DType::f16, {2, 4})}), "output 'product' has type float16");
  EXPECT_ERROR(run_into({good, Tensor::view(wide.data(), DType::f32, {2, 4}, {}, {8, 1})}), "must be contiguous");
  EXPECT_ERROR(run_into({good, x[0]}), "output 'product' shares memory with input 'a'");
  const auto from = [&](int offset) { return Tensor::view(wide.data<float>() + offset, DType::f32, {2, 4}); };
  EXPECT_ERROR(run_into({from(0), from(7)}), "output 'product' shares memory with output 'sum'");
  EXPECT_NO_THROW(run_into({from(0), from(8)}));
  EXPECT_ERROR(context.enqueue(x, nullptr, [&](size_t, DType, const Sizes&) { return Tensor(DType::f32, {1}); }),
               "output 'sum' has shape 1");
}

TEST(Context, AShapeThatTheModelCannotTakeNamesTheNode) {
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {DType::f32, {ir::Dim::symbol("batch"), 4}});
  graph.outputs = {{"y", graph.add(ir::Reshape({2, 2}), {x}, {"baked"})}};
  const Context context(cpu_engine(graph));
  const std::string error = error_of([&] { context.run({random_tensor({3, 4}, 0)}); });
  EXPECT_TRUE(has(error, "cannot take batch = 3"));
  EXPECT_TRUE(has(error, "'baked'"));
  EXPECT_EQ(context.run({random_tensor({1, 4}, 0)})[0].shape(), (Sizes{2, 2}));
}

TEST(Context, TheProfilerNamesEveryLayerThatComputes) {
  std::set<std::string> layers;
  const Engine engine = cpu_engine(small_network());
  size_t steps = 0;
  double shares = 0;
  const Context context(engine, [&](const ProfiledStep& step, double microseconds) {
    shares += step.share;
    EXPECT_EQ(step.of_arithmetic_limit.has_value(), step.operations > 0);
    EXPECT_GT(step.bytes, 0);
    layers.insert(step.layers.begin(), step.layers.end());
    EXPECT_GE(microseconds, 0);
    ++steps;
  });
  const Tensor x = random_tensor({1, 2, 6, 6}, 0);
  EXPECT_TRUE(same_bits(context.run({x})[0], Context(engine).run({x})[0]));
  EXPECT_EQ(steps, engine.steps().size());
  EXPECT_NEAR(shares, 1, 1e-9);
  for (const char* layer : {"conv", "relu", "fc"}) EXPECT_TRUE(layers.contains(layer)) << layer;
}

TEST(Context, ThreadsEachGetTheirOwnAnswers) {
  const Context context(cpu_engine(small_network()));
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 12; ++call) {
        const Tensor x = random_tensor({1 + (thread + call) % 4, 2, 6, 6}, thread * 100 + call);
        EXPECT_LT(error_against_reference(small_network(), {x}, context.run({x})[0]), 1e-5);
      }
    });
  }
}

TEST_F(OnFakeGpu, OutputsLieWhereTheInputsDo) {
  EXPECT_EQ(context.run(pair_of(2))[0].device(), Device::cpu());
  const Tensor y = context.run(on_device(pair_of(2)))[0];
  EXPECT_EQ(y.device(), Device::cuda());
  EXPECT_LT(error_against_reference(two_inputs(), pair_of(2), context.to_host(y)), 1e-6);
}

TEST_F(OnFakeGpu, OnlyRunWaits) {
  int stream = 0;
  const std::vector<Tensor> x = on_device(pair_of(1)), y = context.enqueue(x, &stream);
  context.enqueue(x, y, &stream);
  EXPECT_EQ(gpu.last_stream, &stream);
  EXPECT_EQ(gpu.synchronized, 0);
  context.run(x, y, &stream);
  context.run(x, &stream);
  EXPECT_EQ(gpu.synchronized, 2);
}

TEST(Frames, AsFrameTakesAnyStridesAndRefusesOtherImages) {
  uint8_t planes[] = {1, 2, 3, 4, 5, 6};
  const Tensor image = Tensor::view(planes, DType::u8, {1, 2, 3}, {}, {2, 1, 2}), frame = as_frame(image, "bgr");
  EXPECT_EQ(frame.shape(), (Sizes{1, 1, 2, 3}));
  EXPECT_EQ(std::vector(frame.data<uint8_t>(), frame.data<uint8_t>() + 6), (std::vector<uint8_t>{5, 3, 1, 6, 4, 2}));
  EXPECT_ERROR(as_frame(image, "yuv"), "must be one of rgb, bgr, rgba, bgra, not 'yuv'");
  EXPECT_ERROR(as_frame(Tensor(DType::u8, {6, 6, 4}), "rgb"), "height x width x 3, but is uint8 6x6x4");
}

TEST(Inspect, ListsWhatIsFusedIntoANormalisation) {
  ir::Graph graph;
  const ir::ValueId x = graph.add(ir::Normalize(), {graph.add_input("x", {DType::f32, {2, 4}})});
  graph.outputs = {{"y", graph.call(ir::Fn::relu, {x})}};
  const GraphInfo info = inspect(cpu_engine(graph));
  ASSERT_EQ(info.nodes.size(), 1);
  EXPECT_EQ(info.nodes[0].functions, std::vector<std::string>{"relu"});
}

/// `two_inputs`, but its outputs change places unless the batch is 1.
ir::Graph branching() {
  ir::Graph graph = two_inputs();
  const ir::ValueId sum = graph.outputs[0].value, product = graph.outputs[1].value;
  const ir::Dim batch = graph.type(sum).shape[0];
  ir::If branch;
  branch.condition = {batch - 1};
  branch.results = 2;
  branch.shapes = {batch, 4, batch, 4};
  const auto results = graph.add_node(std::make_shared<ir::If>(branch), {product, sum, sum, product});
  for (const int i : {0, 1}) graph.outputs[i].value = results[i];
  return graph;
}

TEST_F(OnFakeGpu, RunWaitsForSegmentsWhenOneInputIsOnTheHost) {
  const Context branches(engine::build_graph(branching(), gpu.backend()));
  const std::vector<Tensor> x = pair_of(2), y = branches.run({x[0], branches.to_device(x[1])});
  ASSERT_TRUE(y[0].device().is_cuda());
  EXPECT_EQ(gpu.synchronized, 1);
}

TEST(Context, SegmentsRefuseOutputsThatShareMemory) {
  const Context context(cpu_engine(branching()));
  const std::vector<Tensor> x = pair_of(2), y = pair_of(2);
  context.run(x, y);
  EXPECT_LT(error_against_reference(two_inputs(), x, y[1]), 1e-6);
  EXPECT_ERROR(context.run(x, std::vector{y[0], x[0]}), "output 'product' shares memory with input 'a'");
  EXPECT_ERROR(context.run(x, std::vector{y[0], y[0]}), "output 'product' shares memory with output 'sum'");
}

TEST_F(OnFakeGpu, RefusesAnotherGpuAndUnlikeCopies) {
  const Tensor host = random_tensor({1, 4}, 0);
  const Tensor other = Tensor::view(host.data(), DType::f32, {1, 4}, Device::cuda(1));
  EXPECT_ERROR(context.run({host, other}), "input 'b' is on cuda:1, but the engine runs on cuda:0");
  EXPECT_ERROR(context.to_host(other), "is on cuda:1");
  EXPECT_ERROR(context.copy(host, context.allocate(DType::f32, {4})), "cannot copy float32 1x4 into float32 4");
  EXPECT_ERROR(context.copy(Tensor::view(host.data(), DType::f32, {2}, {}, {2}), Tensor(DType::f32, {2})),
               "contiguous");
}

TEST_F(OnFakeGpu, AKnownShapeAllocatesNothing) {
  gpu.on_run = [] {};
  for (const int64_t batch : {1, 5}) {
    const std::vector<Tensor> x = on_device(pair_of(batch)), y = context.run(x);
    const size_t before = allocations();
    context.enqueue(x, y, nullptr);
    context.run(x, y);
    EXPECT_EQ(allocations(), before) << batch;
  }
}

TEST_F(OnFakeGpu, ANewShapeIsPlannedOnceAndNotTuned) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) threads.emplace_back([&] { context.run(pair_of(3)); });
  threads.clear();
  EXPECT_EQ(gpu.tuned, 1);
  EXPECT_EQ(gpu.untuned, 1);
}

TEST_F(OnFakeGpu, PlanningDoesNotHoldUpKnownShapes) {
  context.run(pair_of(2));
  std::promise<void> planning, finished;
  gpu.on_plan = [&] {
    planning.set_value();
    EXPECT_EQ(finished.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
  };
  const std::jthread slow([&] { context.run(pair_of(3)); });
  planning.get_future().wait();
  context.run(pair_of(1));
  context.run(pair_of(2));
  finished.set_value();
}

TEST_F(OnFakeGpu, AFailedPlanCanBeTriedAgain) {
  gpu.on_plan = [] { throw Error("out of memory"); };
  EXPECT_ERROR(context.run(pair_of(3)), "out of memory");
  gpu.on_plan = {};
  EXPECT_NO_THROW(context.run(pair_of(3)));
}

TEST_F(OnFakeGpu, PlansAreBoundedInNumberAndTheBusyOneStays) {
  for (int64_t batch = 3; batch < 203; ++batch) {
    context.run(pair_of(2));
    context.run(pair_of(batch));
  }
  EXPECT_EQ(gpu.alive, 1 + engine::PlanCache::kMaxPlans);
  EXPECT_EQ(gpu.untuned, 201);
}

TEST_F(OnFakeGpu, PlansAreBoundedInMemory) {
  gpu.arena_bytes = engine::PlanCache::kMaxArenaBytes / 3;
  for (int64_t batch = 2; batch < 10; ++batch) context.run(pair_of(batch));
  EXPECT_EQ(gpu.alive, 1 + 3);
}

TEST_F(OnFakeGpu, APlanOutlivesItsEvictionWhileItRuns) {
  gpu.arena_bytes = engine::PlanCache::kMaxArenaBytes;
  gpu.on_run = [&] {
    context.output_shapes(std::vector<Sizes>{{9, 4}, {9, 4}});
    EXPECT_EQ(gpu.alive, 3);
  };
  context.run(pair_of(2));
  EXPECT_EQ(gpu.alive, 2);
}

TEST(Context, DroppingTheLastHandleFreesThePlans) {
  FakeGpu gpu;
  Context(engine::build_graph(two_inputs(), gpu.backend())).run(pair_of(2));
  EXPECT_EQ(gpu.alive, 0);
}

}  // namespace
}  // namespace burnish::testing
