#include "cuda/shape_planner.h"

#include <algorithm>
#include <bit>

#include "cuda/lowering.h"
#include "cuda/sequence.h"
#include "ir/specialize.h"

namespace burnish::cuda {
namespace {

Repertoire by_estimate(std::vector<Stage> stages) {
  return Repertoire(make_repertoire(std::move(stages), std::mem_fn(&Catalogue::choose_by_estimate)));
}

Schedule joined(const std::vector<std::optional<Schedule>>& parts) {
  Schedule whole;
  for (const std::optional<Schedule>& part : parts)
    if (part) whole.insert(whole.end(), part->begin(), part->end());
  return whole;
}

}  // namespace

ShapePlanner::ShapePlanner(Target target) : target_(std::move(target)) { target_.sizes_as_arguments = true; }

std::vector<Stage> ShapePlanner::lower_at(const ir::Graph& general, const ir::Bindings& sizes) const {
  try {
    return lower(ir::specialize_lightly(general, sizes), target_, varying_axes(general));
  } catch (const Error&) {
    return {};
  }
}

saved::Repertoire ShapePlanner::choose_for(const ir::Graph& general, std::span<const ir::Bindings> samples,
                                           const Chooser& choose) const {
  std::vector<Stage> stages;
  for (const ir::Bindings& sizes : samples) {
    std::ranges::move(lower_at(general, sizes), std::back_inserter(stages));
    drop_similar(stages);
  }
  return make_repertoire(std::move(stages), choose);
}

ShapePlanner::Needs ShapePlanner::needs(const ir::Graph& general, std::span<const ir::Bindings> samples,
                                        const saved::Repertoire& chosen, bool only_weights) const {
  const Repertoire repertoire(chosen);
  Needs needs;
  std::set<std::string> kernels;
  // A pick packs a layer's weights in the same way at every shape.
  std::set<std::pair<const saved::Piece*, std::vector<std::string>>> packed;
  const auto add_alternatives = [&](const Step& step) {
    bool packs = false;
    const auto is_wanted = [&](const saved::Piece& piece) {
      const bool is_new = packed.emplace(&piece, step.layers).second;
      packs |= is_new;
      return is_new || !only_weights;
    };
    for (ScheduledStep& alternative : repertoire.alternatives(step, is_wanted)) {
      bool is_needed = packs;
      for (const Launch& launch : *alternative.launches) is_needed |= kernels.insert(launch.digest).second;
      if (is_needed) needs.steps.push_back(std::move(alternative));
    }
  };
  for (const ir::Bindings& sizes : samples) {
    const std::vector<Stage> stages = lower_at(general, sizes);
    for (const Stage& stage : stages)
      for (const Route& route : stage) std::ranges::for_each(route, add_alternatives);
    if (only_weights) continue;
    const Schedule whole = joined(repertoire.schedule(stages));
    needs.arena_bytes = std::max(needs.arena_bytes, Arena(launches_of(whole), true).bytes);
  }
  return needs;
}

Schedule ShapePlanner::schedule(const ir::Graph& graph, const ir::Graph& general, const ir::Bindings& sizes) {
  const std::vector<Stage> stages = lower(graph, target_, varying_axes(general));
  std::vector<std::optional<Schedule>> parts(stages.size());
  const auto fill_from = [&](const Repertoire& repertoire) {
    std::vector<std::optional<Schedule>> found = repertoire.schedule(stages);
    for (size_t i = 0; i < parts.size(); ++i)
      if (!parts[i]) parts[i] = std::move(found[i]);
    return std::ranges::all_of(parts, &std::optional<Schedule>::has_value);
  };
  if (fill_from(adopted_)) return joined(parts);

  std::pair<const ir::Graph*, ir::Bindings> rounded{&general, sizes};
  for (auto& [name, size] : rounded.second) size = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  if (!estimated_.contains(rounded)) estimated_.emplace(rounded, by_estimate(lower_at(general, rounded.second)));
  if (fill_from(estimated_.at(rounded))) return joined(parts);

  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i]) continue;
    Catalogue catalogue({stages[i]}, nullptr);
    parts[i] = catalogue.schedule(catalogue.choose_by_estimate()).value();
  }
  return joined(parts);
}

}  // namespace burnish::cuda
