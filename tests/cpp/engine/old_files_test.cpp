// Files that earlier releases saved must always open. Never make one of them again to get a test to pass.
#include "fixtures.h"

namespace burnish::testing {
namespace {

// The file holds convolution, product, pooling, reduction, softmax, padding, indexing and view operators. The expected
// values are ONNX Runtime's, for the model that it was built from.
TEST(OldFiles, Format1GivesKnownOutputs) {
  const Engine engine = Engine::load(BURNISH_TEST_DATA "/format-1.engine", {.device = Device::cpu()});
  EXPECT_EQ(to_string(engine.inputs().at(0)), "float32 [batch=1..4, 2, 6, 6]");

  std::vector<double> pixels(144);
  for (int i = 0; i < pixels.size(); ++i) pixels[i] = (i * 7 % 23 - 11) / 8.0;
  const NamedTensors outputs = Context(engine).run({{"image", tensor_of({2, 2, 6, 6}, pixels)}});

  const Tensor probabilities =
      tensor_of({2, 4}, {0.2229021, 0.3024977, 0.248299, 0.2263013, 0.2293495, 0.325753, 0.2666642, 0.1782333});
  EXPECT_LT(relative_error(outputs.at("probabilities"), probabilities), 1e-5);
  EXPECT_LT(relative_error(outputs.at("features"), tensor_of({2, 2}, {0.01943631, 0.2092692, 0.04134567, 0.2867838})),
            1e-5);
  EXPECT_EQ(*outputs.at("count").data<int64_t>(), 2);
}

}  // namespace
}  // namespace burnish::testing
