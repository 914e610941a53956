// What is made ready for a range of shapes must serve every shape in it.
#include <gtest/gtest.h>

#include <random>

#include "cuda/sequence.h"
#include "cuda/shape_planner.h"
#include "cuda/workers.h"
#include "engine/engine.h"
#include "engine/range_samples.h"
#include "ir/specialize.h"
#include "passes/pipeline.h"
#include "support/described_gpus.h"
#include "support/networks.h"
#include "support/op_cases.h"
#include "support/varying.h"
#include "support/zeroed.h"

namespace burnish::testing {
namespace {

using namespace cuda;

ir::Graph lowered(ir::Graph graph) {
  passes::optimize(graph);
  passes::lower_precision(graph, DType::f16);
  return graph;
}

/// What the launches need that takes time to get: kernels, and packings of weights.
std::set<std::string> needs_of(const Schedule& schedule) {
  std::set<std::string> needs;
  for (const Launch* launch : launches_of(schedule)) {
    needs.insert(launch->digest);
    for (const Argument& argument : launch->arguments)
      if (const Memory& memory = *argument.memory; memory.kind == Memory::Kind::constant && memory.bytes > 1 << 14)
        needs.insert(std::to_string(reinterpret_cast<uintptr_t>(memory.source.data())) + memory.packing);
  }
  return needs;
}

void expect_covered(const ir::Graph& general, const std::map<std::string, Bounds>& ranges) {
  engine::Symbols symbols;
  for (const auto& [name, bounds] : ranges) symbols[name] = {bounds, bounds.min, true};
  const std::vector<ir::Bindings> samples = engine::sample_ranges(symbols);
  ShapePlanner planner({kH100});
  saved::Repertoire chosen = planner.choose_for(general, samples, std::mem_fn(&Catalogue::choose_by_estimate));
  const ShapePlanner::Needs needs = planner.needs(general, samples, chosen, false);
  std::set<std::string> ready = needs_of(planner.needs(general, samples, chosen, true).steps);
  for (const Launch* launch : launches_of(needs.steps)) {
    chosen.add_kernels()->set_digest(launch->digest);
    ready.insert(launch->digest);
  }
  planner.adopt(chosen);

  std::mt19937 random(1);
  for (int call = 0; call < 150; ++call) {
    ir::Bindings sizes;
    for (const auto& [name, bounds] : ranges)  // small sizes as often as large ones
      sizes[name] = bounds.min + static_cast<int64_t>(random() % (bounds.max - bounds.min + 1) >> random() % 4);
    const Schedule schedule = planner.schedule(ir::specialize_lightly(general, sizes), general, sizes);
    for (const std::string& need : needs_of(schedule))
      ASSERT_TRUE(ready.contains(need)) << ::testing::PrintToString(sizes) << "\n" << need;
    EXPECT_LE(Arena(launches_of(schedule), true).bytes, needs.arena_bytes * 9 / 8);
  }
}

TEST(Ranges, CoverResNetAtAnyBatchAndImageSize) {
  expect_covered(lowered(network("resnet18", {kAnyBatch, 3, kAnySize, kAnySize})),
                 {{"batch", {1, 24}}, {"size2", {32, 300}}, {"size3", {100, 300}}});
}

TEST(Ranges, CoverTheBordersOfZeroFilters) {
  expect_covered(lowered(with_zero_filters(network("resnet18", {2, 3, kAnySize, 64}), 2)), {{"size2", {32, 100}}});
}

TEST(Ranges, CoverEfficientNetAtAnyBatch) {
  expect_covered(lowered(network("efficientnet_b0", {kAnyBatch, 3, 64, 64})), {{"batch", {1, 6}}});
}

TEST(Ranges, CoverBertAtAnyBatchAndLength) {
  expect_covered(lowered(transformer("bert_base", kAnyBatch, 2, kAnySize)), {{"batch", {1, 64}}, {"tokens", {1, 512}}});
}

// Each size has its own tables of taps. For larger frames, `needs_of` would take those for weights.
TEST(Ranges, CoverFramesOfAnySize) {
  for (const char* recipe : {"yolo", "torchvision"}) {
    Network network;
    network.mark_output(network.input("x", {1, 3, 224, 224}), "y");
    expect_covered(lowered(engine::import_network(network, {.frames = Frames{ImageRecipe::parse(recipe)}}).graph),
                   {{"frame_height", {100, 1000}}, {"frame_width", {100, 1920}}});
  }
}

TEST(Ranges, NeighbouringShapesShareKernelsWithNoRangeDeclared) {
  const ir::Graph general = lowered(transformer("bert_base", kAnyBatch, 1, kAnySize));
  ShapePlanner planner({kH100});
  std::set<std::string> needs;
  for (int64_t tokens = 65; tokens <= 128; ++tokens) {
    const ir::Bindings sizes{{"batch", 5 + tokens % 4}, {"tokens", tokens}};
    needs.merge(needs_of(planner.schedule(ir::specialize_lightly(general, sizes), general, sizes)));
  }
  EXPECT_LT(needs.size(), 30);
}

TEST(Ranges, EveryKernelFamilyCompilesWithAllSizesAsArguments) {
  std::map<std::string, std::vector<std::string>> sources;
  for (const OpCase& test : op_cases()) {
    const Schedule schedule =
        plan_by_estimate(test.graph, {.gpu = kH100, .sizes_as_arguments = true}, pretend_varying(test.graph, false));
    for (const Launch* launch : launches_of(schedule)) sources[launch->entry].push_back(launch->source);
  }
  std::vector<const std::string*> sample;
  for (const auto& [name, found] : sources)
    for (size_t i = 0; i < found.size(); i += ceil_div(found.size(), 4)) sample.push_back(&found[i]);
  work_in_parallel(sample.size(), [&](size_t i) { EXPECT_TRUE(compiles(*sample[i], kH100)); });
}

}  // namespace
}  // namespace burnish::testing
