#include "import/wts/weights.h"

#include <algorithm>
#include <limits>

#include "base/lists.h"
#include "base/message.h"

namespace burnish::wts {
namespace {

std::string with_place(const Weights& weights, const std::string& name) {
  const auto line = weights.lines.find(name);
  if (weights.file.empty() || line == weights.lines.end()) return fmt::format("'{}'", name);
  return fmt::format("'{}' ({} line {})", name, subject(weights), line->second);
}

[[noreturn]] void refuse_missing(const Weights& weights, const std::string& name) {
  // Wrappers such as DataParallel put a prefix on every key.
  const auto similar =
      std::ranges::find_if(weights.tensors, [&](const auto& item) { return item.first.ends_with("." + name); });
  fail("weight '{}' is missing from {}{}", name, subject(weights),
       similar == weights.tensors.end() ? "" : fmt::format("; there is one called '{}'", similar->first));
}

}  // namespace

void require_on_host(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors)
    if (tensor.device().is_cuda()) fail("weight '{}' is on {}; copy it to the host", name, to_string(tensor.device()));
}

std::vector<std::string> names_in_order(const Weights& weights) {
  std::vector<std::string> names;
  names.reserve(weights.tensors.size());
  for (const auto& [name, tensor] : weights.tensors) names.push_back(name);
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return weights.lines.contains(name) ? weights.lines.at(name) : std::numeric_limits<int64_t>::max();
  });
  return names;
}

std::string subject(const Weights& weights) {
  return weights.file.empty() ? "the weights given" : fmt::format("'{}'", weights.file.string());
}

Tensor take(const Weights& weights, const std::string& name, DType dtype, const Sizes& shape) {
  const auto found = weights.tensors.find(name);
  if (found == weights.tensors.end()) refuse_missing(weights, name);
  const Tensor& tensor = found->second;
  if (tensor.count() != element_count(shape)) {
    fail("weight {} has {} values, but the network needs {} ({})", with_place(weights, name), tensor.count(),
         element_count(shape), shape_text(shape));
  }
  if (tensor.rank() > 1 && without_ones(tensor.shape()) != without_ones(shape)) {
    fail("weight {} is {}, but the network needs {}", with_place(weights, name), shape_text(tensor.shape()),
         shape_text(shape));
  }
  return tensor.to(dtype).reshaped(shape);
}

std::vector<std::string> left_over(const Weights& weights, const std::set<std::string>& used) {
  std::vector<std::string> names = names_in_order(weights);
  std::erase_if(names,
                [&](const std::string& name) { return used.contains(name) || name.ends_with("num_batches_tracked"); });
  return names;
}

std::string list_names(const std::vector<std::string>& names) {
  const size_t shown = std::min<size_t>(names.size(), 20);
  const std::string list =
      join(std::span(names).first(shown), ", ", [](const std::string& name) { return "'" + name + "'"; });
  return shown == names.size() ? list : fmt::format("{} and {} more", list, names.size() - shown);
}

}  // namespace burnish::wts
