#include "cuda/refiner.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/message.h"
#include "cuda/stopwatch.h"

namespace burnish::cuda {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// In microseconds. A plan of more than the first runs at the clock that its power allows, which takes a while to
/// settle and then wanders. One of more than the second is not refined.
constexpr double kLong = 1000, kLongest = 30000;
/// What all the trials of a plan may take together.
constexpr Seconds kPatience(3.5);
/// A change alters what suits its neighbours, so each contest is visited up to this often.
constexpr int kPasses = 3;
/// How many of a family's rivals get a second chance, with the other families chosen to suit them.
constexpr size_t kEscapes = 3;

/// The stages that are alike, and so change together.
struct Family {
  const Stage* stage;
  std::vector<int> members;
  /// The microseconds that they account for.
  double share = 0;

  bool repeats() const { return members.size() > 1; }
};

class Refiner {
 public:
  Refiner(const Refining& refining, saved::Plan plan) : with_(refining), plan_(std::move(plan)) {
    std::map<std::string, size_t> places;
    for (int i = 0; const Stage& stage : with_.catalogue.stages()) {
      const auto [place, is_new] = places.try_emplace(key_of(stage), families_.size());
      Family& family = is_new ? families_.emplace_back(&stage) : families_[place->second];
      family.share += microseconds(plan_.stages(i));
      total_ += microseconds(plan_.stages(i));
      family.members.push_back(i++);
    }
    std::ranges::stable_sort(families_, std::greater{}, &Family::share);
    if (total_ > kLong) std::erase_if(families_, [&](const Family& family) { return family.share < total_ / 50; });
    std::erase_if(families_, [&](const Family& family) { return rivals(family).empty(); });
  }

  saved::Plan run() {
    if (total_ > kLongest || families_.empty() || plan_.stages_size() < 2 || with_.must_stop()) return plan_;
    Schedule all = schedule(plan_);
    for (const Family& family : families_)
      for (const saved::Stage& rival : rivals(family)) add_steps(*family.stage, rival, all);
    with_.kernels.compile(launches_of(all), with_.progress);

    stopwatch_.emplace(with_.gpu, with_.kernels, with_.target.gpu.has_dependent_launch());
    start_ = Clock::now();
    while (total_ > kLong && Clock::now() - start_ < Seconds(0.2)) time(plan_);
    const size_t visits = kPasses * families_.size();
    for (size_t visit = 0, unchanged = 0; visit < visits && unchanged < families_.size() && !is_late(); ++visit) {
      if (with_.progress) with_.progress("refining the plan", visit, visits);
      unchanged = improve(families_[visit % families_.size()]) ? 0 : unchanged + 1;
    }
    for (size_t place = 0; place < kEscapes && total_ <= kLong; ++place)
      for (const Family& family : families_)
        if (family.repeats() && !is_late()) escape(family, place);
    if (with_.progress) with_.progress("refining the plan", visits, visits);
    return plan_;
  }

 private:
  static double microseconds(const saved::Stage& stage) {
    double total = 0;
    for (const saved::Pick& pick : stage.steps()) total += pick.microseconds();
    return total;
  }

  bool is_late() const { return with_.must_stop() || Clock::now() - start_ > kPatience; }

  /// The family's choice with one pick changed, or on another route, where that is near enough to win in place.
  std::vector<saved::Stage> rivals(const Family& family) const {
    const auto is_near = [&](double rival, double best) { return rival < (total_ > kLong ? 1.1 : 1.2) * best + 0.7; };
    const saved::Stage& chosen = plan_.stages(family.members[0]);
    std::vector<saved::Stage> result;
    for (size_t index = 0; index < family.stage->size(); ++index) {
      const Route& route = (*family.stage)[index];
      if (index == chosen.route()) {
        for (int i = 0; i < route.size(); ++i) {
          const std::span<const saved::Pick> ranking = with_.ranking(route[i]);
          for (const saved::Pick& pick : ranking)
            if (is_near(pick.microseconds(), ranking[0].microseconds()) &&
                (pick.tactic() != chosen.steps(i).tactic() || pick.candidate() != chosen.steps(i).candidate()))
              *result.emplace_back(chosen).mutable_steps(i) = pick;
        }
      } else if (std::ranges::none_of(route, [&](const Step& step) { return with_.ranking(step).empty(); })) {
        saved::Stage rival;
        rival.set_route(index);
        for (const Step& step : route) *rival.add_steps() = with_.ranking(step)[0];
        // A fused step is often too large to overlap a copy of itself, so its own contest says less.
        for (const saved::Pick& pick :
             with_.ranking(route[0]).first(route.size() == 1 ? with_.ranking(route[0]).size() : 1)) {
          *rival.mutable_steps(0) = pick;
          if (is_near(microseconds(rival), microseconds(chosen))) result.push_back(rival);
        }
      }
    }
    return result;
  }

  /// The plan with each of the family's rivals that there is time for, and their times, fastest first.
  std::multimap<double, saved::Plan> try_rivals(const Family& family) {
    std::multimap<double, saved::Plan> trials;
    for (const saved::Stage& rival : rivals(family)) {
      if (is_late()) break;
      saved::Plan trial = plan_;
      for (const int member : family.members) *trial.mutable_stages(member) = rival;
      const double measured = time(trial);
      trials.emplace(measured, std::move(trial));
    }
    return trials;
  }

  /// The least of many times is partly luck, so a leader has to win again.
  bool beats(const saved::Plan& leader, const saved::Plan& holder) {
    const double leading = time(leader), holding = time(holder);
    log_message(LogLevel::debug, "the whole plan takes {:.2f} us, against {:.2f}; its first steps alone took {:.2f}",
                leading, holding, total_);
    return leading < 0.9995 * holding;
  }

  /// Takes the family's fastest rival, if that beats its choice.
  bool improve(const Family& family) {
    const double before = time(plan_);
    auto trials = try_rivals(family);
    const bool wins = !trials.empty() && trials.begin()->first < before && beats(trials.begin()->second, plan_);
    if (wins) plan_ = std::move(trials.begin()->second);
    return wins;
  }

  /// Two neighbours may each suit only the other, and then no single change finds the better pair. So this takes a
  /// rival that loses, lets the other families follow it, and keeps the result if that is faster.
  void escape(const Family& family, size_t place) {
    auto trials = try_rivals(family);
    if (place >= trials.size()) return;
    saved::Plan settled = std::exchange(plan_, std::move(std::next(trials.begin(), place)->second));
    for (const Family& other : families_)
      if (other.repeats() && &other != &family && !is_late()) improve(other);
    if (!beats(plan_, settled)) plan_ = std::move(settled);
  }

  void add_steps(const Stage& stage, const saved::Stage& chosen, Schedule& steps) const {
    for (int i = 0; i < chosen.steps_size(); ++i)
      steps.push_back(with_.catalogue.schedule(stage[chosen.route()][i], chosen.steps(i)).value());
  }

  Schedule schedule(const saved::Plan& plan) const {
    Schedule steps;
    for (int i = 0; i < plan.stages_size(); ++i) add_steps(with_.catalogue.stages()[i], plan.stages(i), steps);
    return steps;
  }

  double time(const saved::Plan& plan) {
    const Schedule steps = schedule(plan);
    with_.kernels.compile(launches_of(steps));
    return stopwatch_->time(launches_of(steps), 1, std::clamp<int>(2500 / total_, 5, 11));
  }

  const Refining& with_;
  saved::Plan plan_;
  std::vector<Family> families_;
  double total_ = 0;
  std::optional<Stopwatch> stopwatch_;
  Clock::time_point start_;
};

}  // namespace

saved::Plan refine(const Refining& refining, saved::Plan plan) { return Refiner(refining, std::move(plan)).run(); }

}  // namespace burnish::cuda
