#include "passes/rewrite.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "base/allowance.h"
#include "burnish/interrupt.h"
#include "ir/expr_terms.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "ir/ops/product.h"

namespace burnish::passes {

using namespace ir;

Sweep::Sweep(Graph& graph) : graph_(graph) {
  track_new_values();
  const Uses uses(graph);
  for (size_t value = 0; value < readers_.size(); ++value)
    readers_[value] = static_cast<int>(uses.consumers[value].size()) + (uses.is_output[value] ? 2 : 0);
}

void Sweep::run(Graph& graph, const Rule& rule) {
  Sweep sweep(graph);
  std::vector<ValueId> replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  for (Node& node : std::exchange(graph.nodes, {})) {
    check_interrupt();
    for (ValueId& input : node.inputs) input = replacements[input];
    const ValueId old = node.outputs.front();
    const Replacement fresh = node.outputs.size() == 1 ? rule(sweep, node) : std::nullopt;
    if (fresh && graph.type(*fresh) == graph.type(old)) {
      replacements[old] = *fresh;
      sweep.readers_[*fresh] += sweep.readers_[old];
      if (graph.values[*fresh].name.empty()) graph.values[*fresh].name = graph.values[old].name;
    } else {
      sweep.keep(std::move(node));
    }
  }
  graph.nodes.assign(std::move_iterator(sweep.nodes_.begin()), std::move_iterator(sweep.nodes_.end()));
  for (Node& node : graph.nodes)
    if (node.layers.size() > 1) node.layers = joined({}, node.layers);
  for (Port& port : graph.outputs) port.value = replacements[port.value];
}

ValueId Sweep::add_node(OpPtr op, std::vector<ValueId> inputs, Names layers) {
  const ValueId output = graph_.add_node(std::move(op), std::move(inputs), std::move(layers)).front();
  track_new_values();
  keep(std::move(graph_.nodes.back()));
  graph_.nodes.pop_back();
  return output;
}

ValueId Sweep::add_constant(const Tensor& tensor, const std::vector<ValueId>& sources) {
  const ValueId value = graph_.add_constant(tensor);
  track_new_values();
  Names origins;
  for (const ValueId source : sources) std::ranges::copy(graph_.values[source].origins, std::back_inserter(origins));
  Allowance::spend(static_cast<double>(origins.size() * sizeof(std::string)));
  graph_.values[value].origins = joined({}, origins);
  return value;
}

void Sweep::cover(ValueId value, const Names& layers) {
  // Repeats are dropped when the sweep ends, since one node may come to cover thousands.
  std::ranges::copy(layers, std::back_inserter(producers_[value]->layers));
}

void Sweep::keep(Node node) {
  Node& kept = nodes_.emplace_back(std::move(node));
  for (const ValueId output : kept.outputs) producers_[output] = &kept;
}

void Sweep::track_new_values() {
  producers_.resize(graph_.values.size());
  readers_.resize(graph_.values.size());
}

Expr Operands::read(ValueId value) {
  const size_t index = std::ranges::find(values, value) - values.begin();
  if (index == values.size()) values.push_back(value);
  return Expr::input(static_cast<int>(index), graph.type(value).dtype);
}

Names joined(Names names, const Names& more) {
  names.reserve(names.size() + more.size());  // so that the views stay valid
  std::unordered_set<std::string_view> seen(names.begin(), names.end());
  for (const std::string& name : more)
    if (seen.insert(name).second) names.push_back(name);
  return names;
}

ValueId add_elementwise(Sweep& sweep, const Expr& expr, const std::vector<ValueId>& inputs, Names layers) {
  Operands operands{sweep.graph()};
  std::vector<Expr> built;
  for (const Term& term : expr.terms())
    built.push_back(term.fn == Fn::input ? operands.read(inputs[term.integer]) : rebuild(term, built));
  return sweep.add(Elementwise(built.back()), operands.values, std::move(layers));
}

Replacement reshape_operand(Sweep& sweep, ValueId operand, const Shape& from, const Shape& to) {
  if (from == to) return operand;
  Shape own = sweep.type(operand).shape, shape;
  if (!broadcasts_to(own, from) || product(from) != product(to) || product(from) == 0) return std::nullopt;
  own.insert(own.begin(), from.size() - own.size(), 1);
  // The two shapes are cut into the shortest runs of axes that hold the same elements.
  for (auto start = from.begin(), end = start; end != from.end();) {
    const Shape run(start, ++end);
    Shape other;
    while (shape.size() + other.size() < to.size() && product(other) != product(run))
      other.push_back(to[shape.size() + other.size()]);
    if (product(other) != product(run)) continue;
    const Shape part(own.begin() + (start - from.begin()), own.begin() + (end - from.begin()));
    if (all_equal(part, 1)) {
      std::ranges::fill(other, 1);
    } else if (part != run) {
      return std::nullopt;
    }
    shape.insert(shape.end(), other.begin(), other.end());
    start = end;
  }
  shape.resize(to.size(), 1);
  return sweep.add(Reshape(shape), {operand}, {});
}

Slice slice_along(const Shape& shape, int64_t axis, const Dim& start, const Dim& size) {
  Slice slice;
  slice.starts.assign(shape.size(), 0);
  slice.steps.assign(shape.size(), 1);
  slice.sizes = shape;
  slice.starts[axis] = start;
  slice.sizes[axis] = size;
  return slice;
}

bool is_uniform(const Tensor& tensor) {
  const size_t size = size_of(tensor.dtype());
  return tensor.count() > 0 && std::memcmp(tensor.data(), tensor.data<char>() + size, tensor.bytes() - size) == 0;
}

const Expr* epilogue_of(const Op& op) {
  if (const auto* product = op.as<Product>()) return &product->epilogue;
  return op.as<Normalize>() ? &op.as<Normalize>()->epilogue : nullptr;
}

OpPtr with_epilogue(const Op& op, Expr epilogue) {
  std::unique_ptr<Op> copy = op.clone();
  auto* product = dynamic_cast<Product*>(copy.get());
  (product ? product->epilogue : dynamic_cast<Normalize&>(*copy).epilogue) = std::move(epilogue);
  return copy;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                    [](const Dim& size, const Dim& wanted) { return size == 1 || size == wanted; });
}

bool all_equal(const Shape& dims, int64_t value) {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return dim == value; });
}

double literal_value(const Term& term) { return is_float(term.dtype) ? term.real : static_cast<double>(term.integer); }

}  // namespace burnish::passes
