#include "cuda/gpu.h"

#include <cstring>
#include <map>
#include <mutex>

#include "base/message.h"
#include "burnish/proto/cuda_plan.pb.h"
#include "cuda/backend.h"
#include "cuda/jit.h"

namespace burnish::cuda {
namespace {

constexpr int kOldestArch = 75;

GpuSpec query(CUdevice device, std::span<char> name) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "describe the GPU");
    return value;
  };
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device), "name the GPU");
  GpuSpec spec{.name = name.data()};
  spec.arch = spec.features = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  spec.sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  spec.shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  spec.shared_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  spec.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  // Two transfers a cycle. The clock is in kHz and the width in bits.
  spec.memory_rate = 2e-3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                     attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  spec.clock_rate = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1e3;
  return spec;
}

void check_allocation(CUresult result, size_t bytes) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("{}: {} MiB more were needed", kOutOfMemory, ceil_div(bytes, 1 << 20));
  check(result, "allocate memory");
}

template <class T>
std::vector<T> narrowed(const Sizes& values) {
  return {values.begin(), values.end()};
}

}  // namespace

int device_count() {
  if (!find_driver()) return 0;
  const CUresult result = driver().cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) return 0;
  check(result, "start");
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

const Gpu& Gpu::get(int index) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, const Gpu*>;  // engines may outlive static destructors
  const std::lock_guard lock(mutex);
  const Gpu*& gpu = gpus[index];
  if (!gpu) gpu = new Gpu(index);
  return *gpu;
}

Gpu::Gpu(int index) : index_(index) {
  if (!find_driver()) fail("cannot use cuda:{}: no NVIDIA driver was found", index);
  if (const int count = device_count(); index < 0 || index >= count)
    fail("cannot use cuda:{}: this machine has {} GPUs", index, count);
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "open the GPU");
  spec_ = query(device, name_);
  if (spec_.arch < kOldestArch)
    fail("cannot use cuda:{}: the {} has compute capability {}.{}, and Burnish needs 7.5 or later", index, spec_.name,
         spec_.arch / 10, spec_.arch % 10);
  check(driver().cuDriverGetVersion(&driver_version_), "give its version");
  limit_compiler_version(driver_version_ / 1000);
  check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the GPU's context");

  const Scope scope(*this);
  weights_stream_ = make_stream().release();
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  check(driver().cuMemPoolCreate(&pool_, &properties), "create a memory pool");
  cuuint64_t kept_bytes = 256 << 20;  // by default a pool gives everything back at each synchronisation
  check(driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes), "set up a memory pool");
}

Gpu::Scope::Scope(const Gpu& gpu) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  pushed_ = current != gpu.context_ && driver().cuCtxPushCurrent(gpu.context_) == CUDA_SUCCESS;
}

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

DeviceMemory Gpu::allocate(size_t bytes) const {
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  check_allocation(driver().cuMemAlloc(&address, padded_bytes(bytes)), bytes);
  return {reinterpret_cast<char*>(address), [this, address](char*) {
            const Scope scope(*this);
            const RelaxedCapture relaxed;
            driver().cuMemFree(address);
          }};
}

DeviceMemory Gpu::allocate_on(CUstream stream, size_t bytes) const {
  CUdeviceptr address = 0;
  check_allocation(driver().cuMemAllocFromPoolAsync(&address, std::max<size_t>(bytes, 1), pool_, stream), bytes);
  return {reinterpret_cast<char*>(address), [this, address, stream](char*) {
            const Scope scope(*this);
            const RelaxedCapture relaxed;
            driver().cuMemFreeAsync(address, stream);
          }};
}

std::shared_ptr<char> Gpu::allocate_pinned(size_t bytes) const {
  const RelaxedCapture relaxed;
  void* address = nullptr;
  check(driver().cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocate pinned memory");
  return {static_cast<char*>(std::memset(address, 0, bytes)), [this](char* memory) {
            const Scope scope(*this);
            const RelaxedCapture relaxed;
            driver().cuMemFreeHost(memory);
          }};
}

Function Gpu::load(const saved::Kernel& kernel) const {
  const RelaxedCapture relaxed;
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, kernel.cubin().data()), "load a kernel");
  const std::shared_ptr<CUmod_st> owner(module, [this](CUmodule loaded) {
    const Scope scope(*this);
    const RelaxedCapture relaxed;
    driver().cuModuleUnload(loaded);
  });
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, kernel.entry().c_str()), "find a kernel");
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes()),
        "give a kernel its shared memory");
  // Two kernels share a multiprocessor only if they divide its L1 and shared memory alike. That matters for short ones.
  if (spec_.has_dependent_launch() && kernel.is_small())
    check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100),
          "give a kernel its shared memory");
  return {owner, function};
}

void Gpu::encode(const TensorMap& map, void* address, char* descriptor) const {
  const auto shape = narrowed<cuuint64_t>(map.shape), strides = narrowed<cuuint64_t>(map.strides);
  const auto box = narrowed<cuuint32_t>(map.box);
  const auto steps = narrowed<cuuint32_t>(map.steps.empty() ? Sizes(shape.size(), 1) : map.steps);
  const auto type = map.rounds_to_tf32       ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                    : map.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                    : map.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                                             : CU_TENSOR_MAP_DATA_TYPE_UINT8;
  const size_t row_bytes = box[0] * map.element_bytes;
  constexpr auto kInterleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  const auto swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                         : CU_TENSOR_MAP_SWIZZLE_32B;
  constexpr auto kPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  constexpr auto kZeros = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  CUtensorMap result;
  check(map.lower.empty()
            ? driver().cuTensorMapEncodeTiled(&result, type, shape.size(), address, shape.data(), strides.data(),
                                              box.data(), steps.data(), kInterleave, swizzle, kPromotion, kZeros)
            : driver().cuTensorMapEncodeIm2col(&result, type, shape.size(), address, shape.data(), strides.data(),
                                               narrowed<int>(map.lower).data(), narrowed<int>(map.upper).data(), box[0],
                                               box[1], steps.data(), kInterleave, swizzle, kPromotion, kZeros),
        "describe a tensor to the copy engine");
  // Drivers up to 13.1 set a bit that is wrong for small tensors. CUTLASS clears it under the same conditions.
  if (driver_version_ <= 13010 && shape.back() * strides.back() < (128 << 10)) result.opaque[1] &= ~(uint64_t{1} << 21);
  std::memcpy(descriptor, &result, sizeof result);
}

}  // namespace burnish::cuda
