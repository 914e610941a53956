// Schedules for a graph whose shapes change from call to call. Needs no GPU.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "cuda/repertoire.h"
#include "ir/graph.h"

namespace burnish::cuda {

/// Not thread-safe.
class ShapePlanner {
 public:
  explicit ShapePlanner(Target target);

  const Target& target() const { return target_; }

  /// Has `choose` pick kernels at the samples of a range. Samples at which `general` is not valid are left out.
  saved::Repertoire choose_for(const ir::Graph& general, std::span<const ir::Bindings> samples,
                               const Chooser& choose) const;

  /// What the shapes of a range may need.
  struct Needs {
    /// Steps that between them use every kernel, and every packing of the weights.
    Schedule steps;
    size_t arena_bytes = 0;
  };
  Needs needs(const ir::Graph& general, std::span<const ir::Bindings> samples, const saved::Repertoire& chosen,
              bool only_weights) const;

  /// From now on, schedules use the kernels that `chosen` holds wherever they can.
  void adopt(const saved::Repertoire& chosen) { adopted_.add(chosen); }

  /// `graph` is `general` at `sizes`. Where nothing that was adopted serves, the estimates decide, at the next powers
  /// of two, so that neighbouring shapes share kernels. The result never depends on which shapes came before.
  Schedule schedule(const ir::Graph& graph, const ir::Graph& general, const ir::Bindings& sizes);

  /// A sample of a range may be a shape that the model cannot take.
  bool allows(const ir::Graph& general, const ir::Bindings& sizes) const { return !lower_at(general, sizes).empty(); }

 private:
  /// Nothing if `general` is not valid at these sizes.
  std::vector<Stage> lower_at(const ir::Graph& general, const ir::Bindings& sizes) const;

  Target target_;
  Repertoire adopted_;
  std::map<std::pair<const ir::Graph*, ir::Bindings>, Repertoire> estimated_;
};

}  // namespace burnish::cuda
