#include "engine/refit.h"

#include "engine/blueprint.h"
#include "fixtures.h"

namespace burnish::testing {
namespace {

Weights weights_of(uint32_t seed) {
  return {{{"fc.weight", random_tensor({3, 4}, seed)}, {"fc.bias", random_tensor({3}, seed + 1)}}};
}

Engine engine_of(const Weights& weights, std::unique_ptr<plan::Backend> backend) {
  Network network(weights);
  network.mark_output(network.fully_connected(network.input("x", {2, 4}), "fc", 3), "y");
  importer::Provenance provenance;
  auto [graph, shapes, metadata] = engine::import_network(network, {}, &provenance);
  return engine::build_graph(std::move(graph), std::move(backend), {.metadata = {{"a", "1"}}}, shapes, provenance);
}

Tensor result_of(const Engine& engine) { return Context(engine).run({random_tensor({2, 4}, 9)})[0]; }

TEST(Refit, RestoresThePlanOfALoadedEngine) {
  FakeGpu gpu;
  const Engine old = load_on(gpu, engine_of(weights_of(1), gpu.backend()).serialize());
  const Engine refitted = engine::refit_on(gpu.backend(), old.impl().program, weights_of(3), {.replan = false});
  EXPECT_EQ(gpu.tuned, 1);
  EXPECT_EQ(refitted.metadata(), old.metadata());
  EXPECT_EQ(required_weights(refitted).size(), 2);
  EXPECT_TRUE(same_bits(result_of(refitted), result_of(engine_of(weights_of(3), gpu.backend()))));
  EXPECT_FALSE(same_bits(result_of(refitted), result_of(old)));
}

TEST(Refit, TunesOnlyIfAllowedTo) {
  FakeGpu gpu;
  const Engine old = engine_of(weights_of(1), gpu.backend());
  gpu.can_restore = false;
  EXPECT_ERROR(engine::refit_on(gpu.backend(), old.impl().program, weights_of(3), {.replan = false}), "turned off");
  EXPECT_EQ(gpu.tuned, 1);
  engine::refit_on(gpu.backend(), old.impl().program, weights_of(3));
  EXPECT_EQ(gpu.tuned, 2);
}

TEST(Refit, ChecksEveryUseOfAWeight) {
  engine::Blueprint blueprint;
  blueprint.recipe.add_constant(random_tensor({3}, 0), "w");
  blueprint.recipe.add_input("w", {DType::f32, {4}});
  EXPECT_ERROR(instantiate(blueprint, {{{"w", random_tensor({3}, 1)}}}), "has 3 values, but the network needs 4");
  EXPECT_ERROR(instantiate(blueprint, {}), "these are missing: 'w'");
}

TEST(Refit, ARecordWithNarrowedOrEmptyValuesIsRefused) {
  engine::Blueprint narrowed, empty;
  narrowed.recipe.values.push_back({.type = {DType::f32, {4}}, .storage = DType::f16});
  EXPECT_ERROR(narrowed.verify(), "malformed");
  empty.settings.push_back({.type = {DType::f32, {0}}, .storage = DType::f32, .constant = Tensor(DType::f32, {0})});
  EXPECT_ERROR(empty.verify(), "malformed");
}

TEST(Refit, AnEngineWithNoRecordOfItsWeightsIsRefused) {
  const Engine engine = cpu_engine(small_network());
  EXPECT_TRUE(required_weights(engine).empty());
  EXPECT_ERROR(refit(engine, weights_of(1)), "cannot be refitted");
}

}  // namespace
}  // namespace burnish::testing
