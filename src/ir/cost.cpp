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

double count(std::span<const int64_t> shape) { return static_cast<double>(element_count(shape)); }

double elements(const Graph& graph, const std::vector<ValueId>& values) {
  double sum = 0;
  for (const ValueId id : values) sum += count(graph.sizes(id));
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

double operations(const Graph& graph, const Node& node) {
  const auto input = [&](int index) { return graph.sizes(node.inputs[index]); };
  const double outputs = count(graph.sizes(node.outputs[0]));
  if (outputs == 0) return 0;
  if (node.op->as<Conv>()) return 2 * outputs * count(input(1)) / input(1)[0];
  if (node.op->as<MatMul>()) return 2 * outputs * input(0).back();
  if (node.op->as<Attention>()) return 2 * (count(input(0)) + outputs) * input(1).end()[-2];
  return 0;
}

bool affords_folding(const Graph& graph, const Node& node) {
  const double values = elements(graph, node.inputs) + elements(graph, node.outputs);
  return Allowance::affords(steps(graph, node) + values * sizeof(double));
}

void spend_on_folding(const Graph& graph, const Node& node) { Allowance::spend(steps(graph, node)); }

}  // namespace burnish::ir
