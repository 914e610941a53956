#include "compress/clipping.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace burnish::compress {

void Histogram::add(double low, double high, double share, double weight) {
  const int first = std::min(static_cast<int>(low / top_ * kBins), kBins - 1);
  const int end = std::clamp(static_cast<int>(std::lround(high / top_ * kBins)), first + 1, kBins);
  const double each = share / (end - first);
  shares_[first] += each;
  shares_[end] -= each;
  weights_[first] += each * weight;
  weights_[end] -= each * weight;
}

void Histogram::finish() {
  for (std::vector<double>* bins : {&shares_, &weights_}) {
    bins->pop_back();
    std::partial_sum(bins->begin(), bins->end(), bins->begin());
    // What cancelling leaves in an empty bin.
    const double noise = 1e-13 * std::ranges::max(*bins);
    std::ranges::replace_if(*bins, [&](double value) { return value < noise; }, 0);
  }
}

double Histogram::clip(CalibrationMethod method, int highest) const {
  if (method == CalibrationMethod::percentile) return percentile();
  if (method == CalibrationMethod::entropy) return least_divergence(highest);
  return method == CalibrationMethod::least_error ? least_error(highest) : top_;
}

double Histogram::error(double clip, int highest) const {
  const double rounding = std::pow(clip / highest, 2) / 12;
  double total = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double value = (bin + 0.5) * top_ / kBins, excess = std::max(value - clip, 0.0);
    total += weights_[bin] * (std::min(rounding, value * value) + excess * excess);
  }
  return total;
}

double Histogram::percentile() const {
  constexpr double kClipped = 1e-5;
  double allowed = kClipped * std::reduce(shares_.begin(), shares_.end());
  int bins = kBins;
  while (bins > 1 && (allowed -= shares_[bins - 1]) > 0) --bins;
  return top_ * bins / kBins;
}

double Histogram::least_error(int highest) const {
  const auto clip = [&](int eighths) { return top_ * std::exp2(-eighths / 8.0); };
  return clip(std::ranges::min(std::views::iota(0, 48), {}, [&](int i) { return error(clip(i), highest); }));
}

double Histogram::least_divergence(int highest) const {
  constexpr int kStride = 16;
  const auto best = std::ranges::min(std::views::iota(0, (kBins - highest) / kStride), {},
                                     [&](int i) { return divergence(kBins - i * kStride, highest); });
  return top_ * (kBins - best * kStride) / kBins;
}

/// Kullback and Leibler's, between the first `bins` with the rest heaped on the last, and those bins as codes see them.
double Histogram::divergence(int bins, int highest) const {
  const double kept = std::reduce(shares_.begin(), shares_.begin() + bins);
  const double clipped = std::reduce(shares_.begin() + bins, shares_.end()), all = kept + clipped;
  double total = 0;
  for (int code = 0; code < highest; ++code) {
    const int first = code * bins / highest, end = (code + 1) * bins / highest;
    const std::span<const double> merged(shares_.begin() + first, shares_.begin() + end);
    const auto occupied = std::ranges::count_if(merged, [](double share) { return share > 0; });
    const double coded =
        occupied > 0 ? std::reduce(merged.begin(), merged.end()) / static_cast<double>(occupied) / kept : 1e-12;
    for (int bin = first; bin < end; ++bin)
      if (const double p = (shares_[bin] + (bin + 1 == bins ? clipped : 0)) / all; p > 0)
        total += p * std::log(p / coded);
  }
  return total;
}

}  // namespace burnish::compress
