// Planning and compiling for GPUs that are only described, so these run anywhere.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "cuda/sequence.h"
#include "cuda/staging.h"
#include "cuda/workers.h"
#include "ir/ops/reduce.h"
#include "passes/pipeline.h"
#include "support/described_gpus.h"
#include "support/networks.h"
#include "support/random_graphs.h"
#include "support/tactic_cases.h"
#include "support/zeroed.h"

namespace burnish::testing {
namespace {

using namespace cuda;

ir::Graph resnet50(int64_t batch, bool half) {
  ir::Graph graph = network("resnet50", {batch, 3, 224, 224});
  passes::optimize(graph);
  if (half) passes::lower_precision(graph, DType::f16);
  return graph;
}

void expect_within_limits(const Launch& launch, const GpuSpec& gpu) {
  EXPECT_LE(launch.shared_bytes, gpu.shared_per_block) << launch.source;
  EXPECT_LE(launch.threads, 1024);
  EXPECT_GT(launch.grid[0], 0);
  EXPECT_LT(std::max(launch.grid[1], launch.grid[2]), 65536);
  EXPECT_LE(launch.parameters.size(), 4096);
  EXPECT_LE(launch.cluster, gpu.has_dependent_launch() ? 8 : 1);
}

class DescribedGpu : public ::testing::TestWithParam<GpuSpec> {};

TEST_P(DescribedGpu, PlansResNet50WithinItsLimits) {
  for (const int64_t batch : {1, 128})
    for (const bool half : {true, false}) {
      const Schedule schedule = plan_by_estimate(resnet50(batch, half), {GetParam()});
      EXPECT_LE(schedule.size(), 57);
      for (const Launch* launch : launches_of(schedule)) expect_within_limits(*launch, GetParam());
      const Arena arena(launches_of(schedule));
      EXPECT_LE(arena.bytes, 1.3 * arena.live_bytes);
    }
}

TEST_P(DescribedGpu, CompilesEveryKernelFamily) {
  const Target target{GetParam()};
  std::map<std::string, std::vector<std::string>> sources{{"restride", {restride_launch(target).source}}};
  std::vector<OpCase> cases = tactic_cases();
  for (auto more : {op_cases(), tactic_cases(DType::bf16), tactic_cases(DType::i8), tactic_cases(DType::f8e4m3)})
    std::ranges::move(more, std::back_inserter(cases));
  for (const OpCase& test : cases) {
    Catalogue catalogue(lower(test.graph, target), nullptr);
    for (const Stage& stage : catalogue.stages())
      for (const Route& route : stage)
        for (const Step& step : route)
          for (const saved::Pick& pick : catalogue.estimates(step))
            for (const Launch& launch : *catalogue.schedule(step, pick)->launches) {
              expect_within_limits(launch, target.gpu);
              sources[launch.entry].push_back(launch.source);
            }
  }
  // Each header that is a kernel defines a function of its own name.
  std::vector<const std::string*> sample;
  for (const EmbeddedHeader& header : embedded_headers()) {
    const std::string name = std::string(header.name).substr(0, std::string_view(header.name).find('.'));
    if (std::string_view(header.text).find("void " + name + "(const P& p)") == std::string::npos) continue;
    const std::vector<std::string>& found = sources[name];
    EXPECT_EQ(found.empty(), (name.starts_with("conv_wgmma") || name == "product_attention") && !target.gpu.has_wgmma())
        << name;
    for (size_t i = 0; i < found.size(); i += ceil_div(found.size(), 6)) sample.push_back(&found[i]);
  }
  EXPECT_GT(sample.size(), 50);
  work_in_parallel(sample.size(), [&](size_t i) { EXPECT_TRUE(compiles(*sample[i], target.gpu)); });
}

INSTANTIATE_TEST_SUITE_P(, DescribedGpu, ::testing::Values(kT4, kA10, kH100, kRtx5090),
                         [](const auto& info) { return std::string(info.param.name); });

TEST(SavedPlans, ThatDoNotFitTheGraphAreNotRevived) {
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {DType::f32, {4, 100}});
  graph.outputs = {{"y", graph.add(ir::Softmax(1), {x})}};
  const auto revives = [&](const std::function<void(saved::Plan&, saved::Pick&)>& edit) {
    Catalogue catalogue(lower(graph, {kH100}), nullptr);
    saved::Plan plan = catalogue.choose_by_estimate();
    edit(plan, *plan.mutable_stages(0)->mutable_steps(0));
    return catalogue.schedule(plan).has_value();
  };
  EXPECT_TRUE(revives([](auto&, auto&) {}));
  EXPECT_FALSE(revives([](auto& plan, auto&) { plan.add_stages(); }));
  EXPECT_FALSE(revives([](auto& plan, auto&) { plan.mutable_stages(0)->set_route(99); }));
  EXPECT_FALSE(revives([](auto& plan, auto&) { plan.mutable_stages(0)->add_steps(); }));
  EXPECT_FALSE(revives([](auto&, auto& pick) { pick.set_tactic("unheard"); }));
  EXPECT_FALSE(revives([](auto&, auto& pick) { pick.add_settings(1); }));
  for (const int64_t setting : {int64_t{-1}, int64_t{1} << 32})
    EXPECT_FALSE(revives([&](auto&, auto& pick) { pick.set_settings(0, setting); }));
}

TEST(Lowering, PlansTheRandomGraphsAndCompilesASample) {
  std::vector<std::string> sample;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    for (const DType precision : {DType::f32, DType::f16}) {
      const ir::Graph graph = optimized_random_graph(seed, precision);
      SCOPED_TRACE(graph.text());
      const Schedule schedule = plan_by_estimate(graph, {kH100});
      for (const Launch* launch : launches_of(schedule)) {
        expect_within_limits(*launch, kH100);
        if (seed % 100 == 0) sample.push_back(launch->source);
      }
    }
  }
  work_in_parallel(sample.size(), [&](size_t i) { EXPECT_TRUE(compiles(sample[i], kH100)); });
}

ir::Graph tactic_graph(std::string_view name) {
  static const std::vector<OpCase> cases = tactic_cases();
  return std::ranges::find(cases, name, &OpCase::name)->graph;
}

/// How many of the graph's stages have a candidate of that tactic.
int64_t offers(const ir::Graph& graph, const GpuSpec& gpu, std::string_view tactic) {
  Catalogue catalogue(lower(graph, {gpu}), nullptr);
  const auto has_it = [&](const Step& step) {
    return std::ranges::count(catalogue.estimates(step), tactic, &saved::Pick::tactic) > 0;
  };
  return std::ranges::count_if(catalogue.stages(), [&](const Stage& stage) {
    return std::ranges::any_of(stage, [&](const Route& route) { return std::ranges::any_of(route, has_it); });
  });
}

TEST(Lowering, OffersSparseTensorCoresOnlyForSparseWeightsOnHopper) {
  EXPECT_EQ(offers(tactic_graph("flattened_linear_sparse"), kH100, "sparse"), 1);
  EXPECT_EQ(offers(tactic_graph("flattened_linear_sparse"), kA10, "sparse"), 0);
  EXPECT_EQ(offers(tactic_graph("flattened_linear"), kH100, "sparse"), 0);
}

TEST(Lowering, OffersAttentionInsideItsProductUnlessThatHasAnotherReader) {
  ir::Graph graph = tactic_graph("linear_attention_128");
  EXPECT_EQ(offers(graph, kH100, "attending"), 1);
  const auto attention = std::ranges::find_if(graph.nodes, [](const ir::Node& n) { return n.op->as<ir::Attention>(); });
  graph.outputs.push_back({"keys", attention->inputs[1]});
  EXPECT_EQ(offers(graph, kH100, "attending"), 0);
}

TEST(Lowering, OffersSmallBottlenecksAsPairs) { EXPECT_GE(offers(resnet50(1, true), kH100, "pair"), 10); }

TEST(Lowering, OffersShortcutsAndTheStemsPoolFused) {
  const std::vector<Stage> stages = lower(resnet50(1, true), {kH100});
  const auto is_fused = [](const Stage& stage) {
    return stage.size() > 1 && stage[0].size() == 1 &&
           (stage[0][0].layers[0] == "conv1" || stage[0][0].layers[0].ends_with("downsample.0"));
  };
  EXPECT_EQ(std::ranges::count_if(stages, is_fused), 5);
}

TEST(Lowering, BordersOfZeroFiltersAddNoStepAndKeepTensorCores) {
  ir::Graph graph = with_zero_filters(network("resnet50", {128, 3, 224, 224}), 2);
  passes::optimize(graph);
  passes::lower_precision(graph, DType::f16);
  const Schedule schedule = plan_by_estimate(graph, {kH100});
  EXPECT_LE(schedule.size(), 57);
  std::map<std::string, std::string> samples;
  for (const Launch* launch : launches_of(schedule)) {
    EXPECT_NE(launch->entry, "product_simt");
    if (launch->source.find("e1.load") != std::string::npos) samples.try_emplace(launch->entry, launch->source);
  }
  ASSERT_TRUE(samples.contains("conv_wgmma"));
  for (const auto& [entry, source] : samples) EXPECT_TRUE(compiles(source, kH100));
}

TEST(Lowering, ConcatenatesWithoutCopying) {
  for (const char* name :
       {"concatenated_residual", "siblings_0", "siblings_1", "siblings_2", "unaligned_parts", "heads_in_the_output"})
    for (const ScheduledStep& step : plan_by_estimate(tactic_graph(name), {kH100}))
      EXPECT_TRUE(step.tactic != "copy" || step.layers.empty()) << name << ": " << step.layers[0];
}

TEST(Lowering, JoinsSiblingsUnlessTheyLieInsideAConcatenation) {
  const auto most_joined = [](const char* name) {
    size_t most = 0;
    for (const Stage& stage : lower(tactic_graph(name), {kH100})) most = std::max(most, stage[0].back().layers.size());
    return most;
  };
  EXPECT_EQ(most_joined("siblings_0"), 3);
  EXPECT_EQ(most_joined("siblings_1"), 2);
  EXPECT_EQ(most_joined("siblings_2"), 3);
}

TEST(Lowering, OffersAPrologueUnlessAnEarlierStepReadsItsResult) {
  const auto takes_two_layers = [](const ir::Graph& graph) {
    return std::ranges::any_of(lower(graph, {kH100}), [](const Stage& stage) {
      return stage[0][0].tactics[0].name == "prologue" && stage[0][0].layers.size() == 2;
    });
  };
  for (const char* name : {"preactivated_3x3", "preactivated_deep", "preactivated_and_kept"})
    EXPECT_TRUE(takes_two_layers(tactic_graph(name))) << name;

  ir::Graph graph = tactic_graph("preactivated_and_kept");
  const ir::ValueId x = graph.nodes[1].outputs[0];
  graph.outputs.push_back({"negated", graph.call(ir::Fn::neg, {x})});
  EXPECT_TRUE(takes_two_layers(graph));
  std::rotate(graph.nodes.begin() + 2, graph.nodes.end() - 1, graph.nodes.end());
  EXPECT_FALSE(takes_two_layers(graph));
}

}  // namespace
}  // namespace burnish::testing
