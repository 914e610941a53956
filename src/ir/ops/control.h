// Operators that no backend sees. The engine carries them out itself, between the plans that run the other nodes.
//
// There are no subgraphs. A branch or a loop's body is the nodes that only some inputs of an If or a Loop need, so
// every pass treats them as it does any others.
#pragma once

#include "ir/op.h"

namespace burnish::ir {

struct ControlOp : Op {
  /// The symbols that get their sizes when this node runs. Whatever mentions one comes later in the graph. Except in
  /// ReadSize, each is an axis of an output.
  Shape defines;

  bool can_evaluate() const final { return false; }
  void evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const final;
};

#define BURNISH_CONTROL_OP(Type)                                                       \
  std::string_view name() const override { return #Type; }                             \
  std::unique_ptr<Op> clone() const override { return std::make_unique<Type>(*this); } \
  std::vector<Attribute> attributes() override;                                        \
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override

/// Makes its input, an i64 scalar, the size of the one symbol that it defines. Nothing reads its output.
struct ReadSize final : ControlOp {
  /// One size that the input never exceeds, or none.
  Shape bound;

  BURNISH_CONTROL_OP(ReadSize);
};

/// The first `sizes` positions of each axis. Unlike a Slice, no pass moves it towards the inputs.
struct Trim final : ControlOp {
  Shape sizes;

  explicit Trim(Shape sizes = {}) : sizes(std::move(sizes)) {}
  BURNISH_CONTROL_OP(Trim);
};

/// Gives its first `results` inputs unless `condition` is 0, and otherwise the next `results`. Only those are computed.
/// Any further inputs are what the branches read from outside, and are computed in either case.
struct If final : ControlOp {
  /// One size.
  Shape condition;
  int64_t results = 0;
  /// The outputs' shapes, end to end.
  Shape shapes;

  BURNISH_CONTROL_OP(If);
};

/// What one step of a Loop sees of the input.
struct LoopInput final : ControlOp {
  /// Tells it from all others.
  int64_t id = 0;
  Shape shape;

  BURNISH_CONTROL_OP(LoopInput);
};

/// Its inputs are, in order:
/// - `carried` LoopInputs, which are their own inputs in the first step;
/// - `scanned` LoopInputs, which are each position of their inputs' first axis in turn;
/// - what each carried one is in the next step;
/// - `stacked` values, of which those of all steps are joined along a new first axis;
/// - what the body reads from outside.
///
/// It gives the last of each carried value, and then the stacks.
struct Loop final : ControlOp {
  /// One size each: the most steps, and whether to take the first and, once a step is over, the next.
  Shape limit, starts, goes_on;
  int64_t carried = 0, scanned = 0, stacked = 0;
  /// The outputs' shapes, end to end.
  Shape shapes;

  BURNISH_CONTROL_OP(Loop);
};

#undef BURNISH_CONTROL_OP

}  // namespace burnish::ir
