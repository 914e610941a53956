// Softmax and its logarithm, spelled as ONNX's functions spell them. One operator reads its input less often, and keeps
// the digits of a small log-probability, which the logarithm of a rounded sum loses.
#include "ir/ops/elementwise.h"
#include "ir/ops/reduce.h"
#include "passes/passes.h"
#include "passes/site.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// The node that makes `site`, if it reduces `source` along one axis.
const Node* reduction_of(const Sweep& sweep, const Site& site, ReduceKind kind, const Site& source) {
  const Node* node = site.producer<Reduce>();
  if (!node) return nullptr;
  const auto& op = *node->op->as<Reduce>();
  return op.kind == kind && op.axes.size() == 1 && Site(sweep, node->inputs[0]) == source ? node : nullptr;
}

Replacement recognize(Sweep& sweep, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  if (!elementwise) return std::nullopt;
  const Site result(sweep, node, static_cast<int>(elementwise->expr.terms().size()) - 1);
  const bool log = result.is(Fn::sub) && result.arg(1).is(Fn::log);
  if (!log && !result.is(Fn::div)) return std::nullopt;
  const Site total = log ? result.arg(1).arg(0) : result.arg(1);
  if (!total.producer<Reduce>()) return std::nullopt;
  const Site powers(sweep, total.producer<Reduce>()->inputs[0]);
  if (!powers.is(Fn::exp) || !powers.arg(0).is(Fn::sub)) return std::nullopt;
  const Site shifted = powers.arg(0), x = shifted.arg(0);
  const Node* sum = reduction_of(sweep, total, ReduceKind::sum, powers);
  const Node* peak = reduction_of(sweep, shifted.arg(1), ReduceKind::max, x);
  if (!sum || !peak || result.arg(0) != (log ? shifted : powers)) return std::nullopt;
  const Sizes& axes = sum->op->as<Reduce>()->axes;
  if (axes != peak->op->as<Reduce>()->axes || sweep.type(peak->inputs[0]) != sweep.type(sum->inputs[0]))
    return std::nullopt;
  Names layers;
  for (const Site& site : {shifted.arg(1), shifted, powers, total, result.arg(1), result})
    layers = joined(std::move(layers), site.layers());
  return sweep.add(Softmax(axes[0], log), {peak->inputs[0]}, layers);
}

}  // namespace

void recognize_softmax(Graph& graph) { Sweep::run(graph, recognize); }

}  // namespace burnish::passes
