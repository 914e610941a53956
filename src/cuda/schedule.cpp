#include "cuda/schedule.h"

#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "cuda/gpu.h"
#include "cuda/workers.h"

namespace burnish::cuda {

std::vector<const Launch*> launches_of(const Schedule& schedule) {
  std::vector<const Launch*> launches;
  for (const ScheduledStep& step : schedule)
    for (const Launch& launch : *step.launches) launches.push_back(&launch);
  return launches;
}

std::string key_of(const Stage& stage) {
  return join(stage, "|", [](const Route& route) { return join(route, ",", std::mem_fn(&Step::key)); });
}

saved::Pick pick_of(const Tactic& tactic, const Candidate& candidate) {
  saved::Pick pick;
  pick.set_tactic(tactic.name);
  pick.set_candidate(candidate.name);
  pick.set_microseconds(candidate.estimate);
  pick.set_estimate(candidate.estimate);
  pick.mutable_settings()->Add(candidate.settings.begin(), candidate.settings.end());
  return pick;
}

std::optional<Candidate> revive(const Step& step, const saved::Pick& pick) {
  const auto tactic = std::ranges::find(step.tactics, pick.tactic(), &Tactic::name);
  if (tactic == step.tactics.end() || tactic->is_library) return std::nullopt;
  // Settings are flags, tile sizes and counts, which tactics multiply without checking.
  constexpr int64_t kMostSetting = 1 << 12;
  if (std::ranges::any_of(pick.settings(), [](int64_t setting) { return setting < 0 || setting > kMostSetting; }))
    return std::nullopt;
  for (Candidate& candidate : tactic->candidates({pick.settings().begin(), pick.settings().end()}))
    if (!pick.settings().empty() || candidate.name == pick.candidate()) return std::move(candidate);
  return std::nullopt;
}

ScheduledStep scheduled(const Step& step, const saved::Pick& pick,
                        std::shared_ptr<const std::vector<Launch>> launches) {
  return {step.layers, pick.tactic() + (pick.candidate().empty() ? "" : " ") + pick.candidate(), step.work,
          std::move(launches)};
}

const Candidates& Catalogue::candidates(const Tactic& tactic) {
  check_interrupt();
  return remembered(mutex_, candidates_, &tactic, [&] {
    if (!tactic.is_library) return tactic.candidates({});
    if (!gpu_) return Candidates();
    const Gpu::Scope scope(*gpu_);
    return tactic.candidates({});
  });
}

std::shared_ptr<const std::vector<Launch>> Catalogue::library_launches(const Tactic& tactic, const std::string& name) {
  const Candidates& offered = candidates(tactic);
  const auto candidate = std::ranges::find(offered, name, &Candidate::name);
  if (candidate == offered.end()) return nullptr;
  try {
    const Gpu::Scope scope(*gpu_);
    return std::make_shared<std::vector<Launch>>(candidate->launches());
  } catch (const Error& error) {
    log_message(LogLevel::debug, "{} {} is not supported: {}", tactic.name, name, error.what());
    return nullptr;
  }
}

std::vector<saved::Pick> Catalogue::estimates(const Step& step) {
  std::vector<saved::Pick> picks;
  for (const Tactic& tactic : step.tactics) {
    if (tactic.is_library) continue;
    for (const Candidate& candidate : candidates(tactic)) {
      picks.push_back(pick_of(tactic, candidate));
    }
  }
  std::ranges::stable_sort(picks, {}, &saved::Pick::microseconds);
  return picks;
}

saved::Plan Catalogue::choose(const std::function<std::optional<saved::Pick>(const Step&)>& best) const {
  saved::Plan plan;
  for (const Stage& stage : stages_) {
    saved::Stage& chosen = *plan.add_stages();
    double least = INFINITY;
    for (size_t route = 0; route < stage.size(); ++route) {
      saved::Stage rival;
      rival.set_route(route);
      double total = 0;
      for (const Step& step : stage[route]) {
        const std::optional<saved::Pick> pick = best(step);
        total += pick ? pick->microseconds() : INFINITY;
        if (pick) *rival.add_steps() = *pick;
      }
      if (total < least) least = total, chosen = rival;
    }
    if (std::isinf(least)) fail("no GPU kernel can run '{}'", join(stage.back().back().layers, ", ", std::identity{}));
  }
  return plan;
}

saved::Plan Catalogue::choose_by_estimate() {
  std::map<std::string, std::vector<saved::Pick>> known;
  return choose([&](const Step& step) {
    const auto [picks, is_new] = known.try_emplace(step.key);
    if (is_new) picks->second = estimates(step);
    return picks->second.empty() ? std::nullopt : std::optional(picks->second.front());
  });
}

std::optional<ScheduledStep> Catalogue::schedule(const Step& step, const saved::Pick& pick) {
  const auto tactic = std::ranges::find(step.tactics, pick.tactic(), &Tactic::name);
  if (tactic == step.tactics.end()) return std::nullopt;
  const auto launches = remembered(mutex_, launches_, {&*tactic, pick.candidate()}, [&] {
    if (tactic->is_library) return library_launches(*tactic, pick.candidate());
    const std::optional<Candidate> candidate = revive(step, pick);
    return candidate ? std::make_shared<const std::vector<Launch>>(candidate->launches()) : nullptr;
  });
  return launches ? std::optional(scheduled(step, pick, launches)) : std::nullopt;
}

std::optional<Schedule> Catalogue::schedule(const saved::Plan& choices) {
  if (choices.stages_size() != stages_.size()) return std::nullopt;
  std::vector<std::pair<const Step*, const saved::Pick*>> picks;
  for (int i = 0; i < choices.stages_size(); ++i) {
    const saved::Stage& chosen = choices.stages(i);
    if (chosen.route() >= stages_[i].size() || chosen.steps_size() != stages_[i][chosen.route()].size())
      return std::nullopt;
    for (int j = 0; j < chosen.steps_size(); ++j) picks.emplace_back(&stages_[i][chosen.route()][j], &chosen.steps(j));
  }
  Schedule result(picks.size());
  work_in_parallel(picks.size(), [&](size_t i) {
    result[i] = schedule(*picks[i].first, *picks[i].second).value_or(ScheduledStep{});
  });
  if (std::ranges::any_of(result, [](const ScheduledStep& step) { return !step.launches; })) return std::nullopt;
  return result;
}

}  // namespace burnish::cuda
