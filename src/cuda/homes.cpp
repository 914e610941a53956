#include "cuda/homes.h"

#include <algorithm>

#include "base/indexing.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/resize.h"

namespace burnish::cuda {
namespace {

const ir::Node* maker_of(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id) {
  return uses.producer[id] < 0 ? nullptr : &graph.nodes[uses.producer[id]];
}

bool writes_any_layout(const ir::Node* maker) {
  return maker && (maker->op->as<ir::Product>() || maker->op->as<ir::Elementwise>() || maker->op->as<ir::Pool>() ||
                   maker->op->as<ir::Resize>() || maker->op->as<ir::Reshape>());
}

/// If the first few of `parts` are the slices that some value was split into, gives that value and their number.
std::optional<std::pair<ir::ValueId, size_t>> unsplit(const ir::Graph& graph, const ir::Uses& uses,
                                                      std::span<const ir::ValueId> parts, int64_t axis) {
  std::optional<ir::ValueId> source;
  int64_t end = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const ir::Node* node = maker_of(graph, uses, parts[i]);
    const auto* slice = node ? node->op->as<ir::Slice>() : nullptr;
    if (!slice || source.value_or(node->inputs[0]) != node->inputs[0] || slice->starts[axis] != end ||
        std::ranges::any_of(slice->steps, [](int64_t step) { return step != 1; }))
      break;
    source = node->inputs[0];
    Sizes covered = graph.sizes(parts[i]);
    covered[axis] = end += covered[axis];
    if (covered == graph.sizes(*source)) return std::pair(*source, i + 1);
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> Home::inner_axis(const ir::Graph& graph, int64_t inner_axis) const {
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    const Sizes from = graph.sizes((*view)->inputs[0]), to = graph.sizes((*view)->outputs[0]);
    if (const auto* transpose = (*view)->op->as<ir::Transpose>()) {
      inner_axis = std::ranges::find(transpose->order, inner_axis) - transpose->order.begin();
    } else if (inner_axis + 1 == std::ssize(from)) {
      inner_axis = std::ssize(to) - 1;
    } else if (inner_axis >= std::ssize(to) || to[inner_axis] != from[inner_axis]) {
      return std::nullopt;
    }
  }
  return inner_axis;
}

std::optional<ir::Strided> Home::layout(const ir::Graph& graph, const ir::Strided& in) const {
  std::optional<ir::Strided> result = ir::Strided{shape, in.strides, in.offset + start * in.strides[axis]};
  for (const ir::Node* view : views) {
    if (const auto* transpose = view->op->as<ir::Transpose>()) {
      result = ir::Transpose(inverse_order(transpose->order)).view(*result);
    } else if (result = ir::Reshape(graph.type(view->inputs[0]).shape).view(*result); !result) {
      break;
    }
  }
  return result;
}

std::unordered_map<ir::ValueId, Home> find_homes(const ir::Graph& graph, const ir::Uses& uses) {
  std::vector<const ir::Node*> joins;
  for (const ir::Node& node : graph.nodes)
    if (node.op->as<ir::Concat>()) joins.push_back(&node);
  std::ranges::stable_sort(joins, std::greater{}, [](const ir::Node* node) { return node->inputs.size(); });

  std::unordered_map<ir::ValueId, Home> homes;
  for (const ir::Node* join : joins) {
    const int64_t axis = join->op->as<ir::Concat>()->axis;
    int64_t start = 0;
    for (std::span<const ir::ValueId> parts = join->inputs; !parts.empty();) {
      auto [value, count] = unsplit(graph, uses, parts, axis).value_or(std::pair(parts[0], 1));
      Home home{join->outputs[0], graph.sizes(value), axis, start};
      bool has_one_reader = count == 1 && uses.sole_consumer(value) >= 0;
      const auto add = [&](ir::ValueId id) {
        home.is_private = has_one_reader && writes_any_layout(maker_of(graph, uses, id));
        if (home.is_private || !uses.is_output[home.whole]) homes.try_emplace(id, home);
      };
      for (const ir::Node* view = maker_of(graph, uses, value);
           view && (view->op->as<ir::Transpose>() || view->op->as<ir::Reshape>());
           view = maker_of(graph, uses, value)) {
        // A reshape may have to copy, and then it makes the value itself.
        if (view->op->as<ir::Reshape>()) add(value);
        home.views.push_back(view);
        value = view->inputs[0];
        has_one_reader &= uses.sole_consumer(value) >= 0;
      }
      start += home.shape[axis];
      add(value);
      parts = parts.subspan(count);
    }
  }
  return homes;
}

std::optional<ir::Strided> side_by_side(std::span<const Operand> parts, int64_t axis) {
  ir::Strided whole = parts[0];
  for (const Operand& part : parts.subspan(1)) {
    if (part.memory != parts[0].memory || part.strides != whole.strides ||
        part.offset != whole.offset + whole.shape[axis] * whole.strides[axis])
      return std::nullopt;
    whole.shape[axis] += part.shape[axis];
  }
  return whole;
}

}  // namespace burnish::cuda
