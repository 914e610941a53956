// A GPU that is present, and what can be allocated on it.
#pragma once

#include <memory>
#include <string_view>

#include "cuda/driver.h"
#include "cuda/gpu_spec.h"
#include "cuda/tactic.h"

namespace burnish::cuda {

namespace saved {
class Kernel;
}

/// What cuMemAlloc gives, and what the libraries assume of each buffer.
constexpr size_t kMemoryAlignment = 256;
/// The room for that many bytes in a larger block. Even none get an address of their own.
constexpr size_t padded_bytes(size_t bytes) { return (bytes / kMemoryAlignment + 1) * kMemoryAlignment; }

using DeviceMemory = std::shared_ptr<char>;
/// It keeps its module loaded.
using Function = std::shared_ptr<CUfunc_st>;

/// One for each device, in its primary context, for the life of the process.
class Gpu {
 public:
  static const Gpu& get(int index);

  /// Makes the context current while it lives. All the methods below need one.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    ~Scope();
    Scope(const Scope&) = delete;

   private:
    bool pushed_ = false;
  };

  int index() const { return index_; }
  const GpuSpec& spec() const { return spec_; }

  /// Freeing it waits for all work on the device.
  DeviceMemory allocate(size_t bytes) const;
  /// Quick, and ordered on `stream` both now and when it is freed.
  DeviceMemory allocate_on(CUstream stream, size_t bytes) const;
  /// One that is only for copying weights, and never waits for other work.
  CUstream weights_stream() const { return weights_stream_; }
  /// Zeros that both host and device can reach.
  std::shared_ptr<char> allocate_pinned(size_t bytes) const;
  Function load(const saved::Kernel& kernel) const;
  /// Writes the 128-byte descriptor.
  void encode(const TensorMap& map, void* address, char* descriptor) const;

 private:
  explicit Gpu(int index);

  int index_, driver_version_ = 0;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  CUstream weights_stream_ = nullptr;
  std::array<char, 256> name_{};
  GpuSpec spec_;
};

}  // namespace burnish::cuda
