#include "support/plan_checks.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/tensors.h"

namespace burnish::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

Tensor scattered(const Tensor& tensor) {
  Sizes strides;
  int64_t stride = 2;
  for (const int64_t size : tensor.shape()) strides.push_back(std::exchange(stride, stride * size));
  const Tensor memory(tensor.dtype(), {stride});
  Tensor copy = Tensor::view(memory.data(), tensor.dtype(), tensor.shape(), {}, strides, memory.owner());
  copy.copy_from(tensor);
  return copy;
}

std::vector<Tensor> run_plan(const plan::Plan& plan, const ir::Graph& graph, std::span<const Tensor> inputs) {
  // All ones is NaN in every float type. The guard's size leaves the outputs off the alignment of a vector.
  constexpr char kPoison = -1;
  constexpr int64_t kGuard = 264;
  std::vector<Tensor> outputs;
  for (const ir::Port& port : graph.outputs) {
    const DType dtype = graph.type(port.value).dtype;
    const Sizes shape = graph.sizes(port.value);
    const Tensor memory(DType::u8, {element_count(shape) * static_cast<int64_t>(size_of(dtype)) + 2 * kGuard});
    std::memset(memory.data(), kPoison, memory.bytes());
    outputs.push_back(Tensor::view(memory.data<char>() + kGuard, dtype, shape, {}, {}, memory.owner()));
  }
  plan.run(inputs, outputs, nullptr);
  for (const Tensor& output : outputs)
    for (const char* guard : {output.data<char>() - kGuard, output.data<char>() + output.bytes()})
      EXPECT_EQ(std::count(guard, guard + kGuard, kPoison), kGuard) << "a write went outside an output";
  return outputs;
}

AssertionResult matches(std::span<const Tensor> actual, std::span<const Tensor> expected, double inner_rounding) {
  if (actual.size() != expected.size()) return AssertionFailure() << "the numbers of outputs differ";
  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor rounded = expected[i].to(actual[i].dtype());
    if (!is_float(rounded.dtype())) {
      if (!same_bits(actual[i], rounded)) return AssertionFailure() << "output " << i << " differs";
      continue;
    }
    const double error = relative_error(actual[i], expected[i]);
    const double limit =
        (rounded.dtype() == DType::f64 ? 1e-12 : 1e-5) + relative_error(rounded, expected[i]) + inner_rounding;
    if (error > limit) return AssertionFailure() << "output " << i << " has error " << error << ", over " << limit;
  }
  return AssertionSuccess();
}

AssertionResult same_bits(std::span<const Tensor> a, std::span<const Tensor> b) {
  if (a.size() != b.size()) return AssertionFailure() << "the numbers of tensors differ";
  for (size_t i = 0; i < a.size(); ++i)
    if (!same_bits(a[i], b[i])) return AssertionFailure() << "tensor " << i << " differs";
  return AssertionSuccess();
}

}  // namespace burnish::testing
