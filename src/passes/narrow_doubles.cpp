// Makes a model that was exported in f64 compute in f32, from which `lower_precision` can go on.
#include <algorithm>
#include <set>

#include "ir/ops/custom.h"
#include "ir/ops/view.h"
#include "passes/float_range.h"
#include "passes/pipeline.h"
#include "passes/retype.h"

namespace burnish::passes {
namespace {

using namespace ir;

bool is_double(DType dtype) { return dtype == DType::f64; }

/// A model that also takes or gives other floats has f64 only where it needs the digits.
bool is_double_model(const Graph& graph) {
  std::set<DType> floats;
  for (const auto* ports : {&graph.inputs, &graph.outputs})
    for (const Port& port : *ports)
      if (const DType dtype = graph.type(port.value).dtype; is_float(dtype)) floats.insert(dtype);
  return floats == std::set{DType::f64};
}

bool fits_f32(double peak) {
  const FloatRange range = FloatRange::of(DType::f32);
  return !range.overflows(peak) && !range.underflows(peak);
}

bool needs_double(const Graph& graph, const Node& node) {
  const auto is_bit_cast = [](const Term& term) { return term.fn == Fn::to_bits || term.fn == Fn::from_bits; };
  const auto is_out_of_range = [&](ValueId input) {
    const auto& constant = graph.values[input].constant;
    return constant && is_double(constant->dtype()) && !fits_f32(peak_magnitude(*constant));
  };
  return node.op->as<Custom>() || std::ranges::any_of(terms_of(node), is_bit_cast) ||
         !fits_f32(peak_literal(terms_of(node))) || std::ranges::any_of(node.inputs, is_out_of_range);
}

/// Those that take or give f64. Any other layer has it inside only to be exact, as a convolution of integers does.
std::set<std::string> double_layers(const Graph& graph) {
  std::vector<std::set<std::string>> users(graph.values.size());
  for (const Node& node : graph.nodes)
    for (const auto* values : {&node.inputs, &node.outputs})
      for (const ValueId value : *values)
        if (is_double(graph.type(value).dtype) && !graph.values[value].constant) users[value].insert(name_of(node));
  std::set<std::string> layers;
  for (const std::set<std::string>& names : users)
    if (names.size() > 1) layers.insert(names.begin(), names.end());
  for (const auto* ports : {&graph.inputs, &graph.outputs})
    for (const Port& port : *ports) layers.insert(users[port.value].begin(), users[port.value].end());
  return layers;
}

}  // namespace

void narrow_doubles(Graph& graph) {
  if (!is_double_model(graph)) return;
  if (std::ranges::any_of(graph.nodes, [&](const Node& node) { return needs_double(graph, node); })) return;
  const std::set<std::string> layers = double_layers(graph);
  retype_to_f32(graph, is_double, [&](const Node& node) { return layers.contains(name_of(node)); });
}

std::vector<KeptWide> find_double_layers(const Graph& graph) {
  const auto holds_doubles = [&](ValueId value) { return is_double(graph.type(value).dtype); };
  std::vector<KeptWide> found;
  std::set<std::string> seen;
  for (const Node& node : graph.nodes)
    if (!node.op->as<ViewOp>() && std::ranges::any_of(node.inputs, holds_doubles) &&
        std::ranges::any_of(node.outputs, holds_doubles) && seen.insert(name_of(node)).second)
      found.push_back({name_of(node), "it computes in float64"});
  return found;
}

}  // namespace burnish::passes
