#include "cuda/tactics/bands.h"

#include <fmt/core.h>

#include <cstring>

#include "cuda/tactics/filters.h"

namespace burnish::cuda {

Bands::Bands(const ConvProblem& problem, int64_t tile_filters, bool whole_stages)
    : is_grouped_(problem.groups > 1),
      tile_filters_(tile_filters),
      group_filters_(problem.filters() / problem.groups),
      group_channels_(problem.main.w.shape.back()),
      piece_(problem.main.piece()),
      channels_(group_channels_) {
  if (!is_grouped_) return;
  for (int64_t first = 0; first < problem.filters(); first += tile_filters) {
    const int64_t end = ceil_div(std::min(first + tile_filters, problem.filters()), group_filters_) * group_channels_;
    channels_ = std::max(channels_, end - first_channel(first));
  }
  channels_ = round_up(channels_, piece_ * (!whole_stages ? 1 : channels_ > 8 * piece_ ? 8 : 2));
  last_start_ = std::max<int64_t>(0, round_up(problem.main.channels(), piece_) - channels_);
}

int64_t Bands::first_channel(int64_t first_filter) const {
  return std::min(first_filter / group_filters_ * group_channels_ / piece_ * piece_, last_start_);
}

std::string Bands::source() const {
  const std::string first = fmt::format("min(first_filter / {0} * {1} / {2} * {2}, {3})", group_filters_,
                                        group_channels_, piece_, last_start_);
  return fmt::format("static INLINE int first_channel(int first_filter) {{ return {}; }}", is_grouped_ ? first : "0");
}

Operand Bands::weights(const Operand& w) const {
  if (!is_grouped_) return w;
  Sizes shape = w.shape;
  shape.back() = channels_;
  const std::string packing = fmt::format("{} bands {} {} {}", w.view_name(), group_filters_, tile_filters_, channels_);
  return packed_operand(w.memory->source, packing, w.dtype, shape, [*this, w, shape] {
    const Tensor from = host_view(w).contiguous(), to(w.dtype, shape);
    const int64_t element = size_of(w.dtype), lines = w.count() / group_channels_, taps = lines / shape[0];
    std::memset(to.data(), 0, to.bytes());
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t filter = line / taps;
      const int64_t start = filter / group_filters_ * group_channels_ - first_channel(filter - filter % tile_filters_);
      std::memcpy(to.data<char>() + (line * channels_ + start) * element,
                  from.data<char>() + line * group_channels_ * element, group_channels_ * element);
    }
    return to;
  });
}

}  // namespace burnish::cuda
