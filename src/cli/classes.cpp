#include "classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <sstream>

#include "burnish/files.h"
#include "messages.h"

namespace burnish::cli {
namespace {

std::string trimmed(std::string_view line) {
  constexpr std::string_view space = " \t";
  const size_t first = line.find_first_not_of(space);
  return first == line.npos ? "" : std::string(line.substr(first, line.find_last_not_of(space) + 1 - first));
}

/// The number of classes if the shape is [classes] or [batch, classes], apart from axes of size 1.
std::optional<int64_t> class_count(const Tensor& scores) {
  if (scores.rank() == 0 || scores.count() == 0) return std::nullopt;
  const auto axes = std::span(scores.shape()).subspan(scores.rank() > 1 ? 1 : 0);
  const int64_t longest = std::ranges::max(axes);
  return longest == element_count(axes) ? std::optional(longest) : std::nullopt;
}

void print_row(std::span<const double> scores, size_t top, const std::optional<std::vector<std::string>>& names) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  // NaN ranks first, so that it is seen.
  std::ranges::stable_sort(order,
                           [&](size_t a, size_t b) { return !std::isnan(scores[b]) && !(scores[a] <= scores[b]); });
  order.resize(std::min(top, order.size()));
  for (const size_t index : order) {
    fmt::print("{:>6}  {:>11.6g}{}\n", index, scores[index], names ? "  " + (*names)[index] : "");
  }
}

}  // namespace

Labels::Labels(const std::filesystem::path& path) : path_(path) {
  std::istringstream text(read_text(path));
  for (std::string line; std::getline(text, line);) lines_.push_back(trimmed(line));
  while (!lines_.empty() && lines_.back().empty()) lines_.pop_back();
}

std::optional<std::vector<std::string>> Labels::for_classes(size_t count) const {
  std::vector<std::string> names = lines_;
  if (names.size() > count) std::erase(names, "");
  if (names.size() > count) std::erase_if(names, [](const std::string& line) { return line.starts_with('#'); });
  return names.size() == count ? std::optional(std::move(names)) : std::nullopt;
}

std::string Labels::describe() const { return fmt::format("{} has {} lines", path_.string(), lines_.size()); }

void print_best_classes(const Outputs& outputs, int top, const std::optional<Labels>& labels, std::string_view prefix) {
  bool printed = false;
  for (const auto& [name, tensor] : outputs) {
    const auto classes = class_count(tensor);
    if (!classes) continue;
    const auto names = labels ? labels->for_classes(*classes) : std::nullopt;
    if (labels && !names) continue;

    const Tensor scores = tensor.to(DType::f64);
    const int64_t rows = scores.count() / *classes;
    for (int64_t row = 0; row < rows; ++row) {
      fmt::print("{}{}{}:\n", prefix, name, rows > 1 ? fmt::format("[{}]", row) : "");
      print_row(std::span(scores.data<double>() + row * *classes, *classes), top, names);
    }
    printed = true;
  }
  if (printed) return;
  const auto shapes = join(outputs, ", ", [](const auto& output) {
    return fmt::format("'{}' is [{}]", output.first, join(output.second.shape(), ", "));
  });
  if (labels) fail("{}, but no output has that many classes: {}", labels->describe(), shapes);
  fail("--top needs an output of shape [batch, classes], but {}", shapes);
}

}  // namespace burnish::cli
