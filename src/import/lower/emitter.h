// What the compositions of core operators that importers share have in common.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace burnish::lower {

/// Appends the nodes of one layer to a graph. The views and `pad` add no node where they would change nothing.
struct Emitter {
  ir::Graph& graph;
  std::vector<std::string> layers;

  /// A copy, since adding a node moves the graph's values.
  ir::Shape shape(ir::ValueId x) const { return graph.type(x).shape; }
  template <class T>
  ir::ValueId add(T op, std::vector<ir::ValueId> inputs) const {
    return graph.add(std::move(op), std::move(inputs), layers);
  }

  ir::ValueId call(ir::Fn fn, std::vector<ir::ValueId> inputs) const;
  /// An i64 scalar.
  ir::ValueId integer(const ir::Dim& value) const;

  ir::ValueId reshape(ir::ValueId x, const ir::Shape& to) const;
  ir::ValueId transpose(ir::ValueId x, const Sizes& order) const;
  ir::ValueId expand(ir::ValueId x, const ir::Shape& to) const;
  ir::ValueId crop(ir::ValueId x, const ir::Shape& starts, const ir::Shape& sizes) const;
  /// Reverses `axes`.
  ir::ValueId flip(ir::ValueId x, const Sizes& axes) const;
  ir::ValueId pad(ir::ValueId x, const ir::Shape& before, const ir::Shape& after, double value = 0) const;
};

}  // namespace burnish::lower
