// Which channels of a graph are coupled: those that can only be removed together.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace burnish::passes {

/// A product of floats with constant weights, by how its filters meet its input's channels.
enum class Filtering { other, dense, depthwise };
Filtering filtering_of(const ir::Graph& graph, const ir::Node& node);

/// The axis of a product's input and result that holds their channels.
int channel_axis(const ir::Graph& graph, const ir::Node& product);

/// A dense product starts a group of channels. Nodes that treat each channel alone pass it on, those that combine
/// tensors elementwise merge their groups, and a dense product that reads it ends it.
struct Channels {
  struct Group {
    int64_t width = 0;
    /// Whether something needs all of it: an output, or a node that mixes channels in another way.
    bool is_fixed = false;
  };
  struct Channel {
    int group = 0;
    int64_t index = 0;
  };
  struct Layout {
    int axis = -1;
    /// For each position along `axis`, or empty if the value is not followed. Flattening repeats a channel.
    std::vector<Channel> positions;
  };
  /// For each channel of each group, whether it stays.
  using Choice = std::vector<std::vector<bool>>;

  std::vector<Group> groups;
  /// By value.
  std::vector<Layout> layouts;

  /// The groups in the graph's outputs are fixed, as are those of the products that `may_change` refuses.
  explicit Channels(const ir::Graph& graph, const std::function<bool(const ir::Node&)>& may_change = {});

  Choice all() const;
  /// The positions of a followed value that stay.
  Sizes kept(ir::ValueId value, const Choice& choice) const;
  bool shrinks(ir::ValueId value, const Choice& choice) const;
};

/// Tensor cores want a group of `width` channels to keep a multiple of this.
constexpr int64_t channel_multiple(int64_t width) { return width > 32 ? 16 : 8; }

/// The axis of an operand of `rank` that broadcasts to `axis` of a result of `result_rank`. Negative if it has none.
constexpr int operand_axis(int axis, int result_rank, int rank) { return axis - (result_rank - rank); }

/// The `positions` along one axis of a contiguous tensor.
Tensor take(const Tensor& tensor, int axis, std::span<const int64_t> positions);
/// The same for a constant that broadcasts to a result of `result_rank`. One that repeats along `axis` is unchanged.
Tensor take_operand(const Tensor& operand, int axis, int result_rank, std::span<const int64_t> positions);

}  // namespace burnish::passes
