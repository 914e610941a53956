// Branches and loops. What their bodies compute is left to the importer.
#pragma once

#include <functional>
#include <vector>

#include "import/lower/builder.h"

namespace burnish::lower {

using Values = std::vector<Value>;

/// One boolean, as a size that is 0 or 1.
ir::Dim truth(Value condition);

/// The results of `first` unless `condition` is 0, and otherwise those of `second`. Each adds its own nodes.
Values branch(Builder& builder, const ir::Dim& condition, const std::function<Values()>& first,
              const std::function<Values()>& second);

struct LoopStep {
  /// The next state, and what this step adds to each stack.
  Values state, parts;
  ir::Dim goes_on = 1;
};

struct LoopSpec {
  /// The most steps, and whether to take any.
  ir::Dim limit, starts = 1;
  /// The first state, and tensors of which each step sees one position along the first axis.
  Values state, scanned;
  /// Adds the nodes of one step. It may be called any number of times.
  std::function<LoopStep(const Values& state, const Values& slices)> body;
  /// A known number of steps up to this is unrolled, unless the body is large.
  int64_t most_unrolled = 64;
};

/// Gives the last state, and then the stacks.
Values loop(Builder& builder, const LoopSpec& spec);

}  // namespace burnish::lower
