// A value whose size depends on data becomes a Trim of one that has the largest size possible. A node that reads such
// values then works on the whole of them, so the Trims sink towards the outputs. What lies past the real size may be
// anything, and is masked wherever it could reach a real element or be used as an index.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/index_ranges.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sample.h"
#include "ir/ops/select_boxes.h"
#include "passes/padding.h"
#include "passes/pipeline.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Beyond these, padding would cost more than stopping to read the size: the elements of a result that is also larger
/// than what it is made from, and the multiply-adds of a product.
constexpr double kMaxElements = 1 << 23, kMaxMultiplies = 1 << 30;
/// Stands for a size of which there is no example.
constexpr int64_t kUsualSize = 64;

/// Rebuilds one node at the bounds of its sizes. Each rule gives nothing where that would change a real element.
class Padded : Padder {
 public:
  Padded(const Padder& padder, const Node& node, Indices indices, const Bindings& examples)
      : Padder(padder), node_(node), indices_(indices), examples_(examples), result_(shape(node.outputs[0])) {}

  Replacement build() {
    for (const ValueId input : node_.inputs) {
      const Node* trim = sweep.producer<Trim>(input);
      real_.push_back(shape(input));
      if (sizes.varies(real_.back()) && !trim) return {};
      inputs_.push_back(sizes.varies(real_.back()) ? trim->inputs[0] : input);
    }
    const std::optional<Shape> bounds = sizes.bound(result_);
    if (!bounds) return {};
    padded_ = *bounds;
    const Replacement y = is_affordable() ? rebuild(*node_.op) : std::nullopt;
    if (!y || shape(*y) != padded_) return {};
    return sizes.varies(result_) ? add(Trim(result_), {*y}) : y;
  }

 private:
  double estimate(const Shape& shape) const {
    double count = 1;
    for (const Dim& size : shape) {
      Bindings guesses = examples_;
      for (const std::string& name : size.symbols()) guesses.try_emplace(name, kUsualSize);
      count *= static_cast<double>(size.bind(guesses).value());
    }
    return count;
  }

  bool is_affordable() const {
    double largest = kMaxElements;
    for (const ValueId input : inputs_) largest = std::max(largest, estimate(shape(input)));
    if (estimate(padded_) > largest) return false;
    if (!node_.op->as<Product>()) return true;
    const Shape weights = shape(inputs_[1]);
    const Shape summed(node_.op->as<Conv>() ? weights.begin() + 1 : weights.end() - 1, weights.end());
    return estimate(padded_) * estimate(summed) <= kMaxMultiplies;
  }

  Replacement rebuild(const Op& op) {
    if (const auto* values = op.as<DimValues>()) return listed(values->values);
    if (op.as<Elementwise>()) return same_if(std::ranges::all_of(real_, [&](const Shape& x) { return lines_up(x); }));
    if (op.as<Expand>()) return lines_up(real_[0]) ? Replacement(add(Expand(padded_), inputs_)) : std::nullopt;
    if (op.as<Reshape>()) return keeps_order() ? Replacement(add(Reshape(padded_), inputs_)) : std::nullopt;
    if (op.as<Transpose>() || op.as<CumSum>()) return same_if(true);
    if (const auto* slice = op.as<Slice>()) return sliced(*slice);
    if (const auto* concat = op.as<Concat>()) return joined(concat->axis);
    if (const auto* gather = op.as<Gather>()) return indexed(gather->axis, 1);
    if (const auto* gather = op.as<GatherElements>())
      return agree_beside(gather->axis) ? indexed(gather->axis, 1) : std::nullopt;
    if (const auto* scatter = op.as<Scatter>()) return scattered(scatter->axis);
    if (const auto* reduce = op.as<Reduce>()) return reduced(*reduce);
    if (const auto* best = op.as<TopK>()) return ranked(*best);
    if (op.as<FindTrue>()) return with_zeros(0).same_if(true);
    if (op.as<NonMaxSuppression>()) return suppressed();
    if (const auto* rule = op.as<SelectBoxes>()) return selected(*rule);
    if (op.as<RoiAlign>())
      return real_[1][0] == real_[2][0] && is_fixed(0, 1) ? with_zeros(1).indexed(0, 2) : std::nullopt;
    if (const auto* softmax = op.as<Softmax>()) return same_if(!sizes.varies(result_[softmax->axis]));
    if (const auto* norm = op.as<Normalize>())
      return same_if(inputs_.size() == 1 && is_fixed(0, std::ssize(result_) - norm->axes));
    if (op.as<MatMul>()) return same_if(inputs_.size() == 2 && multiplies_rows());
    if (const auto* pad = op.as<Pad>()) return same_if(pads_fixed_axes(*pad));
    if (op.as<Conv>() || op.as<Pool>() || op.as<AdaptivePool>() || op.as<Resize>()) return same_if(only_batch_varies());
    return {};
  }

  Replacement same_if(bool is_right) const {
    return is_right ? Replacement(sweep.add_node(node_.op, inputs_, layers)) : std::nullopt;
  }

  Padded& with_zeros(size_t input) {
    inputs_[input] = masked(inputs_[input], real_[input], number_like(inputs_[input], 0));
    return *this;
  }

  /// Whether no axis of an input varies, from `first` on.
  bool is_fixed(size_t input, int64_t first = 0) const {
    return !sizes.varies(Shape(real_[input].begin() + first, real_[input].end()));
  }

  bool only_batch_varies() const {
    for (size_t input = 1; input < inputs_.size(); ++input)
      if (!is_fixed(input)) return false;
    return is_fixed(0, 1) && !sizes.varies(Shape(result_.begin() + 1, result_.end()));
  }

  /// Whether `x` broadcasts to the result in the same way whatever the data is, apart from its last axes.
  bool lines_up(const Shape& x, size_t skipped = 0) const {
    return std::equal(x.rbegin() + skipped, x.rend(), result_.rbegin() + skipped,
                      [&](const Dim& own, const Dim& whole) {
                        return own == 1 || own == whole || (!sizes.varies(own) && !sizes.varies(whole));
                      });
  }

  /// Whether the inputs have the same sizes on every other axis that varies.
  bool agree_beside(int64_t axis) const {
    for (const Shape& x : real_)
      for (int64_t i = 0; i < std::ssize(x); ++i)
        if (i != axis && x[i] != real_[0][i] && (sizes.varies(x[i]) || sizes.varies(real_[0][i]))) return false;
    return true;
  }

  bool multiplies_rows() const {
    return std::ranges::all_of(real_, [&](const Shape& x) { return !sizes.varies(x.back()) && lines_up(x, 2); });
  }

  bool pads_fixed_axes(const Pad& op) const {
    for (size_t axis = 0; axis < result_.size(); ++axis)
      if (sizes.varies(result_[axis]) && (op.before[axis] != 0 || op.after[axis] != 0)) return false;
    return !sizes.varies(op.before) && !sizes.varies(op.after);
  }

  /// A reshape keeps the real elements apart from the padding if each axis that varies has as many before it as it had.
  bool keeps_order() const {
    const auto leading_counts = [&](const Shape& shape) {
      Shape counts;
      for (auto axis = shape.begin(); axis != shape.end(); ++axis)
        if (sizes.varies(*axis)) counts.push_back(product({shape.begin(), axis}));
      counts.push_back(product(shape));
      return counts;
    };
    const Shape counts = leading_counts(result_);
    return leading_counts(real_[0]) == counts && product(shape(inputs_[0])) == product(padded_);
  }

  Replacement listed(const Shape& values) const {
    if (!std::ranges::all_of(values, [&](const Dim& size) { return sizes.is_counted(size); })) return {};
    std::vector<ValueId> parts;
    for (const Dim& size : values) parts.push_back(add(Reshape({1}), {value_of(size)}));
    return add(Reshape(padded_), {add(Concat(0), parts)});
  }

  Replacement sliced(Slice op) const {
    ValueId x = inputs_[0];
    for (int64_t axis = 0; axis < std::ssize(padded_); ++axis) {
      const Dim start = op.starts[axis];
      op.sizes[axis] = padded_[axis];
      if (!sizes.is_counted(start)) return {};
      if (!sizes.varies(Shape{start, result_[axis], real_[0][axis]})) continue;
      if (!sizes.varies(start) && op.steps[axis] == 1 && known_at_most(0, start) &&
          known_at_most(start + padded_[axis], shape(x)[axis]))
        continue;
      const ValueId steps = call(Fn::mul, {count_up(padded_[axis]), value_of(op.steps[axis])});
      x = take_clamped(x, axis, call(Fn::add, {steps, value_of(start)}));
      op.starts[axis] = 0;
      op.steps[axis] = 1;
    }
    return add(op, {x});
  }

  /// Along an axis that varies, each real position skips the padding of the inputs before it.
  Replacement joined(int64_t axis) const {
    if (!agree_beside(axis)) return {};
    const ValueId all = add(Concat(axis), inputs_);
    if (std::all_of(real_.begin(), real_.end() - 1, [&](const Shape& x) { return !sizes.varies(x[axis]); })) return all;
    const ValueId positions = count_up(padded_[axis]);
    ValueId sources = positions;
    Dim real_end, padded_end;
    for (size_t i = 0; i + 1 < inputs_.size(); ++i) {
      real_end = real_end + real_[i][axis];
      padded_end = padded_end + shape(inputs_[i])[axis];
      const ValueId skipping = call(Fn::add, {positions, value_of(padded_end - real_end)});
      sources = call(Fn::select, {call(Fn::less, {positions, value_of(real_end)}), sources, skipping});
    }
    return take_clamped(all, axis, sources);
  }

  /// Where the axis is padded, an index that is negative or too large would find padding instead of what it should.
  bool can_index(int64_t axis) const { return !sizes.varies(real_[0][axis]) || indices_ == Indices::from_front; }

  Replacement indexed(int64_t axis, size_t indices) {
    return can_index(axis) ? with_zeros(indices).same_if(true) : std::nullopt;
  }

  /// Updates that are padding go to one more position at the end.
  Replacement scattered(int64_t axis) {
    if (!can_index(axis) || !agree_beside(axis) || real_[1] != real_[2]) return {};
    Pad spare;
    spare.before = spare.after = Shape(padded_.size(), 0);
    spare.after[axis] = 1;
    inputs_[0] = add(spare, {inputs_[0], number_like(inputs_[0], 0)});
    const ValueId given = cast(inputs_[1], DType::i64), size = value_of(padded_[axis]), one = value_of(1);
    const ValueId from_front = call(Fn::select, {call(Fn::less, {given, size}), given, call(Fn::add, {given, one})});
    const ValueId from_end = call(Fn::sub, {given, one});
    inputs_[1] = masked(call(Fn::select, {call(Fn::less, {given, value_of(0)}), from_end, from_front}), real_[1], size);
    return add(slice_along(padded_, axis, 0, padded_[axis]), {*same_if(true)});
  }

  Replacement reduced(Reduce op) const {
    ValueId x = inputs_[0];
    Shape real = shape(x);
    Dim count = 1;
    for (const int64_t axis : op.axes) count = count * (real[axis] = real_[0][axis]);
    if (!sizes.varies(count)) return same_if(true);
    constexpr double kNeutral[] = {0, 0, -HUGE_VAL, HUGE_VAL, 1};
    x = masked(x, real, number_like(x, kNeutral[static_cast<int>(op.kind)]));
    if (op.kind != ReduceKind::mean) return add(op, {x});
    // A narrower float may not hold the sum or the count.
    const DType dtype = sweep.type(x).dtype;
    if (dtype != DType::f32 && dtype != DType::f64) return {};
    const ValueId share = call(Fn::div, {x, call(Fn::max, {cast(value_of(count), dtype), number_like(x, 1)})});
    const ValueId is_empty = call(Fn::equal, {value_of(count), value_of(0)});
    op.kind = ReduceKind::sum;
    return call(Fn::select, {is_empty, number_like(x, NAN), add(op, {share})});
  }

  /// Only the number of boxes may vary.
  Replacement suppressed() {
    const Shape& lists = real_[1];
    const bool is_alike = real_[0].end()[-2] == lists.back();
    return with_zeros(1).same_if(is_alike && !sizes.varies(Shape(lists.begin(), lists.end() - 1)));
  }

  /// Only the number of boxes may vary. An input says how many are real, and more room only adds rows at the end.
  Replacement selected(SelectBoxes op) const {
    const Shape& lists = real_[SelectBoxes::kScores];
    const std::optional<Dim> room = sizes.bound(op.room[0]);
    if (!room || real_[SelectBoxes::kBoxes][1] != lists[2] || sizes.varies(Shape{lists[0], lists[1]})) return {};
    op.room = {*room};
    return add(op, inputs_);
  }

  /// Padding ranks last, since it is as bad as any element and comes after them all.
  Replacement ranked(const TopK& op) const {
    if (!known_at_most(op.count[0], real_[0][op.axis])) return {};
    const ValueId x = inputs_[0];
    const double worst = op.largest ? -HUGE_VAL : is_float(sweep.type(x).dtype) ? NAN : HUGE_VAL;
    return add(TopK(op.axis, padded_[op.axis], op.largest), {masked(x, real_[0], number_like(x, worst))});
  }

  const Node& node_;
  Indices indices_;
  const Bindings& examples_;
  /// The output's shape, and its bounds.
  Shape result_, padded_;
  /// The inputs' shapes, and the inputs at their bounds.
  std::vector<Shape> real_;
  std::vector<ValueId> inputs_;
};

/// Takes note of the size, and gives the node a bound that needs no other to be read.
Replacement note_count(Sweep& sweep, DataSizes& sizes, ReadSize op, const Node& node) {
  const std::optional<Dim> bound = op.bound.empty() ? std::nullopt : sizes.bound(op.bound[0]);
  op.bound.clear();
  if (bound) {
    sizes.counts[*op.defines[0].as_symbol()] = {node.inputs[0], *bound};
    op.bound = {*bound};
  }
  return sweep.add(op, node.inputs, node.layers);
}

/// Gives each axis of a trimmed output a count of its own, so that a caller need not work out min(count0, 300).
class OutputCounts {
 public:
  OutputCounts(const Graph& graph, const DataSizes& sizes) : sizes_(sizes), taken_(sizes.all) {
    for (const Port& input : graph.inputs) taken_.merge(symbols_of(graph.type(input.value).shape));
  }

  /// The sizes to trim an output to instead.
  Shape rename(const Padder& pad, Shape shape) {
    for (Dim& size : shape) {
      if (!sizes_.varies(size) || size.as_symbol()) continue;
      const auto [entry, is_new] = renamed_.try_emplace(size.text());
      if (is_new) {
        ReadSize op;
        op.defines = {entry->second = new_data_size(taken_)};
        op.bound = {*sizes_.bound(size)};
        pad.add(op, {pad.value_of(size)});
      }
      size = entry->second;
    }
    return shape;
  }

 private:
  const DataSizes& sizes_;
  SymbolSet taken_;
  std::map<std::string, Dim> renamed_;
};

}  // namespace

void pad_to_bounds(Graph& graph, const Bindings& examples) {
  DataSizes sizes{data_sizes(graph)};
  if (sizes.all.empty()) return;
  std::vector<Indices> indices(graph.values.size());
  for (size_t index = 0; const Indices verdict : check_indices(graph))
    indices[graph.nodes[index++].outputs[0]] = verdict;

  const std::vector<bool> is_output = Uses(graph).is_output;
  OutputCounts counts(graph, sizes);
  std::map<ValueId, ValueId> recounted;
  Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
    if (const auto* read = node.op->as<ReadSize>()) return note_count(sweep, sizes, *read, node);
    if (node.op->as<ControlOp>() || !overlap(symbols_of(sweep.graph(), node), sizes.all)) return {};
    const Padder pad{sweep, sizes, node.layers};
    Replacement y;
    try {
      y = Padded(pad, node, indices[node.outputs[0]], examples).build();
    } catch (const Error&) {
      return {};  // a shape rule refuses the bounds, as when the axis to index is empty
    }
    if (const Node* trim = y && is_output[node.outputs[0]] ? sweep.producer<Trim>(*y) : nullptr)
      recounted[*y] = pad.add(Trim(counts.rename(pad, pad.shape(*y))), trim->inputs);
    return y;
  });
  for (Port& output : graph.outputs)
    if (recounted.contains(output.value)) output.value = recounted.at(output.value);
}

}  // namespace burnish::passes
