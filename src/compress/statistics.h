#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "burnish/tensor.h"

namespace burnish::compress {

/// What has been seen of one activation, channel by channel, in memory that does not grow.
class Statistics {
 public:
  /// Eight to each power of two.
  static constexpr int kBins = 256;

  struct Channel {
    double sum = 0, squares = 0;
    /// The largest magnitude, and the largest in any other sample.
    float peak = 0, second_peak = 0;
    bool has_negatives = false;
  };

  Statistics(int axis, bool with_histograms) : axis_(axis), with_histograms_(with_histograms) {}

  /// A contiguous f32 tensor.
  void add(const Tensor& tensor);

  int axis() const { return axis_; }
  const std::vector<Channel>& channels() const { return channels_; }
  bool is_finite() const;
  bool has_negatives() const;
  double mean(int64_t channel) const { return channels_[channel].sum / count_; }
  double mean_square(int64_t channel) const { return channels_[channel].squares / count_; }

  /// The part of a channel's elements whose magnitudes lie from `edge(bin)` to `edge(bin + 1)`. Bin 0 is for those that
  /// are all but zero, and the last has no upper end.
  double share(int64_t channel, int bin) const { return histograms_[channel][bin] / count_; }
  float edge(int bin) const;

 private:
  void count(const float* values, int64_t rows, int64_t inner, int64_t first, int64_t end);

  int axis_;
  bool with_histograms_;
  /// Elements in each channel.
  double count_ = 0;
  /// The leading bits of the magnitudes in bin 0.
  int lowest_key_ = 0;
  std::vector<Channel> channels_;
  std::vector<std::array<uint32_t, kBins>> histograms_;
};

}  // namespace burnish::compress
