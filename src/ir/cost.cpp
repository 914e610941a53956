#include "ir/cost.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/allowance.h"
#include "ir/ops/attention.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/ordered.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"

namespace burnish::ir {
namespace {

double elements(const Graph& graph, const std::vector<ValueId>& values) {
  double sum = 0;
  for (const ValueId id : values) sum += count_at(graph.type(id).shape, {});
  return sum;
}

/// The reference takes about as long for one of these as to fill a byte of new memory.
double steps(const Graph& graph, const Node& node) {
  const double inputs = elements(graph, node.inputs), outputs = elements(graph, node.outputs);
  double for_each_output = 1;
  if (const auto* map = node.op->as<Elementwise>()) for_each_output = std::ssize(map->expr.terms());
  if (const auto* pool = node.op->as<Pool>())
    for_each_output =
        std::min(inputs, std::accumulate(pool->window.begin(), pool->window.end(), 1.0, std::multiplies()));
  if (node.op->as<NonMaxSuppression>()) for_each_output = inputs;
  return inputs + outputs * for_each_output + operations(graph, node);
}

}  // namespace

double count_at(const Shape& shape, const Bindings& sizes) {
  double count = 1;
  for (const Dim& dim : shape)
    if (const Dim size = dim.bind(sizes); size.is_constant()) count *= static_cast<double>(size.value());
  return count;
}

double operations(const Graph& graph, const Node& node, const Bindings& sizes) {
  if (!node.op->as<Product>() && !node.op->as<Attention>()) return 0;
  const Shape &first = graph.type(node.inputs[0]).shape, &second = graph.type(node.inputs[1]).shape;
  const double outputs = count_at(graph.type(node.outputs[0]).shape, sizes);
  if (outputs == 0) return 0;
  if (node.op->as<Conv>()) return 2 * outputs * count_at({second.begin() + 1, second.end()}, sizes);
  if (node.op->as<MatMul>()) return 2 * outputs * count_at({first.back()}, sizes);
  return 2 * (count_at(first, sizes) + outputs) * count_at({second.end()[-2]}, sizes);
}

size_t constant_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.constant ? value.constant->bytes() : 0;
  return bytes;
}

bool affords_folding(const Graph& graph, const Node& node) {
  const double values = elements(graph, node.inputs) + elements(graph, node.outputs);
  return Allowance::affords(steps(graph, node) + values * sizeof(double));
}

void spend_on_folding(const Graph& graph, const Node& node) { Allowance::spend(steps(graph, node)); }

}  // namespace burnish::ir
