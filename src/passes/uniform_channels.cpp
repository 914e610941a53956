#include "passes/uniform_channels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/zeros.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

bool has_padding(const Sliding& sliding) {
  return !all_equal(sliding.pads_before, 0) || !all_equal(sliding.pads_after, 0);
}

/// Whether every window has a cell of the input.
bool always_meets_input(const Pool& pool) {
  for (size_t i = 0; i < pool.window.size(); ++i)
    if (pool.sliding.dilations[i] != 1 || !known_less(pool.sliding.pads_before[i], pool.window[i]) ||
        !known_less(pool.sliding.pads_after[i], pool.window[i]))
      return !has_padding(pool.sliding);
  return true;
}

/// Whether `op`, which treats each channel alone, leaves one that is `level` all over as it is.
bool keeps_level(const Op& op, double level) {
  if (const auto* pool = op.as<Pool>()) {
    const bool counts_zeros = pool->kind == PoolKind::average && pool->count_padding && has_padding(pool->sliding);
    return always_meets_input(*pool) && (!counts_zeros || level == 0);
  }
  if (const auto* reduce = op.as<Reduce>())
    return level == 0 || (reduce->kind != ReduceKind::sum && reduce->kind != ReduceKind::product);
  return !op.as<Pad>() || op.as<Pad>()->mode != PadMode::constant;
}

struct Operand {
  Levels levels;
  DType dtype;
};

Levels evaluate(const Expr& expr, const std::vector<Operand>& operands) {
  const Sizes shape{std::ssize(operands[0].levels)};
  std::vector<Tensor> inputs;
  for (const Operand& operand : operands) {
    const Tensor numbers(DType::f64, shape);
    std::ranges::transform(operand.levels, numbers.data<double>(), [](const auto& level) { return level.value_or(1); });
    inputs.push_back(is_float(operand.dtype) ? numbers : numbers.to(operand.dtype));
  }
  Tensor results(is_float(expr.dtype()) ? DType::f64 : expr.dtype(), shape);
  expr.evaluate(inputs, results, /*wide=*/true);
  results = results.to(DType::f64);

  // A gate leaves a channel of zeros as it is.
  const bool is_gate = operands.size() == 2 && expr.terms().size() == 3 && expr.terms()[2].fn == Fn::mul &&
                       expr.terms()[0].fn == Fn::input && expr.terms()[1].fn == Fn::input;
  Levels levels(shape[0]);
  for (size_t i = 0; i < levels.size(); ++i) {
    const double result = results.data<double>()[i];
    const bool is_known = std::ranges::all_of(operands, [&](const Operand& x) { return x.levels[i].has_value(); });
    if (is_known ? std::isfinite(result) : is_gate && result == 0) levels[i] = result;
  }
  return levels;
}

class Finder {
 public:
  Finder(const Graph& graph, const Channels& channels) : graph_(graph), channels_(channels) {}

  std::vector<Levels> run() && {
    for (const Node& node : graph_.nodes)
      if (!channels_.layouts[node.outputs[0]].positions.empty()) levels_[node.outputs[0]] = levels_after(node);
    return std::move(levels_);
  }

 private:
  Levels levels_after(const Node& node) const {
    const Channels::Layout& layout = channels_.layouts[node.outputs[0]];
    if (const auto* elementwise = node.op->as<Elementwise>())
      return evaluate(elementwise->expr, operands({}, node.inputs, node.outputs[0]));
    if (const auto* product = node.op->as<Product>()) {
      const Operand sums{sums_of(node), graph_.type(node.inputs[1]).dtype};
      if (product->epilogue.empty()) return sums.levels;
      return evaluate(product->epilogue, operands({sums}, std::span(node.inputs).subspan(2), node.outputs[0]));
    }
    Levels result;
    if (node.op->as<Concat>()) {
      for (const ValueId input : node.inputs) {
        const Levels part = channels_.layouts[input].axis == layout.axis
                                ? levels_[input]
                                : Levels(graph_.type(input).shape[layout.axis].value());
        result.insert(result.end(), part.begin(), part.end());
      }
      return result;
    }
    const Levels& input = levels_[node.inputs[0]];
    for (const std::optional<double>& level : input)
      result.insert(result.end(), layout.positions.size() / input.size(),
                    level && keeps_level(*node.op, *level) ? level : std::nullopt);
    return result;
  }

  Levels sums_of(const Node& node) const {
    const Tensor& weights = *graph_.values[node.inputs[1]].constant;
    const Zeros zeros(weights);
    Levels sums(zeros.filters.size());
    if (filtering_of(graph_, node) == Filtering::depthwise) {
      const Tensor wide = weights.to(DType::f64);
      const int64_t cells = weights.count() / std::ssize(sums);
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const std::optional<double>& level = levels_[node.inputs[0]][i];
        const double* filter = wide.data<double>() + i * cells;
        if (level && (*level == 0 || !is_padded(*node.op))) sums[i] = *level * std::reduce(filter, filter + cells);
      }
    }
    for (size_t i = 0; i < sums.size(); ++i)
      if (zeros.filters[i]) sums[i] = 0;
    return sums;
  }

  /// Appends what each of `values` is at each channel of `result`.
  std::vector<Operand> operands(std::vector<Operand> list, std::span<const ValueId> values, ValueId result) const {
    const Channels::Layout& layout = channels_.layouts[result];
    const size_t count = layout.positions.size();
    for (const ValueId id : values) {
      const Value& value = graph_.values[id];
      Levels& levels = list.emplace_back(Operand{Levels(count), value.type.dtype}).levels;
      const int axis = operand_axis(layout.axis, graph_.type(result).rank(), value.type.rank());
      const bool varies = axis >= 0 && value.type.shape[axis] != 1;
      if (value.constant && value.constant->count() == (varies ? count : 1)) {
        const Tensor numbers = value.constant->to(DType::f64);
        for (size_t i = 0; i < count; ++i) levels[i] = numbers.data<double>()[varies ? i : 0];
      } else if (varies && channels_.layouts[id].axis == axis && levels_[id].size() == count) {
        levels = levels_[id];
      }
    }
    return list;
  }

  const Graph& graph_;
  const Channels& channels_;
  std::vector<Levels> levels_{graph_.values.size()};
};

}  // namespace

std::vector<Levels> find_uniform_channels(const Graph& graph, const Channels& channels) {
  return Finder(graph, channels).run();
}

bool is_padded(const Op& product) { return product.as<Conv>() && has_padding(product.as<Conv>()->sliding); }

}  // namespace burnish::passes
