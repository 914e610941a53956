#include "cuda/repertoire.h"

#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "cuda/workers.h"

namespace burnish::cuda {
namespace {

/// How many picks compete for a step.
constexpr size_t kNearest = 3;
/// Estimates are trusted less by this factor for each doubling of the work between a pick's shape and a step's.
constexpr double kDoubt = 1.08;

double doublings(double amount) { return std::log2(1 + amount); }

double distance(const saved::Piece& piece, const Work& work) {
  return (std::abs(doublings(piece.operations()) - doublings(work.operations)) +
          std::abs(doublings(piece.bytes()) - doublings(work.bytes))) /
         2;
}

Work total_work(const Route& route) {
  Work total;
  for (const Step& step : route) total.operations += step.work.operations, total.bytes += step.work.bytes;
  return total;
}

}  // namespace

void Repertoire::add(const saved::Repertoire& saved) {
  for (const saved::Kernel& kernel : saved.kernels()) compiled_.insert(kernel.digest());
  for (const saved::Piece& piece : saved.pieces()) pieces_.emplace(piece.key(), piece);
}

std::vector<const saved::Piece*> Repertoire::pieces_for(const Step& step) const {
  std::vector<const saved::Piece*> pieces;
  for (auto [at, end] = pieces_.equal_range(step.key); at != end; ++at) pieces.push_back(&at->second);
  std::ranges::sort(pieces, {}, [&](const saved::Piece* piece) {
    return std::tuple(distance(*piece, step.work), piece->operations(), piece->bytes(),
                      std::string_view(piece->pick().candidate()));
  });
  return pieces;
}

bool Repertoire::find_kernels(std::vector<Launch>& launches) const {
  if (compiled_.empty()) return true;
  // Sources would be most of a plan's memory, and touching new memory is much of what a new shape costs.
  for (Launch& launch : launches) std::string().swap(launch.source);
  return std::ranges::all_of(
      launches, [&](const Launch& launch) { return launch.digest.empty() || compiled_.contains(launch.digest); });
}

std::vector<Repertoire::Option> Repertoire::options(const Step& step) const {
  check_interrupt();
  std::vector<Option> options;
  for (const saved::Piece* piece : pieces_for(step)) {
    const saved::Pick& pick = piece->pick();
    std::optional<Candidate> candidate = revive(step, pick);
    if (!candidate) continue;
    // An estimate knows how a kernel's time changes with the shape better than it knows the time.
    const double expected = pick.microseconds() * candidate->estimate / pick.estimate();
    options.push_back({piece, *std::move(candidate), expected * std::pow(kDoubt, distance(*piece, step.work))});
    if (options.size() == kNearest) break;
  }
  std::ranges::stable_sort(options, {}, &Option::microseconds);
  return options;
}

Schedule Repertoire::alternatives(const Step& step, const std::function<bool(const saved::Piece&)>& is_wanted) const {
  Schedule steps;
  for (const Option& option : options(step))
    if (is_wanted(*option.piece))
      steps.push_back(
          scheduled(step, option.piece->pick(), std::make_shared<std::vector<Launch>>(option.candidate.launches())));
  return steps;
}

std::optional<ScheduledStep> Repertoire::schedule(const Step& step, std::span<const Option> ranked) const {
  for (const Option& option : ranked) {
    const std::optional<Candidate> candidate = revive(step, option.piece->pick());
    if (!candidate) continue;
    auto launches = std::make_shared<std::vector<Launch>>(candidate->launches());
    if (find_kernels(*launches)) return scheduled(step, option.piece->pick(), std::move(launches));
  }
  return std::nullopt;
}

std::vector<std::optional<Schedule>> Repertoire::schedule(std::span<const Stage> stages) const {
  std::map<std::tuple<std::string_view, double, double>, std::vector<Option>> known;
  std::mutex mutex;
  const auto ranked = [&](const Step& step) -> const std::vector<Option>& {
    return remembered(mutex, known, {step.key, step.work.operations, step.work.bytes}, [&] { return options(step); });
  };
  const auto expected = [&](const Route* route) {
    double total = 0;
    for (const Step& step : *route) total += ranked(step).empty() ? INFINITY : ranked(step)[0].microseconds;
    return total;
  };
  const auto schedule_stage = [&](const Stage& stage) -> std::optional<Schedule> {
    std::vector<const Route*> routes;
    for (const Route& route : stage) routes.push_back(&route);
    std::ranges::stable_sort(routes, {}, expected);
    for (const Route* route : routes) {
      Schedule steps;
      for (const Step& step : *route)
        if (std::optional<ScheduledStep> next = schedule(step, ranked(step))) steps.push_back(*std::move(next));
      if (steps.size() == route->size()) return steps;
    }
    return std::nullopt;
  };
  std::vector<std::optional<Schedule>> schedules(stages.size());
  share_briefly(stages.size(), [&](size_t i) { schedules[i] = schedule_stage(stages[i]); });
  return schedules;
}

void drop_similar(std::vector<Stage>& stages) {
  std::ranges::stable_sort(stages, std::greater{}, [](const Stage& stage) { return total_work(stage[0]).bytes; });
  std::set<std::tuple<std::string, double, double>> seen;
  std::erase_if(stages, [&](const Stage& stage) {
    const Work work = total_work(stage[0]);
    // A step that only moves memory has few candidates, so bytes count more roughly.
    const double bytes = doublings(work.bytes) / 2;
    return !seen.emplace(key_of(stage), std::round(doublings(work.operations)), std::round(bytes)).second;
  });
}

saved::Repertoire make_repertoire(std::vector<Stage> stages, const Chooser& choose) {
  drop_similar(stages);
  // Each amount of work is a contest of its own.
  constexpr char kMark = '@';
  for (Stage& stage : stages)
    for (Route& route : stage)
      for (Step& step : route) step.key += fmt::format("{}{} {}", kMark, step.work.operations, step.work.bytes);
  Catalogue catalogue(std::move(stages), nullptr);
  const saved::Plan choices = choose(catalogue);

  saved::Repertoire repertoire;
  std::set<std::string_view> seen;
  for (int i = 0; i < choices.stages_size(); ++i) {
    const Route& route = catalogue.stages()[i][choices.stages(i).route()];
    for (int j = 0; j < route.size(); ++j) {
      const Step& step = route[j];
      if (!seen.insert(step.key).second) continue;
      saved::Piece& piece = *repertoire.add_pieces();
      piece.set_key(step.key.substr(0, step.key.rfind(kMark)));
      piece.set_operations(step.work.operations);
      piece.set_bytes(step.work.bytes);
      *piece.mutable_pick() = choices.stages(i).steps(j);
    }
  }
  return repertoire;
}

}  // namespace burnish::cuda
