#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/message.h"
#include "burnish/precision.h"

namespace burnish {
namespace {

std::string verdict(const Comparison& comparison) {
  const TensorError& worst = *std::ranges::max_element(comparison.outputs, {}, &TensorError::error);
  std::string text =
      fmt::format("{}: the error of output '{}' is {:.2g}, for a tolerance of {}",
                  comparison.passed() ? "Passed" : "Failed", worst.layers[0], worst.error, comparison.tolerance);
  if (!comparison.first_fault) return text;
  const TensorError& fault = comparison.layers[*comparison.first_fault];
  if (std::isinf(fault.error))
    return text + fmt::format("\nThe first layer that overflows is '{}', where the model reaches {:.3g}",
                              fault.layers[0], fault.peak);
  return text + fmt::format("\nThe first layer that drifts past it is '{}', by {:.2g}", fault.layers[0], fault.error);
}

nlohmann::ordered_json to_json(const std::vector<TensorError>& errors) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [layers, dtype, error, peak] : errors)
    list.push_back({{"layers", layers}, {"dtype", to_string(dtype)}, {"error", error}, {"peak", peak}});
  return list;
}

}  // namespace

std::string to_string(const Comparison& comparison) {
  std::string text = fmt::format("{:>8}  {:>9}  {:<13}  Layers\n", "Error", "Peak", "Type");
  for (const auto* errors : {&comparison.layers, &comparison.outputs}) {
    for (const TensorError& entry : *errors) {
      const size_t shown = std::min<size_t>(entry.layers.size(), 3);
      text += fmt::format("{:>8.1e}  {:>9.3g}  {:<13}  {}{}{}\n", entry.error, entry.peak, to_string(entry.dtype),
                          errors == &comparison.outputs ? "output " : "",
                          join(std::span(entry.layers).first(shown), ", ", std::identity()),
                          shown < entry.layers.size() ? ", ..." : "");
    }
  }
  return comparison.outputs.empty() ? text : text + verdict(comparison);
}

std::string to_json(const Comparison& comparison) {
  nlohmann::ordered_json json{{"passed", comparison.passed()},
                              {"tolerance", comparison.tolerance},
                              {"first_fault", nullptr},
                              {"outputs", to_json(comparison.outputs)},
                              {"layers", to_json(comparison.layers)}};
  if (comparison.first_fault) json["first_fault"] = *comparison.first_fault;
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace burnish
