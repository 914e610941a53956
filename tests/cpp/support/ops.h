// Operators that have no constructor for their attributes.
#pragma once

#include <utility>

#include "ir/ops/movement.h"
#include "ir/ops/view.h"

namespace burnish::testing {

inline ir::Pad make_pad(ir::PadMode mode, ir::Shape before, ir::Shape after) {
  ir::Pad pad;
  pad.mode = mode;
  pad.before = std::move(before);
  pad.after = std::move(after);
  return pad;
}

inline ir::Slice make_slice(ir::Shape starts, ir::Shape sizes, Sizes steps) {
  ir::Slice slice;
  slice.starts = std::move(starts);
  slice.sizes = std::move(sizes);
  slice.steps = std::move(steps);
  return slice;
}

}  // namespace burnish::testing
