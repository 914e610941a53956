#include "compress/equalize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/lists.h"
#include "burnish/interrupt.h"
#include "compress/clipping.h"

namespace burnish::compress {
namespace {

using Vector = std::vector<double>;

/// A channel's step is in proportion to range ^ `of_range` / sqrt(gain) ^ `of_gain`.
struct Balance {
  double of_range, of_gain;
};
constexpr Balance kBalances[] = {{0, 0},      {0.25, 0},  {0.5, 0},     {0.75, 0},    {1, 0},
                                 {0.25, 0.5}, {0.5, 0.5}, {0.75, 0.25}, {0.25, 0.75}, {0, 1}};

double nonzero_median(Vector values) {
  std::erase(values, 0);
  return median(std::move(values));
}

/// One product's weights, as far as the noise depends on them.
struct Reading {
  const Filters* filters;
  /// [count, channels]: the largest magnitude among the taps.
  std::vector<float> peaks;
  /// The mean square of all its results, if the channels were unrelated.
  double signal = 0;
};

class Equalizer {
 public:
  Equalizer(const Statistics& seen, const Readers& readers) : seen_(seen), gains_(seen.channels().size()) {
    for (const Filters* filters : readers.products) add_product(*filters);
    if (readers.is_residual) add_gains(Vector(gains_.size(), 1));
    find_ranges();
  }

  std::vector<Fit> fit(bool needs_one_step, std::span<const CalibrationMethod> methods) const {
    const DType dtype = seen_.has_negatives() ? DType::i8 : DType::u8;
    const auto highest = static_cast<int>(highest_code(dtype));
    std::vector<Fit> best(methods.size(), {{dtype, {1}, seen_.axis()}, std::numeric_limits<double>::infinity()});
    if (std::ranges::max(ranges_) == 0) return best;
    for (const Balance& balance : std::span(kBalances).first(needs_one_step ? 1 : std::size(kBalances))) {
      check_interrupt();
      const Vector units = units_for(balance);
      const Histogram histogram = merged(units);
      const double of_weights = weight_noise(units);
      for (size_t i = 0; i < methods.size(); ++i) {
        const double clip = histogram.clip(methods[i], highest), noise = histogram.error(clip, highest) + of_weights;
        if (!(noise < best[i].noise)) continue;
        best[i] = {{dtype, {}, seen_.axis()}, noise};
        for (const double unit : std::span(units).first(&balance == kBalances ? 1 : units.size()))
          best[i].encoding.steps.push_back(std::max(static_cast<float>(unit * clip / highest), 1e-30F));
      }
    }
    return best;
  }

 private:
  void add_product(const Filters& filters) {
    Reading reading{&filters, std::vector<float>(filters.count * filters.channels)};
    Vector energies(gains_.size());
    for (int64_t k = 0; k < filters.count; ++k) {
      check_interrupt();
      double* energy = &energies[filters.first_channel(k)];
      for (int64_t c = 0; c < filters.channels; ++c) {
        float& peak = reading.peaks[k * filters.channels + c];
        for (const float weight : std::span(filters.filter(k) + c * filters.taps, filters.taps)) {
          energy[c] += weight * weight;
          peak = std::max(peak, std::abs(weight));
        }
      }
    }
    reading.signal = add_gains(energies);
    if (reading.signal > 0) readings_.push_back(std::move(reading));
  }

  /// Gives the reader's signal, by which its gains are divided.
  double add_gains(const Vector& energies) {
    double signal = 0;
    for (size_t c = 0; c < energies.size(); ++c) signal += energies[c] * seen_.mean_square(c);
    for (size_t c = 0; signal > 0 && c < energies.size(); ++c) gains_[c] += energies[c] / signal;
    return signal;
  }

  /// What each channel may reach on other samples. One that few samples have stirred gets headroom, and one that none
  /// has gets a range at which it would matter a little.
  void find_ranges() {
    constexpr float kMostHeadroom = 4;
    const double least_gain = std::max(nonzero_median(gains_) * 1e-6, std::numeric_limits<double>::min());
    Vector effects;
    for (size_t c = 0; c < gains_.size(); ++c) {
      const Statistics::Channel& channel = seen_.channels()[c];
      gains_[c] = std::max(gains_[c], least_gain);
      headrooms_.push_back(channel.peak < kMostHeadroom * channel.second_peak ? channel.peak / channel.second_peak
                                                                              : kMostHeadroom);
      ranges_.push_back(channel.peak * headrooms_.back());
      effects.push_back(ranges_.back() * std::sqrt(gains_[c]));
    }
    const double least_effect = nonzero_median(effects) / 4, largest = std::ranges::max(ranges_);
    for (size_t c = 0; c < gains_.size(); ++c)
      ranges_[c] = std::max(ranges_[c], std::min(least_effect / std::sqrt(gains_[c]), largest));
  }

  Vector units_for(const Balance& balance) const {
    Vector units(ranges_.size());
    for (size_t c = 0; c < units.size(); ++c)
      units[c] = std::pow(ranges_[c], balance.of_range) / std::pow(gains_[c], balance.of_gain / 2);
    return units;
  }

  /// Of all the channels, each in its own unit.
  Histogram merged(const Vector& units) const {
    double top = 0;
    for (size_t c = 0; c < units.size(); ++c) top = std::max(top, ranges_[c] / units[c]);
    Histogram histogram(top);
    for (size_t c = 0; c < units.size(); ++c) {
      const double scale = headrooms_[c] / units[c], peak = seen_.channels()[c].peak;
      for (int bin = 1; bin < Statistics::kBins; ++bin) {
        const double share = seen_.share(c, bin);
        if (share == 0) continue;
        const double high = bin + 1 == Statistics::kBins ? peak : std::min<double>(seen_.edge(bin + 1), peak);
        histogram.add(seen_.edge(bin) * scale, high * scale, share, gains_[c] * units[c] * units[c]);
      }
    }
    histogram.finish();
    return histogram;
  }

  /// Bias correction cancels what the channels' means would add.
  double weight_noise(const Vector& units) const {
    const std::vector<float> factors(units.begin(), units.end());
    double total = 0;
    for (const Reading& reading : readings_) {
      const Filters* filters = reading.filters;
      Vector variances(filters->groups);
      for (size_t c = 0; c < units.size(); ++c)
        variances[c / filters->channels] += (seen_.mean_square(c) - std::pow(seen_.mean(c), 2)) / std::pow(units[c], 2);
      for (int64_t k = 0; k < filters->count; ++k) {
        const float *own = &reading.peaks[k * filters->channels], *factor = &factors[filters->first_channel(k)];
        float peak = 0;
#pragma omp simd reduction(max : peak)
        for (int64_t c = 0; c < filters->channels; ++c) peak = own[c] * factor[c] > peak ? own[c] * factor[c] : peak;
        const double rounding = std::pow(peak / highest_code(DType::i8), 2) / 12;
        total += rounding * static_cast<double>(filters->taps) *
                 variances[filters->first_channel(k) / filters->channels] / reading.signal;
      }
    }
    return total;
  }

  const Statistics& seen_;
  std::vector<Reading> readings_;
  /// By channel. A gain is how much noise the readers' results get for each unit of its own.
  Vector gains_, headrooms_, ranges_;
};

}  // namespace

std::vector<Fit> fit_integers(const Statistics& seen, const Readers& readers,
                              std::span<const CalibrationMethod> methods) {
  return Equalizer(seen, readers).fit(readers.needs_one_step, methods);
}

Fit fit_fp8(const Statistics& seen, const Readers& readers) {
  // Rounding to three digits errs by 2.7% whatever the scale, so headroom is free.
  constexpr double kNoise = 7e-4;
  constexpr float kHeadroom = 2;
  const float peak = std::ranges::max(seen.channels(), {}, &Statistics::Channel::peak).peak;
  const float step = peak > 1e-30F ? peak / highest_code(DType::f8e4m3) * kHeadroom : 1;
  return {{DType::f8e4m3, {step}, seen.axis()},
          kNoise * static_cast<double>(2 * readers.products.size() + readers.is_residual)};
}

}  // namespace burnish::compress
