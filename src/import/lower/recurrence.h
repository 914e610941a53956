// Recurrent layers. What one step computes differs between formats, and is left to the importer.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/lower/builder.h"

namespace burnish::lower {

/// The hidden state [batch, hidden], and then LSTM's cell state.
using State = std::vector<Value>;
using Step = std::function<State(const std::vector<Value>& slices, const State& state)>;

/// A recurrent layer of a fixed length is unrolled up to this.
inline constexpr int64_t kMaxRecurrentSteps = 16384;

/// Throws if the layer's input `name` cannot have `shape`.
void require_shape(std::string_view name, Value x, const ir::Shape& shape);

/// One position of the first axis, without that axis.
Value pick(Value x, int64_t index);
/// Joins values of one shape along a new first axis.
Value stack(std::vector<Value> parts);

/// Gives the hidden states [steps, batch, hidden], and leaves the last state in `state`. Each step gets one position of
/// the first axis of each of `sequences`. A fixed number of steps is unrolled, so that they are one plan.
Value recur(const std::vector<Value>& sequences, bool reverse, const Step& advance, State& state);

}  // namespace burnish::lower
