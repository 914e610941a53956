// Where to clip a distribution of magnitudes that is to be rounded to whole codes.
#pragma once

#include <vector>

#include "burnish/engine.h"

namespace burnish::compress {

/// Of magnitudes from 0 to `top`, in even bins.
class Histogram {
 public:
  explicit Histogram(double top) : top_(top) {}

  /// Spreads `share` evenly from `low` to `high`. An error there counts `weight` times.
  void add(double low, double high, double share, double weight);
  /// To be called after the last `add`.
  void finish();

  /// The magnitude that should become the code `highest`. `method` is not `automatic`.
  double clip(CalibrationMethod method, int highest) const;
  /// The weighted mean square of the errors that rounding and clipping then make.
  double error(double clip, int highest) const;

 private:
  static constexpr int kBins = 2048;

  double percentile() const;
  double least_divergence(int highest) const;
  double divergence(int bins, int highest) const;
  double least_error(int highest) const;

  double top_;
  /// Until `finish`, these hold the change from the bin before.
  std::vector<double> shares_ = std::vector<double>(kBins + 1), weights_ = shares_;
};

}  // namespace burnish::compress
