#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

constexpr size_t kSmallBytes = 256;

void merge_constants(Graph& graph) {
  std::map<std::tuple<DType, Sizes, std::string_view, const void*>, ValueId> seen;
  std::set<ValueId> merged;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) {
      const std::optional<Tensor>& constant = graph.values[input].constant;
      if (!constant) continue;
      const bool is_small = constant->bytes() <= kSmallBytes;
      const std::string_view bytes(constant->data<char>(), is_small ? constant->bytes() : 0);
      const void* memory = is_small ? nullptr : constant->data();
      const ValueId first =
          seen.try_emplace({constant->dtype(), constant->shape(), bytes, memory}, input).first->second;
      if (first == input) continue;
      if (merged.insert(input).second)
        std::ranges::copy(graph.values[input].origins, std::back_inserter(graph.values[first].origins));
      input = first;
    }
  }
  for (const auto& [key, first] : seen) graph.values[first].origins = joined({}, graph.values[first].origins);
}

}  // namespace

void merge_duplicates(Graph& graph) {
  merge_constants(graph);
  std::map<std::pair<std::vector<ValueId>, std::string>, ValueId> seen;
  Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
    const auto [entry, is_first] = seen.try_emplace({node.inputs, node.op->text()}, node.outputs[0]);
    if (is_first) return std::nullopt;
    sweep.cover(entry->second, node.layers);
    return entry->second;
  });
}

}  // namespace burnish::passes
