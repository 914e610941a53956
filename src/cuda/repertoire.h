// Picks that were made at some shapes, and the fixed rule that applies them to others. Needs no GPU.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_map>

#include "cuda/schedule.h"

namespace burnish::cuda {

class Repertoire {
 public:
  explicit Repertoire(const saved::Repertoire& saved = {}) { add(saved); }

  /// Once any that it was given holds kernels, it schedules no others.
  void add(const saved::Repertoire& saved);

  /// For each stage, of the picks for the nearest amounts of work, those expected to be fastest here; or nothing, where
  /// there are none.
  std::vector<std::optional<Schedule>> schedule(std::span<const Stage> stages) const;
  /// The same picks for one step, fastest or not: all that `schedule` may give it at shapes near this one.
  Schedule alternatives(const Step& step, const std::function<bool(const saved::Piece&)>& is_wanted) const;

 private:
  struct Option {
    const saved::Piece* piece;
    Candidate candidate;
    /// What it is expected to take here.
    double microseconds;
  };

  /// Nearest first.
  std::vector<const saved::Piece*> pieces_for(const Step& step) const;
  /// The nearest few that can run, fastest first.
  std::vector<Option> options(const Step& step) const;
  std::optional<ScheduledStep> schedule(const Step& step, std::span<const Option> ranked) const;
  /// False if one of their kernels is missing from those that it holds. Otherwise they no longer need their sources.
  bool find_kernels(std::vector<Launch>& launches) const;

  std::unordered_multimap<std::string, saved::Piece> pieces_;
  std::set<std::string> compiled_;
};

/// Decides the contests of some stages.
using Chooser = std::function<saved::Plan(Catalogue&)>;

/// What `choose` picks for these stages. Of those that differ only a little in their amount of work, just the largest
/// is put to it.
saved::Repertoire make_repertoire(std::vector<Stage> stages, const Chooser& choose);

/// Keeps only the stages that `make_repertoire` would use.
void drop_similar(std::vector<Stage>& stages);

}  // namespace burnish::cuda
