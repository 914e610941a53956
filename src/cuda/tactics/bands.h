// Grouped convolution as a dense one: a tile of filters reads only the band of channels that its groups lie in.
#pragma once

#include <string>

#include "cuda/tactics/problems.h"

namespace burnish::cuda {

/// With one group, the band is all the channels.
class Bands {
 public:
  /// With `whole_stages`, a band fills whole multiplications of wgmma, and whole stages if it needs several.
  Bands(const ConvProblem& problem, int64_t tile_filters, bool whole_stages = false);

  static bool suit(const ConvProblem& problem) {
    return problem.groups == 1 || (problem.main.w.is_constant() && !problem.is_depthwise());
  }

  int64_t channels() const { return channels_; }
  /// The main input's `w` as [K, window..., channels()], with zeros outside each filter's group.
  Operand weights(const Operand& w) const;
  /// The device function `first_channel(first_filter)`.
  std::string source() const;

 private:
  int64_t first_channel(int64_t first_filter) const;

  bool is_grouped_;
  int64_t tile_filters_, group_filters_, group_channels_, piece_, channels_, last_start_ = INT32_MAX;
};

}  // namespace burnish::cuda
