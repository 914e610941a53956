#pragma once

#include <map>
#include <mutex>

#include "ir/zeros.h"

namespace burnish::cuda {

/// Remembers which weights are 2:4 sparse, since only reading all of one shows that, and every new shape asks again.
/// Safe from any thread.
class SparseWeights {
 public:
  /// For [filters, channels, window...].
  bool has(const Tensor& weights) {
    const std::lock_guard lock(mutex_);
    const std::pair<const void*, Sizes> key{weights.data(), weights.shape()};
    return found_.contains(key) || (ir::is_two_of_four(weights) && found_.emplace(key, weights).second);
  }

 private:
  std::mutex mutex_;
  /// Each is held so that its address is not given to another tensor.
  std::map<std::pair<const void*, Sizes>, Tensor> found_;
};

}  // namespace burnish::cuda
