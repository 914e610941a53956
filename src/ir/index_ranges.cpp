// Interval arithmetic on the i32 and i64 values of a graph.
#include "ir/index_ranges.h"

#include <algorithm>
#include <numeric>

#include "base/indexing.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sample.h"
#include "ir/ops/select_boxes.h"
#include "ir/ops/view.h"

namespace burnish::ir {
namespace {

/// A list of coordinates is no longer than this.
constexpr int64_t kMaxColumns = 16;

using End = std::optional<Dim>;

/// Every element lies within the ends that are known. For a tensor that may be empty, they may cross.
struct Range {
  End low, high;

  bool is_not_negative() const { return low && known_at_most(0, *low); }
  bool is(int64_t value) const { return low == Dim(value) && high == Dim(value); }
};

template <class Function>
End both(const End& a, const End& b, const Function& function) {
  return a && b ? End(function(*a, *b)) : End();
}
End least(const End& a, const End& b) { return both(a, b, ir::min); }
End greatest(const End& a, const End& b) { return both(a, b, ir::max); }
End tighter(const End& a, const End& b, End (*pick)(const End&, const End&)) { return !a ? b : !b ? a : pick(a, b); }
Range either(const Range& a, const Range& b) { return {least(a.low, b.low), greatest(a.high, b.high)}; }

bool is_below(const Range& a, const Range& b) { return a.high && b.low && known_less(*a.high, *b.low); }
bool is_at_most(const Range& a, const Range& b) { return a.high && b.low && known_at_most(*a.high, *b.low); }
Range truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

/// The quotient or the remainder.
Range divide(Fn fn, const Range& a, const Range& b) {
  if (!b.is_not_negative() || b.low != b.high) return {};
  const Dim divisor = *b.low;
  const bool is_positive = known_less(0, divisor);
  if (fn == Fn::mod && is_positive) return {0, divisor - 1};
  if (!a.is_not_negative() || !a.high || divisor == 0) return {};
  // If the divisor is a factor of the number of choices, then there is no element to divide when it is 0.
  if (!is_positive && floor_div(*a.high + 1, divisor) * divisor != *a.high + 1) return {};
  if (fn == Fn::mod) return {0, divisor - 1};
  return {0, is_positive ? floor_div(*a.high, divisor) : floor_div(*a.high + 1, divisor) - 1};
}

Range apply(Fn fn, const Range& a, const Range& b, const Range& c) {
  switch (fn) {
    case Fn::cast:
      return a;
    case Fn::add:
      return {both(a.low, b.low, std::plus()), both(a.high, b.high, std::plus())};
    case Fn::sub:
      return {both(a.low, b.high, std::minus()), both(a.high, b.low, std::minus())};
    case Fn::mul:
      if (!a.is_not_negative() || !b.is_not_negative()) return {};
      return {*a.low * *b.low, both(a.high, b.high, std::multiplies())};
    case Fn::div:
    case Fn::mod:
      return divide(fn, a, b);
    case Fn::relu:
      return apply(Fn::max, a, {0, 0}, {});
    case Fn::min:
    case Fn::logical_and:
      return {least(a.low, b.low), tighter(a.high, b.high, least)};
    case Fn::max:
    case Fn::logical_or:
      return {tighter(a.low, b.low, greatest), greatest(a.high, b.high)};
    case Fn::less:
      return truth(is_below(a, b), is_at_most(b, a));
    case Fn::less_equal:
      return truth(is_at_most(a, b), is_below(b, a));
    case Fn::select:
      return a.is(1) ? b : a.is(0) ? c : either(b, c);
    default:
      return {};
  }
}

bool is_index_type(DType dtype) { return dtype == DType::i64 || dtype == DType::i32; }

/// What is left of `range` once a result of this type may have wrapped.
Range as_type(const Range& range, DType dtype) {
  const auto fits = [&](int64_t low, int64_t high) {
    return is_at_most({low, low}, range) && is_at_most(range, {high, high});
  };
  if (dtype == DType::boolean) return fits(0, 1) ? range : Range{0, 1};
  return dtype == DType::i64 || (dtype == DType::i32 && fits(INT32_MIN, INT32_MAX)) ? range : Range{};
}

Range evaluate(const Expr& expr, const std::vector<Range>& inputs) {
  std::vector<Range> terms;
  for (const Term& term : expr.terms()) {
    const auto arg = [&](int i) { return i < arity(term.fn) ? terms[term.args[i]] : Range{}; };
    Range range = term.fn == Fn::input     ? inputs[term.integer]
                  : term.fn == Fn::literal ? Range{term.integer, term.integer}
                                           : apply(term.fn, arg(0), arg(1), arg(2));
    // With an end open, arithmetic may have wrapped past the other.
    const bool may_wrap = term.fn == Fn::add || term.fn == Fn::sub || term.fn == Fn::mul;
    if (may_wrap && !(range.low && range.high)) range = {};
    terms.push_back(as_type(range, term.dtype));
  }
  return terms.back();
}

/// One range, or one for each position along `axis`, as for the image, class and box of each detection.
struct Ranges {
  std::vector<Range> columns = {Range{}};
  int64_t axis = -1;

  Range whole() const { return std::accumulate(columns.begin() + 1, columns.end(), columns[0], either); }
  /// That of the positions in `picks`.
  Range picked(const Range& picks) const {
    if (!picks.is_not_negative() || picks.low != picks.high || !picks.low->is_constant()) return whole();
    return picks.low->value() < std::ssize(columns) ? columns[picks.low->value()] : whole();
  }
};

class Analysis {
 public:
  explicit Analysis(const Graph& graph) : graph_(graph), ranges_(graph.values.size()) {}

  Indices visit(const Node& node) {
    try {
      if (is_index_type(graph_.type(node.outputs[0]).dtype)) ranges_[node.outputs[0]] = result(node);
      return check(node);
    } catch (const Error&) {
      return indexed_axis(node) ? Indices::unproved : Indices::from_front;  // an end overflowed
    }
  }

 private:
  Indices check(const Node& node) {
    const std::optional<int64_t> axis = indexed_axis(node);
    if (!axis) return Indices::from_front;
    const bool picks_images = node.op->as<RoiAlign>() != nullptr;
    const Range range = of(node.inputs[picks_images ? 2 : 1]).whole();
    const Dim size = shape(node.inputs[0])[*axis];
    if (!is_below(range, {size, size}) || !is_at_most({0 - size, 0 - size}, range)) return Indices::unproved;
    return range.is_not_negative() ? Indices::from_front : picks_images ? Indices::unproved : Indices::in_range;
  }

  const Shape& shape(ValueId id) const { return graph_.type(id).shape; }

  const Ranges& of(ValueId id) {
    if (ranges_[id]) return *ranges_[id];
    const std::optional<Tensor>& constant = graph_.values[id].constant;
    if (!constant || !is_index_type(constant->dtype()) || constant->count() == 0) return ranges_[id].emplace();
    const Tensor wide = constant->to(DType::i64);
    const auto [low, high] = std::ranges::minmax(std::span(wide.data<int64_t>(), wide.count()));
    return ranges_[id].emplace(Ranges{{{low, high}}});
  }

  Ranges result(const Node& node) {
    const Op& op = *node.op;
    if (const auto* sizes = op.as<DimValues>()) return listed(sizes->values);
    if (node.inputs.empty()) return {};
    const Shape& input = shape(node.inputs[0]);
    if (const auto* best = op.as<TopK>()) return {{{0, input[best->axis] - 1}}};
    if (op.as<FindTrue>()) return {{{0, input[0] - 1}}};
    if (op.as<SelectBoxes>()) {
      const Shape& lists = shape(node.inputs[SelectBoxes::kScores]);
      return {{{0, lists[0] - 1}, {0, lists[1] - 1}, {0, lists[2] - 1}, {0, shape(node.outputs[0])[0] - 1}}, 1};
    }
    if (const auto* concat = op.as<Concat>()) return joined(node, concat->axis);
    if (const auto* map = op.as<Elementwise>()) {
      std::vector<Range> inputs;
      inputs.reserve(node.inputs.size());
      for (const ValueId id : node.inputs) inputs.push_back(of(id).whole());
      return {{evaluate(map->expr, inputs)}};
    }
    const Ranges x = of(node.inputs[0]);
    if (op.as<ViewOp>() || op.as<Trim>() || op.as<Gather>() || op.as<GatherElements>()) return moved(node, x);
    const auto sum = [&](const Dim& terms) -> Ranges {
      const Range each = x.whole();
      if (!each.is_not_negative() || !each.high || !known_at_most(0, *each.high)) return {};
      return {{as_type({op.as<CumSum>() ? each.low : 0, *each.high * terms}, graph_.type(node.outputs[0]).dtype)}};
    };
    if (const auto* running = op.as<CumSum>()) return sum(input[running->axis]);
    const auto* reduce = op.as<Reduce>();
    if (!reduce) return {};
    const Dim terms = product(permuted(input, reduce->axes));
    if (reduce->kind == ReduceKind::sum) return sum(terms);
    const bool picks = reduce->kind == ReduceKind::max || reduce->kind == ReduceKind::min;
    return picks && known_less(0, terms) ? Ranges{{x.whole()}} : Ranges{};
  }

  static Ranges listed(const Shape& values) {
    if (values.empty() || values.size() > kMaxColumns) return {};
    Range range{values[0], values[0]};
    for (const Dim& value : values) range = either(range, {value, value});
    return {{range}};
  }

  Ranges joined(const Node& node, int64_t axis) {
    const Dim size = shape(node.outputs[0])[axis];
    const bool is_short = size.is_constant() && size.value() > 0 && size.value() <= kMaxColumns;
    Ranges result{{}, axis};
    for (const ValueId id : node.inputs)
      result.columns.insert(result.columns.end(), is_short ? shape(id)[axis].value() : 1, of(id).whole());
    return is_short ? result : Ranges{{result.whole()}};
  }

  /// For an operator whose output holds only elements of `x`, its input 0.
  Ranges moved(const Node& node, const Ranges& x) {
    if (x.axis < 0) return x;
    const Op& op = *node.op;
    const Shape &from = shape(node.inputs[0]), &to = shape(node.outputs[0]);
    if (const auto* transpose = op.as<Transpose>())
      return {x.columns, std::ranges::find(transpose->order, x.axis) - transpose->order.begin()};
    if (const auto* gather = op.as<Gather>()) {
      if (gather->axis == x.axis) return {{x.picked(of(node.inputs[1]).whole())}};
      return {x.columns, x.axis + (gather->axis < x.axis ? std::ssize(to) - std::ssize(from) : 0)};
    }
    if (const auto* slice = op.as<Slice>()) {
      if (to[x.axis] == 1) return {{x.picked({slice->starts[x.axis], slice->starts[x.axis]})}};
      if (slice->starts[x.axis] == 0 && slice->steps[x.axis] == 1 && to[x.axis].is_constant() && to[x.axis] != 0)
        return {{x.columns.begin(), x.columns.begin() + to[x.axis].value()}, x.axis};
    }
    if (op.as<Trim>() && to[x.axis] == from[x.axis]) return x;
    if (op.as<Reshape>() && x.axis + 1 == std::ssize(from) && !to.empty() && to.back() == from.back())
      return {x.columns, std::ssize(to) - 1};
    return {{x.whole()}};
  }

  const Graph& graph_;
  std::vector<std::optional<Ranges>> ranges_;
};

}  // namespace

std::optional<int64_t> indexed_axis(const Node& node) {
  if (const auto* gather = node.op->as<Gather>()) return gather->axis;
  if (const auto* gather = node.op->as<GatherElements>()) return gather->axis;
  if (const auto* scatter = node.op->as<Scatter>()) return scatter->axis;
  return node.op->as<RoiAlign>() ? std::optional<int64_t>(0) : std::nullopt;
}

std::vector<Indices> check_indices(const Graph& graph) {
  Analysis analysis(graph);
  std::vector<Indices> verdicts;
  verdicts.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) verdicts.push_back(analysis.visit(node));
  return verdicts;
}

bool has_safe_indices(const Graph& graph) { return std::ranges::count(check_indices(graph), Indices::unproved) == 0; }

}  // namespace burnish::ir
