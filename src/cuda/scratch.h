// The memory that a call works in.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cuda/gpu.h"

namespace burnish::cuda {

/// An arena, and a flag for kernels to report a fault in.
struct Scratch {
  Scratch(const Gpu& gpu, size_t bytes, bool has_flag);

  size_t bytes;
  DeviceMemory memory;
  std::shared_ptr<int> fault;
  /// Only where plans share it: held while a call is enqueued, and recorded after that call.
  std::mutex mutex;
  OwnedEvent released;
};

/// While it lives, work enqueued on `stream` has the scratch to itself, on the host and on the device.
class ScratchTurn {
 public:
  ScratchTurn(Scratch& scratch, CUstream stream);
  ~ScratchTurn();
  ScratchTurn(const ScratchTurn&) = delete;

 private:
  Scratch& scratch_;
  CUstream stream_;
};

/// Up to this many streams get an arena each and run side by side. More share them.
constexpr size_t kMostStreams = 4;

/// The scratch that an engine's plans for changing shapes share, so that a new shape allocates nothing. Safe from any
/// thread.
class SharedScratch {
 public:
  explicit SharedScratch(const Gpu& gpu) : gpu_(gpu) {}

  /// Makes the first one now, and all of them at least that large.
  void reserve(size_t bytes);
  std::shared_ptr<Scratch> for_stream(CUstream stream, size_t bytes);

 private:
  struct Slot {
    std::optional<CUstream> stream;
    std::shared_ptr<Scratch> scratch;
  };

  void grow(Slot& slot, size_t bytes) const;

  const Gpu& gpu_;
  std::mutex mutex_;
  size_t reserved_ = 0;
  /// Least recently asked for first.
  std::vector<Slot> slots_{1};
};

}  // namespace burnish::cuda
