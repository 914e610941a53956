#include "ir/zeros.h"

#include <algorithm>
#include <functional>

namespace burnish::ir {
namespace {

class Weights {
 public:
  explicit Weights(const Tensor& tensor)
      : filters(tensor.shape()[0]),
        channels(tensor.shape()[1]),
        cells(element_count(std::span(tensor.shape()).subspan(2))),
        bytes_(tensor.data<uint8_t>()),
        size_(size_of(tensor.dtype())),
        last_bits_(is_float(tensor.dtype()) ? 0x7f : 0xff) {}

  /// A mask leaves -0 where a weight was negative, so a float's sign is ignored.
  bool is_zero(int64_t filter, int64_t channel, int64_t cell) const {
    const uint8_t* first = bytes_ + ((filter * channels + channel) * cells + cell) * size_;
    return (first[size_ - 1] & last_bits_) == 0 && std::all_of(first, first + size_ - 1, std::logical_not());
  }

  bool is_zero(int64_t filter, int64_t channel) const {
    for (int64_t cell = 0; cell < cells; ++cell)
      if (!is_zero(filter, channel, cell)) return false;
    return true;
  }

  int64_t filters, channels, cells;

 private:
  const uint8_t* bytes_;
  size_t size_;
  uint8_t last_bits_;
};

}  // namespace

Zeros::Zeros(const Tensor& weights) : filters(weights.shape()[0], true), channels(weights.shape()[1], true) {
  const Weights w(weights);
  for (int64_t filter = 0; filter < w.filters; ++filter)
    for (int64_t channel = 0; channel < w.channels && filters[filter]; ++channel)
      filters[filter] = w.is_zero(filter, channel);
  for (int64_t channel = 0; channel < w.channels; ++channel)
    for (int64_t filter = 0; filter < w.filters && channels[channel]; ++filter)
      channels[channel] = filters[filter] || w.is_zero(filter, channel);
  if (std::ranges::count(filters, false) > 0) return;
  filters.flip();
  channels.flip();
}

bool Zeros::any() const { return std::ranges::count(filters, true) + std::ranges::count(channels, true) > 0; }

bool is_two_of_four(const Tensor& weights) {
  const Weights w(weights);
  if (w.channels % 4 != 0) return false;
  bool has_weight = false;
  for (int64_t filter = 0; filter < w.filters; ++filter) {
    for (int64_t first = 0; first < w.channels; first += 4) {
      for (int64_t cell = 0; cell < w.cells; ++cell) {
        int count = 0;
        for (int64_t channel = first; channel < first + 4; ++channel) count += !w.is_zero(filter, channel, cell);
        if (count > 2) return false;
        has_weight |= count > 0;
      }
    }
  }
  return has_weight;
}

}  // namespace burnish::ir
