#include "base/allowance.h"
#include "burnish/inspect.h"
#include "burnish/refit.h"
#include "engine/file.h"
#include "support/harness.h"

namespace burnish::fuzz {
namespace {

Weights ones_for(const Engine& engine) {
  const Allowance allowance(0);
  float one = 1;
  Weights weights;
  for (const TensorInfo& info : required_weights(engine)) {
    Sizes shape;
    for (const Axis& axis : info.shape) shape.push_back(axis.size.value_or(1));
    weights.tensors[info.name] = Tensor(DType::f32, shape);
    weights.tensors[info.name].copy_from(Tensor::view(&one, DType::f32, shape, {}, Sizes(shape.size(), 0)));
  }
  return weights;
}

}  // namespace

/// The parts are a header and weights, which are framed with checksums that match. Any other input is a whole file.
void test(std::string_view input) {
  auto parts = parts_of(input);
  const std::string file = parts.contains(1) ? engine::frame({parts[1], {parts[2]}}) : std::string(input);
  engine::deserialize_program(file);  // with no allowance, so that the reader must keep to its own limits
  const Engine engine = plan_if_small([&] { return Engine::deserialize(file, {.device = Device::cpu()}); });
  inspect(engine);
  run_if_small(engine);
  if (const Weights weights = ones_for(engine); !weights.tensors.empty())
    run_if_small(plan_if_small([&] { return refit(engine, weights); }));
}

}  // namespace burnish::fuzz
