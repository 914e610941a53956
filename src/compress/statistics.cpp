#include "compress/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/parallel.h"
#include "passes/float_range.h"

namespace burnish::compress {
namespace {

/// A magnitude's exponent and first three digits.
constexpr int kKeyShift = 20;
int key_of(float value) { return static_cast<int>((std::bit_cast<uint32_t>(value) & 0x7fffffff) >> kKeyShift); }

/// Of one sample's elements in one channel.
struct Summary {
  float sum = 0, squares = 0, lowest = 0, highest = 0;
};

void summarise(const float* values, int64_t count, Summary& summary) {
  float sum = 0, squares = 0, lowest = summary.lowest, highest = summary.highest;
#pragma omp simd reduction(+ : sum, squares) reduction(min : lowest) reduction(max : highest)
  for (int64_t i = 0; i < count; ++i) {
    sum += values[i];
    squares += values[i] * values[i];
    lowest = values[i] < lowest ? values[i] : lowest;
    highest = values[i] > highest ? values[i] : highest;
  }
  summary = {summary.sum + sum, summary.squares + squares, lowest, highest};
}

void include(float value, Summary& summary) {
  summary = {summary.sum + value, summary.squares + value * value, std::min(summary.lowest, value),
             std::max(summary.highest, value)};
}

}  // namespace

void Statistics::add(const Tensor& tensor) {
  if (tensor.count() == 0) return;
  const int64_t width = tensor.shape()[axis_], inner = element_count(std::span(tensor.shape()).subspan(axis_ + 1));
  const int64_t samples = tensor.shape()[0], rows = tensor.count() / samples / width / inner;
  if (channels_.empty()) {
    channels_.resize(width);
    histograms_.resize(with_histograms_ ? width : 0);
    // Later samples may be 256 times as large as the first.
    const double peak = passes::peak_magnitude(tensor);
    lowest_key_ = std::clamp(key_of(peak > 0 ? static_cast<float>(peak) : 1) + 64 - kBins, 0, key_of(1e38F) - kBins);
  }
  count_ += static_cast<double>(samples * rows * inner);

  std::vector<Summary> summaries(width);
  parallel_ranges(width, tensor.count() / width, [&](int64_t first, int64_t end) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      const float* values = tensor.data<float>() + sample * rows * width * inner;
      std::fill(summaries.begin() + first, summaries.begin() + end, Summary());
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t c = first; c < end; ++c) {
          const float* run = values + (row * width + c) * inner;
          inner == 1 ? include(*run, summaries[c]) : summarise(run, inner, summaries[c]);
        }
      }
      for (int64_t c = first; c < end; ++c) {
        Channel& channel = channels_[c];
        const float peak = std::max(-summaries[c].lowest, summaries[c].highest);
        channel.sum += summaries[c].sum;
        channel.squares += summaries[c].squares;
        channel.has_negatives |= summaries[c].lowest < 0;
        if (peak != channel.peak) channel.second_peak = std::max(channel.second_peak, std::min(peak, channel.peak));
        channel.peak = std::max(channel.peak, peak);
      }
      if (with_histograms_) count(values, rows, inner, first, end);
    }
  });
}

void Statistics::count(const float* values, int64_t rows, int64_t inner, int64_t first, int64_t end) {
  const int lowest = lowest_key_;
  // A few channels at a time, so that their histograms stay in the cache.
  constexpr int64_t kAtOnce = 16;
  for (int64_t start = first; start < end; start += kAtOnce) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t c = start; c < std::min(end, start + kAtOnce); ++c) {
        uint32_t* bins = histograms_[c].data();
        for (const float value : std::span(values + (row * std::ssize(channels_) + c) * inner, inner))
          ++bins[std::clamp(key_of(value) - lowest, 0, kBins - 1)];
      }
    }
  }
}

bool Statistics::is_finite() const {
  return std::ranges::all_of(channels_, [](const Channel& channel) { return std::isfinite(channel.squares); });
}

bool Statistics::has_negatives() const { return std::ranges::any_of(channels_, &Channel::has_negatives); }

float Statistics::edge(int bin) const {
  return std::bit_cast<float>(static_cast<uint32_t>(lowest_key_ + bin) << kKeyShift);
}

}  // namespace burnish::compress
