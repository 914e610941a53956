#include "engine/range_samples.h"

#include <algorithm>
#include <random>
#include <utility>

namespace burnish::engine {
namespace {

/// The grid over all symbols is thinned to this many points, and this many awkward ones are added.
constexpr size_t kMostGridPoints = 100, kAwkwardPoints = 12;

using Ladders = std::map<std::string, Sizes>;

/// Ascending.
Sizes ladder(const Symbol& symbol) {
  if (!symbol.has_range) return {symbol.opt.value_or(std::max<int64_t>(1, symbol.bounds.min))};
  Sizes sizes{symbol.bounds.min};
  for (int64_t size = 1; size < symbol.bounds.max && size < INT64_MAX / 2; size *= 2)
    if (size > symbol.bounds.min) sizes.push_back(size);
  sizes.push_back(symbol.bounds.max);
  return sizes;
}

/// Each symbol at the rung that `rung` gives for a ladder of that many.
template <class Rung>
ir::Bindings point(const Ladders& ladders, Rung rung) {
  ir::Bindings sizes;
  for (const auto& [name, rungs] : ladders) sizes[name] = rungs[rung(rungs.size())];
  return sizes;
}

}  // namespace

std::vector<ir::Bindings> sample_ranges(const Symbols& symbols) {
  if (std::ranges::none_of(symbols, [](const auto& symbol) { return symbol.second.has_range; })) return {};
  Ladders ladders;
  double grid_points = 1;
  size_t longest = 0;
  for (const auto& [name, symbol] : symbols) {
    const size_t rungs = (ladders[name] = ladder(symbol)).size();
    grid_points *= static_cast<double>(rungs);
    longest = std::max(longest, rungs);
  }

  std::set<ir::Bindings> samples;
  std::mt19937 random;
  // The diagonal suits a model whose symbols must be equal.
  for (size_t i = 0; i < longest; ++i)
    samples.insert(point(ladders, [&](size_t rungs) { return i * (rungs - 1) / (longest - 1); }));
  for (size_t i = 0; i < std::min<double>(grid_points, kMostGridPoints); ++i) {
    size_t rest = i;
    samples.insert(point(ladders, [&](size_t rungs) {
      return grid_points > kMostGridPoints ? random() % rungs : std::exchange(rest, rest / rungs) % rungs;
    }));
  }
  for (size_t i = 0; i < kAwkwardPoints; ++i) {
    ir::Bindings sizes;
    for (const auto& [name, rungs] : ladders) {
      const size_t below = random() % rungs.size(), above = std::min(below + 1, rungs.size() - 1);
      sizes[name] = rungs[below] + static_cast<int64_t>(random() % (rungs[above] - rungs[below] + 1));
    }
    samples.insert(sizes);
  }
  if (const auto tuned = tuned_sizes(symbols)) samples.insert(*tuned);
  return {samples.begin(), samples.end()};
}

}  // namespace burnish::engine
