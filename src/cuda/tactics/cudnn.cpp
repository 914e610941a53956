// cuDNN's convolutions as candidates.
#include "cuda/tactics/tactics.h"

#ifdef BURNISH_HAS_CUDNN

#include <cudnn_graph.h>
#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/message.h"
#include "cuda/libraries.h"
#include "cuda/tactics/filters.h"
#include "cuda/tactics/library_call.h"
#include "cuda/tactics/library_cudnn.h"

namespace burnish::cuda {
namespace {

struct Cudnn {
  void* library;
  BURNISH_IMPORT(cudnnCreate);
  BURNISH_IMPORT(cudnnGetCudartVersion);
  BURNISH_IMPORT(cudnnGetErrorString);
};

Cudnn load_cudnn() {
  void* library = open_library({"libcudnn.so.9"});
  if (!library) fail("libcudnn.so.9 was not found");
  const Cudnn api{library};
  // cuDNN opens its parts by name, so it can mix two installations, and it aborts the process if one is missing.
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(api.cudnnCreate), &info);
  const std::filesystem::path folder = std::filesystem::path(info.dli_fname).parent_path();
  for (const char* part : {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"})
    if (const std::string path = folder / fmt::format("libcudnn_{}.so.9", part); !open_library({path}))
      fail("{} cannot be loaded", path);
  // Some engines open these by name too, and so only find them in our folders if they are loaded already.
  const size_t major = api.cudnnGetCudartVersion() / 1000;
  for (const char* name : {"cublasLt", "nvrtc"}) open_library({fmt::format("lib{}.so.{}", name, major)});
  set_cudnn_library(library);
  return api;
}

void* create_handle() {
  static const Cudnn api = load_cudnn();
  cudnnHandle_t handle = nullptr;
  if (const cudnnStatus_t status = api.cudnnCreate(&handle); status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN cannot start: {}", api.cudnnGetErrorString(status));
  return handle;
}

/// `operand` is [N, spatial..., C].
CudnnTensor cudnn_tensor(const Operand& operand) {
  CudnnTensor tensor{operand.shape, operand.strides, std::min(alignment_of(operand), kVectorBytes)};
  auto& [shape, strides, alignment] = tensor;
  if (shape.size() == 3) {
    shape.insert(shape.begin() + 1, 1);
    strides.insert(strides.begin() + 1, 0);
  }
  // cuDNN tells layouts apart by their strides, even those of axes of one element.
  int64_t span = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) strides[axis] = span;
    if (strides[axis] <= 0) fail("cuDNN cannot read a broadcast or reversed axis");
    span = std::max(span, shape[axis] * strides[axis]);
  }
  for (Sizes* axes : {&shape, &strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  return tensor;
}

CudnnConv cudnn_conv(const Target& target, const LibraryCall& call, const Window& window) {
  const auto& [y, bias, residual, relu] = call.output;
  CudnnConv conv{.dtype = call.x.dtype,
                 .x = cudnn_tensor(call.x),
                 .w = cudnn_tensor(call.w),
                 .y = cudnn_tensor(y),
                 .relu = relu,
                 .arch = target.gpu.arch,
                 .workspace = call.workspace};
  if (y.dtype != conv.dtype) fail("cuDNN's fused engines write the type that they read");
  if (bias) {
    Sizes shape(y.rank(), 1);
    shape.back() = y.shape.back();
    conv.bias = cudnn_tensor(bias->broadcast_to(shape, 0));
  }
  if (residual) {
    // Without a bias, an engine of cuDNN 9 accepts the graph, and then its results depend on what the output held.
    if (!bias) fail("cuDNN needs a bias beside a residual");
    conv.residual = cudnn_tensor(*residual);
    if (conv.residual->strides != conv.y.strides) fail("cuDNN needs a residual laid out as the output is");
  }
  const std::array axes{window.d, window.h, window.w};
  for (const WindowAxis& axis : std::span(axes).last(conv.x.shape.size() - 2)) {
    conv.before.push_back(axis.before);
    conv.after.push_back(axis.after);
    conv.strides.push_back(axis.stride);
    conv.dilations.push_back(axis.dilation);
  }
  return conv;
}

Candidates offer(const Target& target, const ConvProblem& problem, const LibraryCall& call, int count) {
  Candidates candidates;
  try {
    const CudnnConv conv = cudnn_conv(target, call, problem.main.window);
    HandlePool& handles = HandlePool::current(create_handle);
    for (const CudnnEngine& engine : cudnn_engines(handles.borrow().get(), conv, count)) {
      const auto launches = [target, call, conv, engine, &handles] {
        return call.launches(target, handles, cudnn_plan(handles.borrow().get(), conv, engine));
      };
      candidates.push_back({.name = call.name(engine.name), .launches = launches});
    }
  } catch (const Error& error) {
    log_message(LogLevel::debug, "no {} candidates for {}: {}", call.name("cuDNN"), problem.text(), error.what());
  }
  return candidates;
}

}  // namespace

Candidates conv_cudnn(const Target& target, const ConvProblem& problem) {
  const ConvInput& input = problem.main;
  // Plain matrix products are left to cuBLASLt.
  if (!suits_libraries(problem) || input.w.rank() == 2) return {};
  const Operand w = filter_matrix(input.w).viewed({input.w.shape, contiguous_strides(input.w.shape)});

  Candidates candidates;
  const auto fused = LibraryCall::fused(target, input.x, w, problem.epilogue);
  if (fused) candidates = offer(target, problem, *fused, 4 * target.breadth);
  if (!candidates.empty() && fused->output.is_plain()) return candidates;
  // Many of cuDNN's best kernels fuse nothing, so a few of those always compete.
  if (const auto staged = LibraryCall::staged(target, input.x, w, problem.epilogue, input.x.dtype)) {
    const Candidates more = offer(target, problem, *staged, (candidates.empty() ? 4 : 2) * target.breadth);
    candidates.insert(candidates.end(), more.begin(), more.end());
  }
  return candidates;
}

}  // namespace burnish::cuda

#else

burnish::cuda::Candidates burnish::cuda::conv_cudnn(const Target&, const ConvProblem&) { return {}; }

#endif
