// Views cost nothing; concatenating and padding are strided copies.
#include <algorithm>

#include "cpu/ops/lower.h"

namespace burnish::cpu {
namespace {

/// Fills `count` elements along `axis` beside the `size` that start at `start`, going in `direction`, 1 or -1.
/// Reflections and wraps longer than the data go in pieces, each read from what is filled by then.
void pad_side(Planner& planner, ir::PadMode mode, const Place& output, int axis, int64_t start, int64_t size,
              int64_t count, int direction) {
  const bool repeats_edge = mode == ir::PadMode::edge || (mode != ir::PadMode::constant && size == 1);
  const int64_t longest = mode == ir::PadMode::constant || repeats_edge ? count
                          : mode == ir::PadMode::reflect                ? size - 1
                                                                        : size;
  int64_t edge = direction > 0 ? start + size - 1 : start;
  while (count > 0) {
    const int64_t length = std::min(count, longest);
    const auto piece = [&](int64_t first, int64_t step) {
      return output.with(slice(output.at, axis, first, length, step));
    };
    const Place to = piece(edge + direction, direction);
    const Place from = mode == ir::PadMode::constant ? planner.input(1).with(broadcast(planner.input(1).at, to.shape()))
                       : repeats_edge                ? piece(edge, 0)
                       : mode == ir::PadMode::reflect ? piece(edge - direction, -direction)
                                                      : piece(edge - direction * (size - 1), direction);
    planner.emit_copy("pad", from, to);
    edge += direction * length;
    count -= length;
  }
}

}  // namespace

void lower(Planner& planner, const ir::ViewOp& op) {
  Place input = planner.input(0);
  if (!op.view(input.at)) {
    const bool stays_narrow = input.dtype == DType::bf16 && planner.output_storage() == DType::bf16;
    input = planner.arrange(input, row_major(input.rank()), stays_narrow ? input.dtype : working_type(input.dtype));
  }
  planner.set_output(input.with(*op.view(input.at)));
}

void lower(Planner& planner, const ir::Concat& op) {
  const int count = static_cast<int>(planner.node().inputs.size());
  int largest = 0;
  for (int i = 1; i < count; ++i)
    if (planner.input(i).count() > planner.input(largest).count()) largest = i;
  const Place output = planner.new_stored_output(order_of(planner.input(largest).at));
  int64_t start = 0;
  for (int i = 0; i < count; ++i) {
    const int64_t size = planner.input(i).shape()[op.axis];
    planner.emit_copy("concat", planner.input(i), output.with(slice(output.at, op.axis, start, size)));
    start += size;
  }
}

void lower(Planner& planner, const ir::Pad& op) {
  const Place input = planner.input(0);
  const Place output = planner.new_output(order_of(input.at));
  const Sizes before = ir::to_sizes(op.before), after = ir::to_sizes(op.after);
  // The part of the output that is written so far, which grows by one axis at a time.
  Place filled = output;
  for (int axis = 0; axis < input.rank(); ++axis) filled.at = slice(filled.at, axis, before[axis], input.shape()[axis]);
  planner.emit_copy("pad", input, filled);
  for (int axis = 0; axis < input.rank(); ++axis) {
    filled.at = slice(filled.at, axis, -before[axis], output.shape()[axis]);
    pad_side(planner, op.mode, filled, axis, before[axis], input.shape()[axis], before[axis], -1);
    pad_side(planner, op.mode, filled, axis, before[axis], input.shape()[axis], after[axis], 1);
  }
}

}  // namespace burnish::cpu
