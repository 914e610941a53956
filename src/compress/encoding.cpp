#include "compress/encoding.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/parallel.h"
#include "ir/expr_loops.h"
#include "ir/ops/product.h"

namespace burnish::compress {

float highest_code(DType dtype) { return dtype == DType::i8 ? 127 : dtype == DType::u8 ? 255 : 448; }

std::optional<Filters> Filters::of(const ir::Graph& graph, const ir::Node& node) {
  if (!node.op->as<ir::Product>()) return {};
  const ir::Value &x = graph.values[node.inputs[0]], &w = graph.values[node.inputs[1]];
  if (x.constant || !w.constant || w.type.dtype != DType::f32 || w.constant->count() == 0) return {};
  const Sizes& shape = w.constant->shape();
  const auto* conv = node.op->as<ir::Conv>();
  if (!conv && shape.size() != 2) return {};
  return Filters{w.constant->to(DType::f32),
                 shape[0],
                 shape[1],
                 w.constant->count() / shape[0] / shape[1],
                 conv ? conv->groups : 1,
                 conv ? 1 : x.type.rank() - 1};
}

QuantizedWeights quantize_weights(const Filters& filters, const Encoding& input, std::span<const double> means) {
  const DType dtype = is_float(input.dtype) ? input.dtype : DType::i8;
  const int64_t depth = filters.channels * filters.taps;
  QuantizedWeights result{Tensor(dtype, filters.weights.shape()), std::vector<float>(filters.count),
                          std::vector<float>(means.empty() ? 0 : filters.count)};
  parallel_ranges(filters.count, 8 * depth, [&](int64_t begin, int64_t end) {
    std::vector<float> wanted(depth), rounded(depth);
    for (int64_t k = begin; k < end; ++k) {
      const int64_t first = filters.first_channel(k);
      float peak = 0;
      for (int64_t c = 0, i = 0; c < filters.channels; ++c)
        for (int64_t tap = 0; tap < filters.taps; ++tap, ++i)
          peak = std::max(peak, std::abs(wanted[i] = filters.filter(k)[i] * input.step(first + c)));
      const float scale = result.scales[k] = std::isnormal(peak / highest_code(dtype)) ? peak / highest_code(dtype) : 1;
      for (float& weight : wanted) weight /= scale;

      const Row codes = Row{result.codes.data(), dtype}.from(k * depth);
      if (is_float(dtype))
        convert({wanted.data(), DType::f32}, codes, depth);
      else
        ir::quantize_integers(DType::f32, wanted.data(), dtype, codes.data, depth);
      if (means.empty()) continue;
      convert(codes, {rounded.data(), DType::f32}, depth);
      double lost = 0;
      for (int64_t c = 0, i = 0; c < filters.channels; ++c) {
        const double mean_code = means[first + c] / input.step(first + c);
        for (int64_t tap = 0; tap < filters.taps; ++tap, ++i) lost += (wanted[i] - rounded[i]) * mean_code;
      }
      result.corrections[k] = static_cast<float>(lost * scale);
    }
  });
  return result;
}

}  // namespace burnish::compress
