// Kernels want the caller's tensors on the device, contiguous and aligned. This stands in for those that are not.
#pragma once

#include <vector>

#include "cuda/sequence.h"

namespace burnish::cuda {

/// The kernel that makes a contiguous copy of any device tensor. Every plan carries it.
Launch restride_launch(const Target& target);

/// A tensor's elements in order, as the fewest and widest pieces of up to 8 bytes.
struct Pieces {
  int64_t bytes = 0;
  /// The size of each axis, and its stride in pieces, innermost first.
  std::vector<std::pair<int64_t, int64_t>> axes;

  explicit Pieces(const Tensor& tensor);
  /// Whether they are long rows with gaps between, as in a video frame.
  bool is_pitched() const { return axes.size() > 1 && axes[0].second == 1 && axes[0].first * bytes >= 64; }
};

/// Memory for pitched inputs that is kept from call to call. Only the first stream to ask may use it, since nothing
/// orders another's copies after that one's kernels.
class KeptMemory {
 public:
  /// Null for any other stream.
  char* get(const Gpu& gpu, CUstream stream, size_t index, size_t bytes);

 private:
  std::optional<uint64_t> stream_id_;
  std::vector<std::pair<DeviceMemory, size_t>> blocks_;
};

/// The staged tensors of one call.
class Staging {
 public:
  Staging(const Gpu& gpu, const Loaded& restride, CUstream stream, KeptMemory* kept = nullptr)
      : gpu_(gpu), restride_(restride), stream_(stream), kept_(kept) {}

  /// Each gives the address that kernels should use.
  char* input(const Tensor& tensor) { return is_usable(tensor) ? tensor.data<char>() : stage_input(tensor); }
  char* output(const Tensor& tensor) { return is_usable(tensor) ? tensor.data<char>() : stage_output(tensor); }
  /// Enqueues the copies to staged outputs. True if the host's memory is in use until the stream is done.
  bool finish();

 private:
  static bool is_usable(const Tensor& tensor) {
    return tensor.device().is_cuda() && tensor.data() &&
           reinterpret_cast<uintptr_t>(tensor.data()) % kVectorBytes == 0 && tensor.is_contiguous();
  }
  char* allocate_for(const Tensor& tensor);
  char* stage_input(const Tensor& tensor);
  void copy_from_host(const Tensor& tensor, const Pieces& pieces, char* staged);
  void copy_on_device(const Tensor& tensor, const Pieces& pieces, char* staged);
  char* stage_output(const Tensor& tensor);

  const Gpu& gpu_;
  const Loaded& restride_;
  CUstream stream_;
  KeptMemory* kept_;
  size_t kept_count_ = 0;
  std::vector<DeviceMemory> memory_;
  std::vector<std::pair<const Tensor*, char*>> outputs_;
  bool uses_host_ = false;
};

}  // namespace burnish::cuda
