// From a tactic's legal configurations to its candidates.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "cuda/tactics/tactics.h"

namespace burnish::cuda {

/// Estimates count a multiprocessor's cycles, and are scaled to microseconds by a typical clock.
constexpr double kCyclesPerMicrosecond = 1700;
/// What a kernel costs in a chain, however little it does.
constexpr double kLaunchMicroseconds = 1.5;

/// A kernel that overlaps its arithmetic with its memory traffic, though never perfectly.
inline double overlapped_time(const GpuSpec& gpu, double cycles, int64_t bytes) {
  const double arithmetic = cycles / kCyclesPerMicrosecond;
  const double traffic = static_cast<double>(bytes) / (0.85 * gpu.memory_rate) / (2 * bytes < gpu.l2_bytes ? 2 : 1);
  return kLaunchMicroseconds + std::max(arithmetic, traffic) + 0.2 * std::min(arithmetic, traffic);
}

/// Roughly, for each element.
inline double instruction_count(const ir::Expr& expr) {
  double count = 1;
  for (const ir::Term& term : expr.terms()) count += ir::needs_floats(term.fn) ? 8 : arity(term.fn) == 2;
  return count;
}

/// The distinct tile sizes up to `most` that cut `size` into nearly equal parts, ascending.
inline Sizes even_tiles(int64_t size, int64_t most) {
  Sizes tiles;
  for (int64_t tile = 1; tile <= std::min(size, most); ++tile)
    if (ceil_div(size, ceil_div(size, tile)) == tile) tiles.push_back(tile);
  return tiles;
}

/// A configuration has a `name()` and an `estimate`, and `launch(target, problem)` gives its launch or launches. Its
/// `settings()` refer to the members that all the others follow from.
template <class Config, class Problem>
Candidate make_candidate(const std::shared_ptr<const std::pair<Target, Problem>>& task, Config config) {
  return {config.name(), config.estimate,
          [task, config] { return std::vector<Launch>{config.launch(task->first, task->second)}; },
          std::apply([](auto... values) { return Sizes{values...}; }, config.settings())};
}

/// The `count` configurations with the least estimate. An estimate errs alike within a `family()`, so none gets more
/// than `per_family` places.
template <class Config, class Problem>
Candidates shortlist(const Target& target, const Problem& problem, std::vector<Config> configs, int count,
                     int per_family) {
  std::ranges::stable_sort(configs, {}, &Config::estimate);
  const auto task = std::make_shared<const std::pair<Target, Problem>>(target, problem);
  std::map<int, int> taken;
  Candidates candidates;
  for (const Config& config : configs) {
    if (candidates.size() == count * target.breadth) break;
    if (taken[config.family()]++ < per_family * target.breadth) candidates.push_back(make_candidate(task, config));
  }
  return candidates;
}

/// The candidate that `target.settings` ask for. `complete` fills in the rest of it, and says whether it can run.
template <class Config, class Problem, class Complete>
Candidates revived(const Target& target, const Problem& problem, const Complete& complete) {
  Config config{};
  if (target.settings.size() != std::tuple_size_v<decltype(config.settings())>) return {};
  auto next = target.settings.begin();
  std::apply([&](auto&... values) { ((values = *next++), ...); }, config.settings());
  // A damaged file could hold a zero, which only a flag may be.
  const auto is_set = [](auto value) { return std::is_same_v<decltype(value), bool> || value > 0; };
  if (!std::apply([&](auto... values) { return (is_set(values) && ...); }, config.settings()) || !complete(config))
    return {};
  return {make_candidate(std::make_shared<const std::pair<Target, Problem>>(target, problem), config)};
}

/// A candidate for a kernel that only moves memory.
inline Candidate streaming_candidate(const Target& target, std::string name, int64_t bytes,
                                     std::function<Launch()> launch) {
  return {std::move(name), overlapped_time(target.gpu, 0, bytes),
          [launch = std::move(launch)] { return std::vector{launch()}; }};
}

/// How many neighbouring columns a thread should take: a vector's worth, unless that leaves the GPU short of threads.
inline int columns_per_thread(const GpuSpec& gpu, const Operand& y) {
  int vector = kVectorBytes / std::max<int64_t>(2, size_of(y.dtype));
  const int64_t columns = y.shape.empty() ? 1 : y.varies(-1) ? vector : y.shape.back();
  const auto leaves_few = [&] { return vector > 2 && y.varying == 0 && y.count() / vector < gpu.sm_count * 64; };
  while (vector > 1 && (vector >= 2 * columns || leaves_few())) vector /= 2;
  return vector;
}

}  // namespace burnish::cuda
