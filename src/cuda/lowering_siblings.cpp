// Lowers convolutions of one input that differ only in their filters, as the branches of an Inception or CSP block and
// the heads of a detector do. Their results lie side by side, so one convolution with all the filters can make them.
#include <fmt/format.h>

#include <algorithm>

#include "base/message.h"
#include "cuda/product_routes.h"
#include "cuda/tactics/filters.h"
#include "ir/ops/product.h"

namespace burnish::cuda {
namespace {

/// Whether the node at `index` is a plain convolution of `x` that does not fuse with what reads it.
bool may_join(const Lowering& lowering, size_t index, ir::ValueId x) {
  const ir::Graph& graph = lowering.graph;
  const ir::Node& node = graph.nodes[index];
  const auto* conv = node.op->as<ir::Conv>();
  if (!conv || conv->groups != 1 || node.inputs[0] != x || !graph.values[node.inputs[1]].constant) return false;
  const ir::ValueId result = node.outputs[0];
  Sizes by_filter(graph.type(result).rank() - 1, 1);
  by_filter[0] = graph.sizes(result)[1];
  const auto is_by_filter = [&](ir::ValueId id) {
    const std::optional<Tensor>& constant = graph.values[id].constant;
    return constant && constant->count() == by_filter[0] && constant->rank() >= std::ssize(by_filter) &&
           std::ranges::equal(std::span(constant->shape()).last(by_filter.size()), by_filter);
  };
  if (lowering.uses.sole_consumer(result) == index + 1) {
    const ir::Op& next = *graph.nodes[index + 1].op;
    if (next.as<ir::Pool>() || (next.as<ir::Conv>() && next.as<ir::Conv>()->groups > 1)) return false;
  }
  return by_filter[0] > 0 && std::ranges::all_of(std::span(node.inputs).subspan(2), is_by_filter) &&
         !lowering.has_sparse_weights(node);
}

bool are_alike(const Lowering& lowering, const ir::Node& a, const ir::Node& b) {
  const auto window = [&](const ir::Node& node) {
    return std::span(lowering.operand(node.inputs[1]).shape).subspan(2);
  };
  const auto type = [&](ir::ValueId id) { return lowering.operand(id).dtype; };
  const auto storage = [&](ir::ValueId id) { return lowering.graph.values[id].storage; };
  return std::ranges::equal(window(a), window(b)) && std::ranges::equal(a.inputs, b.inputs, {}, type, type) &&
         storage(a.inputs[1]) == storage(b.inputs[1]) && storage(a.outputs[0]) == storage(b.outputs[0]) &&
         allows_tf32(lowering.target, a.layers) == allows_tf32(lowering.target, b.layers) &&
         a.op->text() == b.op->text();
}

/// The node at `index` and the later ones that can join it, in the order that their results are to lie in.
std::vector<size_t> find_siblings(const Lowering& lowering, size_t index) {
  const ir::Graph& graph = lowering.graph;
  const ir::ValueId x = graph.nodes[index].inputs[0];
  if (lowering.uses.consumers[x].size() < 2 || !may_join(lowering, index, x)) return {};
  std::vector<size_t> siblings;
  std::optional<std::pair<size_t, Lowering::Room>> concatenated;
  for (const size_t other : lowering.uses.consumers[x]) {
    if (other < index || lowering.lowered_early.contains(other) || !may_join(lowering, other, x) ||
        (other > index && !are_alike(lowering, graph.nodes[index], graph.nodes[other])))
      continue;
    const Lowering::Room room = lowering.room_beside(graph.nodes[other].outputs[0]);
    if (room == Lowering::Room::any)
      siblings.push_back(other);
    else if (room != Lowering::Room::none && !concatenated)
      concatenated = {other, room};
    else if (other == index)
      return {};
  }
  if (concatenated)
    siblings.insert(concatenated->second == Lowering::Room::before ? siblings.end() : siblings.begin(),
                    concatenated->first);
  return siblings;
}

/// Constants, one after another along their first axis.
Operand stacked(const std::vector<Operand>& parts) {
  Sizes shape = parts[0].shape;
  for (const Operand& part : std::span(parts).subspan(1)) shape[0] += part.shape[0];
  const std::string packing = join(parts, " and ", [](const Operand& part) {
    return fmt::format("{} {}", fmt::ptr(part.memory->source.data()), part.view_name());
  });
  return packed_operand(parts[0].memory->source, packing, parts[0].dtype, shape, [parts, shape] {
    const Tensor all(parts[0].dtype, shape);
    int64_t start = 0;
    for (const Operand& part : parts) {
      restride(all, part.shape, all.strides(), start).copy_from(host_view(part));
      start += part.count();
    }
    return all;
  });
}

ConvProblem joined(const std::vector<ConvProblem>& problems, const Operand& y) {
  const auto stack = [&](const auto& part_of) {
    std::vector<Operand> parts(problems.size());
    std::ranges::transform(problems, parts.begin(), part_of);
    return stacked(parts);
  };
  ConvProblem all = problems[0];
  all.main.w = stack([](const ConvProblem& problem) { return problem.main.w; });
  all.epilogue.y = y;
  for (size_t i = 0; i < all.epilogue.operands.size(); ++i)
    all.epilogue.operands[i] =
        stack([&](const ConvProblem& problem) { return problem.epilogue.operands[i].first_row(); }).broadcast_like(y);
  return all;
}

}  // namespace

std::optional<Stage> lower_siblings(Lowering& lowering, size_t index) {
  const std::vector<size_t> siblings = find_siblings(lowering, index);
  if (siblings.size() < 2) return std::nullopt;
  std::vector<ir::ValueId> results(siblings.size());
  std::ranges::transform(siblings, results.begin(), [&](size_t i) { return lowering.graph.nodes[i].outputs[0]; });
  const Operand y = lowering.place_together(results).moved_last(1);

  std::vector<ConvProblem> problems;
  Layers layers;
  Route apart;
  for (const size_t sibling : siblings) {
    const ir::Node& node = lowering.graph.nodes[sibling];
    problems.push_back(problem_of(lowering, node, lowering.operand(node.outputs[0])));
    apart = std::move(apart) + conv_route(lowering.target, problems.back(), node.layers);
    layers = std::move(layers) + node.layers;
    lowering.lowered_early.insert(sibling);
  }
  return Stage{conv_route(lowering.target, joined(problems, y), layers), std::move(apart)};
}

}  // namespace burnish::cuda
