// Makes layers of a model that was exported in a narrow float compute in f32.
#include "base/dtype.h"
#include "ir/expr.h"
#include "passes/pipeline.h"
#include "passes/retype.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Not FP8, whose rounding is a part of the model.
bool is_half(DType dtype) { return is_narrow_float(dtype) && !is_8bit(dtype); }

}  // namespace

void widen_precision(Graph& graph) {
  retype_to_f32(graph, is_half, [](const Node&) { return true; });
}

std::vector<KeptWide> widen_layers(Graph& graph, const std::vector<std::string>& globs) {
  const auto reason = [&](const Node& node) -> std::optional<std::string> {
    for (const std::string& glob : globs)
      if (auto match = match_layers(node, glob)) return match;
    return {};
  };
  std::vector<KeptWide> kept;
  for (const Node& node : retype_to_f32(graph, is_half, [&](const Node& node) { return reason(node).has_value(); }))
    if (kept.empty() || kept.back().layer != node.layers.front()) kept.push_back({node.layers.front(), *reason(node)});
  return kept;
}

}  // namespace burnish::passes
