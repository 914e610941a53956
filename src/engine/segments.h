// Runs a graph that has control nodes. Each segment is an engine of its own, on the one backend, so it is tuned, saved
// and planned for new shapes as any other is. Values stay on the device in between, and the host reads only sizes.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "engine/engine.h"
#include "engine/schedule.h"

namespace burnish::engine {

/// The steps that one call ran, in order. One that a loop repeats is there once, with its time and work added up.
struct Timeline {
  std::vector<Step> steps;
  std::vector<double> microseconds;
  /// By segment, position in its plan and tactic.
  std::map<std::tuple<size_t, size_t, std::string>, size_t> places;
};

class Segments {
 public:
  /// Restores the segments' plans from `program`, or tunes them and adds them to it.
  Segments(Program& program, const std::shared_ptr<plan::Backend>& backend, IfNoPlan if_no_plan,
           const ProgressCallback& progress);

  /// Of the segments that are tuned, together.
  std::vector<Step> steps() const;
  MemoryUse memory() const;
  /// If the graph is `Bounded`, the one engine that fills the buffers.
  const Engine* bounded() const { return counts_.empty() ? nullptr : engines_.data(); }

  /// Gives the outputs at their real sizes, on either device. They may have any strides, share memory with anything,
  /// and still be in the making on `stream`.
  std::vector<Tensor> run(const Engine::Impl& whole, std::span<const Tensor> inputs, Stream stream,
                          Timeline* timeline = nullptr) const;

 private:
  class Call;

  std::vector<Engine> engines_;
  /// `Bounded::counts`.
  std::vector<std::vector<std::optional<size_t>>> counts_;
  /// Otherwise these, with the constants on the device.
  Schedule schedule_;
  std::map<ir::ValueId, Tensor> constants_;
};

/// Copies a tensor of any strides into a contiguous one of its shape, and waits.
void copy_strided(plan::Backend& backend, const Tensor& from, const Tensor& to, Stream stream);

}  // namespace burnish::engine
