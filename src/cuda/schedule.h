// The result of a contest, and the launches that follow from it. Needs no GPU unless a library's candidate won.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "burnish/proto/cuda_plan.pb.h"
#include "cuda/tactic.h"

namespace burnish::cuda {

class Gpu;

struct ScheduledStep {
  std::vector<std::string> layers;
  /// The tactic and its candidate, for people.
  std::string tactic;
  Work work;
  std::shared_ptr<const std::vector<Launch>> launches;
};

using Schedule = std::vector<ScheduledStep>;

std::vector<const Launch*> launches_of(const Schedule& schedule);
/// The keys of all its steps.
std::string key_of(const Stage& stage);

/// Its time is the estimate.
saved::Pick pick_of(const Tactic& tactic, const Candidate& candidate);
/// The candidate that `pick` names, if it is on offer and is not a library's. This searches nothing, so it is quick.
std::optional<Candidate> revive(const Step& step, const saved::Pick& pick);
ScheduledStep scheduled(const Step& step, const saved::Pick& pick, std::shared_ptr<const std::vector<Launch>> launches);

/// Lists candidates and builds their launches, each only once. Safe from any thread.
class Catalogue {
 public:
  /// Without a `gpu`, libraries have no candidates.
  Catalogue(std::vector<Stage> stages, const Gpu* gpu) : stages_(std::move(stages)), gpu_(gpu) {}

  const std::vector<Stage>& stages() const { return stages_; }
  const Candidates& candidates(const Tactic& tactic);

  /// The step's own candidates, that is all but the libraries', by rising estimate.
  std::vector<saved::Pick> estimates(const Step& step);
  /// For each stage, the route whose steps' `best` picks take the least time. A step that has none rules its route out.
  saved::Plan choose(const std::function<std::optional<saved::Pick>(const Step&)>& best) const;
  saved::Plan choose_by_estimate();
  /// Nothing if the choices name a candidate that is not on offer.
  std::optional<ScheduledStep> schedule(const Step& step, const saved::Pick& pick);
  std::optional<Schedule> schedule(const saved::Plan& choices);

 private:
  /// Null if it is not on offer.
  std::shared_ptr<const std::vector<Launch>> library_launches(const Tactic& tactic, const std::string& name);

  std::vector<Stage> stages_;
  const Gpu* gpu_;
  std::mutex mutex_;
  std::map<const Tactic*, Candidates> candidates_;
  std::map<std::pair<const Tactic*, std::string>, std::shared_ptr<const std::vector<Launch>>> launches_;
};

}  // namespace burnish::cuda
