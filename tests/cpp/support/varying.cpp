#include "support/varying.h"

#include <algorithm>

#include "ir/ops/product.h"

namespace burnish::testing {

std::vector<uint64_t> pretend_varying(const ir::Graph& graph, bool fixed_channels) {
  const bool has_conv = std::ranges::any_of(graph.nodes, [](const ir::Node& node) { return node.op->as<ir::Conv>(); });
  std::vector<uint64_t> varying;
  for (const ir::Value& value : graph.values) {
    const int rank = value.type.rank();
    const uint64_t channels = rank == 0 ? 0 : 1U << (has_conv && rank > 1 ? 1 : rank - 1);
    varying.push_back(value.constant ? 0 : ((1U << rank) - 1) & ~(fixed_channels ? channels : 0));
  }
  return varying;
}

}  // namespace burnish::testing
