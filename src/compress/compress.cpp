#include "compress/compress.h"

#include <algorithm>
#include <array>

#include "base/message.h"
#include "burnish/precision.h"
#include "compress/cache.h"
#include "compress/search.h"
#include "ir/ops/product.h"

namespace burnish {
namespace {

constexpr std::array<std::string_view, 5> kMethodNames = {"auto", "minmax", "percentile", "entropy", "mse"};

}  // namespace

std::string_view to_string(CalibrationMethod method) { return kMethodNames.at(static_cast<size_t>(method)); }

CalibrationMethod parse_calibration_method(std::string_view text) {
  const auto* found = std::ranges::find(kMethodNames, text);
  if (found == kMethodNames.end())
    fail("unknown calibration method '{}'; expected {}", text, join(kMethodNames, ", ", std::identity()));
  return static_cast<CalibrationMethod>(found - kMethodNames.begin());
}

namespace compress {
namespace {

Calibration as_quantized_in_the_model(const Job& job, std::span<const Layer> layers) {
  const bool is_quantized = std::ranges::any_of(job.graph.nodes, [&](const ir::Node& node) {
    return node.op->as<ir::Product>() && ir::is_8bit(job.graph.type(node.inputs[1]).dtype);
  });
  if (!is_quantized || job.precision() == Precision::automatic || job.options.tolerance) {
    fail("precision '{}' needs samples to {} on: {}", to_string(job.precision()),
         is_quantized ? "measure its error" : "calibrate", kWhatToSupply);
  }
  Calibration calibration;
  for (const Layer& layer : layers) calibration.wider[layer.result()] = "the model does not quantise it";
  return calibration;
}

}  // namespace

void check_options(const BuildOptions& options) {
  const bool is_8bit = options.precision && allows_8bit(*options.precision);
  if (options.tolerance && !(*options.tolerance >= 0))
    fail("the tolerance is {}, but must be 0 or more", *options.tolerance);
  if (!is_8bit && (options.tolerance || options.calibration_method != CalibrationMethod::automatic))
    fail("a {} is for the precisions int8, fp8 and auto; choose one of those",
         options.tolerance ? "tolerance" : "calibration method");
  if (!is_8bit && options.precision != Precision::fp16 && (options.calibration || !options.calibration_cache.empty()))
    fail("calibration is for the precisions int8, fp8, auto and fp16; choose one of those");
}

Calibration calibrate(const Job& job) {
  const std::vector<Layer> layers = find_layers(job.graph);
  const bool has_cache = !job.options.calibration_cache.empty();
  if (!job.options.calibration)
    return has_cache ? *read_cache(job, layers, nullptr) : as_quantized_in_the_model(job, layers);

  const SampleSet samples(job.options.calibration, job.graph, job.inputs);
  if (samples.is_constant())
    fail("the samples are constant, as a placeholder of ones is, and say nothing of the model's ranges: {}",
         kWhatToSupply);
  if (std::optional<Calibration> cached = has_cache ? read_cache(job, layers, &samples) : std::nullopt) return *cached;
  Calibration calibration = search(job, layers, samples);
  calibration.tolerance = job.tolerance();
  if (has_cache) write_cache(job, layers, samples, calibration);
  return calibration;
}

}  // namespace compress
}  // namespace burnish
