// Each distinct step's candidates are timed in a chain of themselves. Compiling them is most of a build, so they go in
// two rounds: the first shows how far each tactic's estimates are off for the step, and so who else has a chance.
#include "cuda/tuner.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <thread>

#include "base/files.h"
#include "base/message.h"
#include "cuda/refiner.h"
#include "cuda/stopwatch.h"
#include "cuda/workers.h"
#include "plan/cache.h"

namespace burnish::cuda {
namespace {

/// A candidate whose estimate is this many times the best one is not timed.
constexpr double kHopeless = 2;
/// A library's kernel breaks the chain, which alone costs about this many microseconds.
constexpr double kLibraryFloor = 6;
/// What loading the libraries and making their plans may take.
constexpr double kLibrarySeconds = 5;
constexpr int kRunnersUp = 15;

/// A range of shapes holds many contests, so each has only this many entrants from one tactic.
constexpr int kRangeEntrants = 4;

/// Leaves each tactic `places(count)` of its `count` picks, and gives the others.
std::vector<saved::Pick> keep_leaders(std::vector<saved::Pick>& picks, const std::function<int64_t(int)>& places) {
  std::map<std::string, int> counts, seen;
  for (const saved::Pick& pick : picks) ++counts[pick.tactic()];
  std::vector<saved::Pick> leaders, others;
  for (const saved::Pick& pick : picks)
    (seen[pick.tactic()]++ < places(counts[pick.tactic()]) ? leaders : others).push_back(pick);
  picks = std::move(leaders);
  return others;
}

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Contest {
  const Step* step;
  /// Whether its time decides between routes, even if it has just one candidate.
  bool has_rival_route = false;
  int uses = 0;
  /// Those that wait for the second round.
  std::vector<saved::Pick> reserves;
  /// Fastest first.
  std::vector<saved::Pick> ranking;
  /// Why the last candidate that could not run failed, such as a lack of memory.
  std::string failure;
};

class Tuner {
 public:
  Tuner(const Gpu& gpu, const Target& target, Catalogue& catalogue, const std::string& context,
        std::optional<plan::Deadline> deadline, const ProgressCallback& progress)
      : gpu_(gpu),
        target_(target),
        catalogue_(catalogue),
        context_(context),
        deadline_(deadline),
        progress_(progress),
        kernels_(gpu) {
    for (const Stage& stage : catalogue.stages())
      for (const Route& route : stage)
        for (const Step& step : route) {
          Contest& contest = contests_.try_emplace(step.key, &step).first->second;
          contest.has_rival_route |= stage.size() > 1;
          ++contest.uses;
        }
  }

  saved::Plan run() {
    const std::string plan_key = context_ + "plan\n" + join(catalogue_.stages(), "\n", key_of);
    saved::Plan plan;
    if (const auto cached = cache_.get(plan_key); cached && plan.ParseFromString(*cached) && catalogue_.schedule(plan))
      return plan;
    hold_contests();
    plan = choose();
    const auto ranking = [&](const Step& step) { return std::span(contests_.at(step.key).ranking); };
    if (!target_.sizes_as_arguments)
      plan = refine({gpu_, target_, catalogue_, kernels_, ranking, [&] { return runs_out_in(0); }, progress_}, plan);
    if (!is_cut_short_) cache_.put(plan_key, plan.SerializeAsString());
    return plan;
  }

 private:
  /// A candidate to be timed.
  struct Entry {
    Contest* contest;
    saved::Pick pick;
    /// Its place among the contest's entrants, by estimate.
    size_t rank;
    std::optional<ScheduledStep> scheduled;
  };

  /// Whether that many more seconds would leave too few for packing weights and loading kernels.
  bool runs_out_in(double seconds) {
    constexpr double kFinishingSeconds = 1;
    const bool runs_out = deadline_ && Clock::now() + Seconds(seconds + kFinishingSeconds) > *deadline_;
    is_cut_short_ |= runs_out;
    return runs_out;
  }

  saved::Plan choose() const {
    return catalogue_.choose([&](const Step& step) {
      const auto& ranking = contests_.at(step.key).ranking;
      return ranking.empty() ? std::nullopt : std::optional(ranking.front());
    });
  }

  bool recall(Contest& contest) {
    saved::Ranking ranking;
    const auto cached = cache_.get(context_ + contest.step->key);
    if (!cached || !ranking.ParseFromString(*cached)) return false;
    for (const saved::Pick& pick : ranking.picks())
      if (catalogue_.schedule(*contest.step, pick)) contest.ranking.push_back(pick);
    return !contest.ranking.empty();
  }

  std::vector<saved::Pick> own_entrants(Contest& contest) {
    std::vector<saved::Pick> picks = catalogue_.estimates(*contest.step);
    if (picks.empty()) return picks;
    std::erase_if(picks, [limit = kHopeless * picks[0].microseconds()](const saved::Pick& p) {
      return p.microseconds() > limit;
    });
    if (target_.sizes_as_arguments) keep_leaders(picks, [&](int) { return kRangeEntrants * target_.breadth; });
    const bool is_long = picks[0].microseconds() > kLibraryFloor / kHopeless;
    if (picks.size() == 1 && !contest.has_rival_route &&
        !(is_long && std::ranges::any_of(contest.step->tactics, &Tactic::is_library)))
      contest.ranking.swap(picks);
    contest.reserves = keep_leaders(picks, [](int count) { return ceil_div(count, 3); });
    return picks;
  }

  /// A step that occurs often repays a wider search.
  std::vector<saved::Pick> hopeful_reserves(const Contest& contest) const {
    const double slack = 1 + 0.05 * std::min(1 + contest.uses, 8) * target_.breadth;
    std::vector<saved::Pick> picks = contest.reserves;
    std::erase_if(picks, [&](const saved::Pick& pick) {
      double least = INFINITY;
      for (const saved::Pick& timed : contest.ranking)
        if (timed.tactic() == pick.tactic())
          least = std::min(least, timed.microseconds() * pick.estimate() / timed.estimate());
      return std::isfinite(least) && least > slack * contest.ranking[0].microseconds();
    });
    return picks;
  }

  std::vector<saved::Pick> library_entrants(const Contest& contest) {
    std::vector<saved::Pick> picks;
    // A library's plan is for one shape.
    if (target_.sizes_as_arguments || contest.ranking.empty() || contest.ranking[0].microseconds() < kLibraryFloor)
      return picks;
    for (const Tactic& tactic : contest.step->tactics) {
      if (!tactic.is_library) continue;
      for (const Candidate& candidate : catalogue_.candidates(tactic)) {
        picks.emplace_back(pick_of(tactic, candidate)).set_microseconds(contest.ranking[0].microseconds());
      }
    }
    return picks;
  }

  void hold_contests() {
    std::vector<Contest*> open;
    for (auto& [key, contest] : contests_)
      if (!recall(contest)) open.push_back(&contest);
    hold_round(open, "timing kernels", [&](Contest& contest) { return own_entrants(contest); });
    if (!runs_out_in(1))
      hold_round(open, "timing more kernels", [&](Contest& contest) { return hopeful_reserves(contest); });
    if (!runs_out_in(kLibrarySeconds))
      hold_round(open, "timing NVIDIA's libraries", [&](Contest& contest) { return library_entrants(contest); });
    for (Contest* contest : open) {
      if (contest->ranking.empty() && !contest->failure.empty() &&
          (!contest->has_rival_route || contest->failure.starts_with(kOutOfMemory)))
        fail("could not tune '{}': {}", join(contest->step->layers, ", ", std::identity{}), contest->failure);
      contest->ranking.resize(std::min<size_t>(contest->ranking.size(), 1 + kRunnersUp * target_.breadth));
      saved::Ranking ranking;
      ranking.mutable_picks()->Add(contest->ranking.begin(), contest->ranking.end());
      if (!is_cut_short_) cache_.put(context_ + contest->step->key, ranking.SerializeAsString());
    }
  }

  void hold_round(const std::vector<Contest*>& open, std::string_view stage,
                  const std::function<std::vector<saved::Pick>(Contest&)>& entrants) {
    std::vector<std::vector<saved::Pick>> picks(open.size());
    work_in_parallel(open.size(), [&](size_t i) { picks[i] = entrants(*open[i]); });
    std::vector<Entry> entries;
    for (size_t i = 0; i < open.size(); ++i)
      for (size_t rank = 0; rank < picks[i].size(); ++rank) entries.push_back({open[i], picks[i][rank], rank});
    work_in_parallel(entries.size(), [&](size_t i) {
      entries[i].scheduled = catalogue_.schedule(*entries[i].contest->step, entries[i].pick);
    });
    std::erase_if(entries, [](const Entry& entry) { return !entry.scheduled; });
    if (deadline_) std::ranges::stable_sort(entries, {}, &Entry::rank);
    // With a deadline they go in batches, of which the first has each contest's favourite.
    const size_t favourites = std::ranges::count(entries, 0, &Entry::rank);
    const size_t batch = deadline_ ? 2 * std::thread::hardware_concurrency() + 1 : entries.size();
    for (std::span<Entry> rest = entries; !rest.empty();) {
      const auto start = Clock::now();
      const size_t count = std::min(rest.size(), std::max(batch, rest.size() == entries.size() ? favourites : 0));
      hold_batch(rest.first(count), stage, entries.size() - rest.size(), entries.size());
      rest = rest.subspan(count);
      if (!rest.empty() && runs_out_in(1.5 * Seconds(Clock::now() - start).count() * batch / count)) break;
    }
    for (Contest* contest : open) std::ranges::stable_sort(contest->ranking, {}, &saved::Pick::microseconds);
  }

  void hold_batch(std::span<Entry> entries, std::string_view stage, size_t done, size_t total) {
    Schedule all;
    for (const Entry& entry : entries) all.push_back(*entry.scheduled);
    kernels_.compile(launches_of(all), deadline_ ? nullptr : progress_);
    Stopwatch stopwatch(gpu_, kernels_, target_.gpu.has_dependent_launch());
    for (Entry& entry : entries) {
      time(stopwatch, entry);
      if (progress_) progress_(stage, ++done, total);
    }
  }

  void time(Stopwatch& stopwatch, Entry& entry) {
    // Rivals get the same number of passes, so that the graph's own cost weighs alike on each.
    const int passes =
        passes_.try_emplace(entry.contest, std::clamp<int>(400 / entry.pick.microseconds(), 2, 24)).first->second;
    try {
      const double measured = stopwatch.time(launches_of({*entry.scheduled}), passes, 3);
      log_message(LogLevel::debug, "timed '{}' {}: {:.2f} us, estimated {:.2f}",
                  join(entry.contest->step->layers, ",", std::identity{}).substr(0, 60), entry.scheduled->tactic,
                  measured, entry.pick.microseconds());
      entry.pick.set_microseconds(measured);
      entry.contest->ranking.push_back(entry.pick);
    } catch (const Error& error) {
      // A refused launch only rules the candidate out, but a fault on the device ends the context.
      std::string name = fmt::format("{} for {}", entry.scheduled->tactic, entry.contest->step->key);
      naming_errors([&] { return name; }, [] { check(driver().cuCtxSynchronize(), "time a kernel"); });
      log_message(LogLevel::debug, "{} did not run: {}", name, error.what());
      entry.contest->failure = error.what();
      // Others may be using the memory only for now, so what is chosen without this candidate must not be kept.
      is_cut_short_ |= entry.contest->failure.starts_with(kOutOfMemory);
    }
  }

  const Gpu& gpu_;
  const Target& target_;
  Catalogue& catalogue_;
  const std::string& context_;
  std::optional<plan::Deadline> deadline_;
  bool is_cut_short_ = false;
  const ProgressCallback& progress_;
  KernelSet kernels_;
  const plan::DiskCache cache_{"timings"};
  std::map<std::string, Contest> contests_;
  std::map<const Contest*, int> passes_;
};

}  // namespace

saved::Plan tune(const Gpu& gpu, const Target& target, Catalogue& catalogue, const std::string& context,
                 std::optional<plan::Deadline> deadline, const ProgressCallback& progress) {
  return Tuner(gpu, target, catalogue, context, deadline, progress).run();
}

}  // namespace burnish::cuda
