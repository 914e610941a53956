#include "burnish/inspect.h"

#include "engine/engine.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/view.h"
#include "passes/rewrite.h"

namespace burnish {
namespace {

std::vector<std::string> functions_of(const ir::Op& op) {
  ir::Expr expr;
  if (const auto* elementwise = op.as<ir::Elementwise>()) expr = elementwise->expr;
  if (const ir::Expr* epilogue = passes::epilogue_of(op)) expr = *epilogue;
  std::vector<std::string> names;
  for (const ir::Term& term : expr.terms())
    if (term.fn != ir::Fn::input && term.fn != ir::Fn::literal) names.emplace_back(to_string(term.fn));
  return names;
}

GraphInfo describe(const ir::Graph& graph) {
  GraphInfo info;
  for (const ir::Value& value : graph.values) {
    info.values.push_back({value.name, value.type.dtype, value.storage, {}, value.constant.has_value()});
    for (const ir::Dim& dim : value.type.shape) info.values.back().shape.push_back(dim.text());
  }
  for (const ir::Node& node : graph.nodes) {
    info.nodes.push_back({std::string(node.op->name()), functions_of(*node.op), node.op->text(),
                          node.op->as<ir::ViewOp>() != nullptr, node.layers, node.inputs, node.outputs});
  }
  for (const ir::Port& port : graph.inputs) info.inputs.push_back({port.name, port.value});
  for (const ir::Port& port : graph.outputs) info.outputs.push_back({port.name, port.value});
  return info;
}

}  // namespace

GraphInfo inspect(const Network& network, const BuildOptions& options) {
  return describe(engine::import_network(network, options).graph);
}

GraphInfo inspect(const Engine& engine) { return describe(engine.impl().program.graph); }

}  // namespace burnish
