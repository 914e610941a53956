// Einsum, as views, sums and matrix products.
#include <algorithm>
#include <cctype>

#include "base/indexing.h"
#include "base/message.h"
#include "import/lower/formula.h"
#include "import/onnx/ops/products.h"
#include "import/onnx/registry.h"
#include "ir/ops/view.h"

namespace burnish::onnx {
namespace {

/// A name for each axis: its letter, or for those of an ellipsis a negative number, with -1 for the last.
using Labels = std::vector<int>;

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}
Labels operator-(Labels a, const Labels& b) {
  std::erase_if(a, [&](int label) { return has(b, label); });
  return a;
}
Labels operator&(const Labels& a, const Labels& b) { return a - (a - b); }

Labels parse_term(std::string_view term, int64_t ellipsis_axes) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (auto label = static_cast<int>(-ellipsis_axes); label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(term[i]))) {
      labels.push_back(term[i]);
    } else {
      fail("'{}' in its equation must be letters, with at most one ellipsis", term);
    }
  }
  return labels;
}

struct Factor {
  Value value;
  Labels labels;

  int64_t axis(int label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Sizes axes(const Labels& wanted) const {
    Sizes result;
    for (const int label : wanted) result.push_back(axis(label));
    return result;
  }
  ir::Shape sizes(const Labels& wanted) const {
    ir::Shape result;
    for (const int64_t index : axes(wanted)) result.push_back(value.dim(index));
    return result;
  }
  /// [batch..., rows, columns]. The three lists are all its labels.
  Value matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    ir::Shape shape = sizes(batch);
    shape.insert(shape.end(), {ir::product(sizes(rows)), ir::product(sizes(columns))});
    return reshape(transpose(value, axes(batch + rows + columns)), shape);
  }
};

struct Equation {
  std::vector<Factor> factors;
  Labels output;
};

Equation parse(std::string text, const std::vector<Value>& inputs) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != inputs.size()) {
    fail("its equation '{}' does not have a term for each of its {} inputs", text, inputs.size());
  }
  Equation equation;
  Labels all;
  for (const Value& input : inputs) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
    const Labels labels = parse_term(term, input.rank() - std::ssize(parse_term(term, 0)));
    if (labels.size() != input.rank()) fail("'{}' cannot name the axes of {}", term, ir::shape_text(input.shape()));
    equation.factors.push_back({input, labels});
    all = all + labels;
  }
  std::ranges::sort(all);
  if (arrow != std::string::npos) {
    equation.output = parse_term(text.substr(arrow + 2), all.empty() ? 0 : -all.front());
  } else {
    for (const int label : all) {
      if (label < 0 ? !has(equation.output, label) : std::ranges::count(all, label) == 1)
        equation.output.push_back(label);
    }
  }
  for (const int label : equation.output) {
    if (!has(all, label) || std::ranges::count(equation.output, label) > 1) {
      fail("the output of '{}' repeats '{}', or no input has it", text, static_cast<char>(label));
    }
  }
  return equation;
}

/// Takes the diagonal of each pair of axes that have one label.
Factor without_repeats(const Factor& x) {
  for (int second = 0; second < x.value.rank(); ++second) {
    const int64_t first = x.axis(x.labels[second]);
    if (first == second) continue;
    const ir::Dim size = x.value.dim(first);
    if (!size.is_constant() || size != x.value.dim(second)) {
      fail("axes {} and {} of {} must have one fixed size", first, second, ir::shape_text(x.value.shape()));
    }
    Sizes order = axis_range(0, x.value.rank());
    std::erase_if(order, [&](int64_t axis) { return axis == first || axis == second; });
    order.insert(order.end(), {first, second});
    ir::Shape shape = permuted(x.value.shape(), order);
    Labels labels = permuted(x.labels, order);
    shape.pop_back();
    labels.pop_back();
    ir::Slice diagonal;
    diagonal.sizes = shape;
    diagonal.starts.assign(shape.size(), 0);
    diagonal.steps.assign(shape.size(), 1);
    diagonal.steps.back() = size.value() + 1;
    shape.back() = size * size;
    return without_repeats({add_node(diagonal, {reshape(transpose(x.value, order), shape)}), labels});
  }
  return x;
}

Factor summed(const Factor& x, const Labels& labels) {
  return {squeeze(reduce(ir::ReduceKind::sum, x.value, x.axes(labels)), x.axes(labels)), x.labels - labels};
}

/// An axis of size 1 broadcasts, so it is the same as none.
Factor without_single_axes(const Factor& x) {
  Labels single = x.labels;
  std::erase_if(single, [&](int label) { return x.value.dim(x.axis(label)) != 1; });
  return {squeeze(x.value, x.axes(single)), x.labels - single};
}

/// Sums over every label that is not `needed` afterwards.
Factor multiply(Factor a, Factor b, const Labels& needed) {
  a = summed(a, a.labels - b.labels - needed);
  b = summed(b, b.labels - a.labels - needed);
  const Labels common = a.labels & b.labels, batch = common & needed, inner = common - needed;
  const Labels rows = a.labels - common, columns = b.labels - common;
  if (!std::ranges::equal(a.sizes(common), b.sizes(common), std::not_fn(ir::known_different))) {
    fail("axes of one label must have one size, but have {} in one input and {} in another",
         ir::shape_text(a.sizes(common)), ir::shape_text(b.sizes(common)));
  }
  const Value left = a.matrices(batch, rows, inner);
  const Value y = inner.empty() ? emit(left * b.matrices(batch, inner, columns))
                                : product_with_transposed(left, b.matrices(batch, columns, inner));
  ir::Shape shape = y.shape();
  shape.resize(batch.size());
  for (const ir::Shape& sizes : {a.sizes(rows), b.sizes(columns)})
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  return {reshape(y, shape), batch + rows + columns};
}

Value einsum(NodeContext& node) {
  auto [factors, output] = parse(node.required<std::string>("equation"), node.inputs());
  for (Factor& factor : factors) factor = without_single_axes(without_repeats(factor));
  Factor y = factors.front();
  factors.erase(factors.begin());
  while (!factors.empty()) {
    // A factor that shares no label would make an outer product, which is best left until last.
    auto next = std::ranges::find_if(factors, [&](const Factor& x) { return !(x.labels & y.labels).empty(); });
    if (next == factors.end()) next = factors.begin();
    const Factor factor = *next;
    factors.erase(next);
    Labels needed = output;
    for (const Factor& later : factors) needed = needed + later.labels;
    y = multiply(y, factor, needed);
  }
  y = summed(y, y.labels - output);
  ir::Shape shape;
  for (const int label : output) shape.push_back(has(y.labels, label) ? y.value.dim(y.axis(label)) : 1);
  return reshape(transpose(y.value, y.axes(output & y.labels)), shape);
}

}  // namespace

void register_einsum(Registry& registry) { registry["Einsum"] = einsum; }

}  // namespace burnish::onnx
