// Video frames on a GPU that is only described.
#include "burnish/frames.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "cuda/staging.h"
#include "engine/engine.h"
#include "engine/segments.h"
#include "ir/index_ranges.h"
#include "passes/pipeline.h"
#include "support/described_gpus.h"

namespace burnish::testing {
namespace {

using namespace cuda;

/// A first layer in FP16, behind a recipe, at 1080p.
Schedule plan_stem(const Frames& frames, int64_t side) {
  const Tensor weight(DType::f32, {16, 3, 3, 3});
  std::iota(weight.data<float>(), weight.data<float>() + weight.count(), 1.0F);
  Network network(Weights{.tensors = {{"stem.weight", weight}}});
  const nn::Value x = network.input("x", {1, 3, side, side});
  network.mark_output(network.convolution(x, "stem", 16, 3, {.stride = 2, .padding = 1, .bias = false}), "y");
  ir::Graph graph = engine::import_network(network, {.frames = frames}).graph;
  passes::optimize(graph);
  passes::lower_precision(graph, DType::f16);
  return plan_by_estimate(ir::specialize(graph, {{"frame_height", 1080}, {"frame_width", 1920}}), {kH100});
}

TEST(Frames, TakeTwoKernelsAndNoCopyOfTheFrame) {
  const ImageRecipe yolo = ImageRecipe::parse("yolo"), torchvision = ImageRecipe::parse("torchvision");
  const std::pair<Frames, int64_t> cases[] = {{{yolo, ShapeRange::fixed({1080, 1920})}, 640},
                                              {{.recipe = yolo, .format = "bgr"}, 640},
                                              {{.recipe = torchvision, .format = "rgba"}, 224}};
  for (const auto& [frames, side] : cases) {
    const Schedule schedule = plan_stem(frames, side);
    const std::vector<const Launch*> launches = launches_of(schedule);
    const auto is_stem = [](const ScheduledStep& step) { return std::ranges::count(step.layers, "stem") > 0; };
    ASSERT_EQ(std::ranges::find_if(schedule, is_stem) - schedule.begin(), 2);
    EXPECT_EQ(launches[0]->entry, "resize");
    EXPECT_EQ(launches[0]->arguments[0].memory->kind, Memory::Kind::input);
    EXPECT_LE(Arena(std::span(launches).first(2)).bytes, 2 * (3 * side * side * size_of(DType::f16)));
    for (const Launch* launch : std::span(launches).first(2)) EXPECT_TRUE(compiles(launch->source, kH100));
  }
}

TEST(Frames, SuppressionIsOnePlanThatNeverWaits) {
  Network network;
  const nn::Value boxes = network.input("boxes", {1, 8400, 4}), scores = network.input("scores", {1, 8400, 80});
  network.mark_output(network.non_max_suppression(boxes, scores), "detections");
  const Engine engine = build(network, {.device = Device::cpu()});
  ASSERT_EQ(engine.buffers().size(), 2);
  EXPECT_EQ(to_string(engine.buffers()[0]), "float32 [300, 7]");
  const ir::Graph graph = ir::specialize(engine.impl().segments->bounded()->impl().program.graph, {});
  EXPECT_TRUE(ir::has_safe_indices(graph));
  const Schedule schedule = plan_by_estimate(graph, {kH100});
  for (const Launch* launch : launches_of(schedule)) EXPECT_TRUE(compiles(launch->source, kH100));
}

/// What kernels/restride.cuh makes of a tensor.
std::string restrided(const Tensor& tensor) {
  const Pieces pieces(tensor);
  std::string bytes;
  for (size_t index = 0; index < tensor.bytes() / pieces.bytes; ++index) {
    const char* from = tensor.data<char>();
    size_t rest = index;
    for (const auto& [size, stride] : pieces.axes) {
      from += static_cast<int64_t>(rest % size) * stride * pieces.bytes;
      rest /= size;
    }
    EXPECT_EQ(reinterpret_cast<uintptr_t>(from) % pieces.bytes, 0);
    bytes.append(from, pieces.bytes);
  }
  return bytes;
}

TEST(Frames, PitchedRowsAreCopiedInTheWidestPiecesThatAreAligned) {
  const Tensor memory(DType::u8, {4096});
  auto* start = memory.data<uint8_t>();
  std::iota(start, start + memory.count(), 0);
  const std::pair<Tensor, int64_t> cases[] = {
      {frame_view(start, {5, 32}, 3, 128), 8},
      {frame_view(start + 4, {5, 32}, 3, 128), 4},
      {frame_view(start, {5, 30}, 3, 128), 2},
      {frame_view(start, {5, 32}, 3, 101), 1},
      {frame_view(start + 1, {1, 1}, 1, 1), 1},
      {Tensor::view(start + 1024, DType::f16, {2, 3, 4, 8}, {}, {0, -64, 8, 1}), 8},
      {Tensor::view(start, DType::f32, {3, 4}, {}, {1, 3}), 4}};
  for (const auto& [tensor, bytes] : cases) {
    EXPECT_EQ(Pieces(tensor).bytes, bytes);
    const Tensor expected = tensor.contiguous();
    EXPECT_EQ(restrided(tensor), std::string(expected.data<char>(), expected.bytes()));
  }
  EXPECT_TRUE(Pieces(cases[0].first).is_pitched());
}

}  // namespace
}  // namespace burnish::testing
