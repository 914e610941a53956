// A library of custom operators, with one: example.swiglu splits its last axis into halves a and b, and gives
// a * sigmoid(beta * a) * b.
//
//   burnish run model.onnx --operators build/lib/libswiglu.so --input x.npy
#include <burnish/operators.h>

#include <cmath>

namespace {

using burnish::Attributes;
using burnish::TensorSpec;
using Tensors = burnish::Operator::Tensors;

std::vector<TensorSpec> shapes(const std::vector<TensorSpec>& inputs, const Attributes& /*attributes*/) {
  if (inputs.size() != 1 || inputs[0].dtype != burnish::DType::f32 || inputs[0].shape.empty())
    throw burnish::Error("it takes one float32 tensor, with at least one axis");
  TensorSpec y = inputs[0];
  // A dynamic size passes for now. The rule is asked again when it is known.
  if (y.shape.back().fixed().value_or(0) % 2 != 0) throw burnish::Error("its last axis must have an even size");
  y.shape.back() = y.shape.back() / 2;
  return {y};
}

void on_cpu(Tensors inputs, Tensors outputs, const Attributes& attributes) {
  const auto beta = static_cast<float>(attributes.get<double>("beta"));
  const int64_t count = outputs[0].count(), width = outputs[0].shape().back();
  for (int64_t i = 0; i < count; ++i) {
    const float* a = inputs[0].data<float>() + i + i / width * width;
    outputs[0].data<float>()[i] = a[0] / (1 + std::exp(-beta * a[0])) * a[width];
  }
}

constexpr const char* kSource = R"(
__global__ void swiglu(const float* x, float* y, int64_t count, int64_t width, float beta) {
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float* a = x + i + i / width * width;
  y[i] = a[0] / (1 + expf(-beta * a[0])) * a[width];
})";

std::vector<burnish::CudaKernel> on_gpu(Tensors /*inputs*/, Tensors outputs, const Attributes& attributes) {
  return {{.source = kSource,
           .name = "swiglu",
           .arguments = {outputs[0].count(), outputs[0].shape().back(), attributes.get<double>("beta")}}};
}

}  // namespace

void burnish_register_operators() {
  burnish::register_operator({.name = "example.swiglu",
                              .attributes = {{"beta", 1.0}},
                              .shapes = shapes,
                              .cpu = on_cpu,
                              .cuda_kernels = on_gpu});
}
