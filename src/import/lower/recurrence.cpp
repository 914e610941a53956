#include "import/lower/recurrence.h"

#include <algorithm>

#include "base/message.h"
#include "import/lower/control.h"
#include "import/lower/parts.h"
#include "ir/ops/movement.h"

namespace burnish::lower {

void require_shape(std::string_view name, Value x, const ir::Shape& shape) {
  if (!std::ranges::equal(x.shape(), shape, std::not_fn(ir::known_different))) {
    fail("its {} is {}, but must be {}", name, ir::shape_text(x.shape()), ir::shape_text(shape));
  }
}

Value pick(Value x, int64_t index) { return squeeze(narrow(x, 0, index, 1), {0}); }

Value stack(std::vector<Value> parts) {
  ir::Shape shape = parts.front().shape();
  shape.insert(shape.begin(), 1);
  for (Value& part : parts) part = reshape(part, shape);
  return parts.size() == 1 ? parts.front() : add_node(ir::Concat(0), parts);
}

Value recur(const Values& sequences, bool reverse, const Step& advance, State& state) {
  LoopSpec spec{.limit = sequences[0].dim(0), .state = state, .most_unrolled = kMaxRecurrentSteps};
  for (const Value& x : sequences) spec.scanned.push_back(reverse ? flip(x, 0) : x);
  spec.body = [&](const Values& old, const Values& slices) {
    const State next = advance(slices, old);
    return LoopStep{next, {next[0]}};
  };
  state = loop(sequences[0].builder(), spec);
  const Value outputs = state.back();
  state.pop_back();
  return reverse ? flip(outputs, 0) : outputs;
}

}  // namespace burnish::lower
