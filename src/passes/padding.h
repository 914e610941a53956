// The pieces from which `pad_to_bounds` builds a node's work at sizes that do not depend on data.
#pragma once

#include <map>

#include "ir/data_sizes.h"
#include "passes/rewrite.h"

namespace burnish::passes {

/// What is known of the sizes that depend on data, at some point of a sweep.
struct DataSizes {
  struct Count {
    ir::ValueId value;
    /// It does not depend on data.
    ir::Dim bound;
  };
  ir::SymbolSet all;
  /// Those that are read from a tensor, and have a bound.
  std::map<std::string, Count> counts;

  bool varies(const ir::Dim& size) const { return !size.is_constant() && ir::overlap(size.symbols(), all); }
  bool varies(const ir::Shape& shape) const { return ir::overlap(ir::symbols_of(shape), all); }
  /// Whether every symbol of `size` that depends on data is among `counts`.
  bool is_counted(const ir::Dim& size) const;
  /// A size that is never smaller, and does not depend on data.
  std::optional<ir::Dim> bound(const ir::Dim& size) const;
  std::optional<ir::Shape> bound(const ir::Shape& shape) const;
};

/// Adds nodes for one layer. Every size given to it must be counted.
struct Padder {
  Sweep& sweep;
  const DataSizes& sizes;
  Names layers;

  /// A copy, since adding a node moves the graph's values.
  ir::Shape shape(ir::ValueId x) const { return sweep.type(x).shape; }
  template <class T>
  ir::ValueId add(T op, std::vector<ir::ValueId> inputs) const {
    return sweep.add(std::move(op), std::move(inputs), layers);
  }
  ir::ValueId call(ir::Fn fn, const std::vector<ir::ValueId>& inputs) const;
  ir::ValueId cast(ir::ValueId x, DType dtype) const;

  /// The size as an i64 scalar, computed on the device.
  ir::ValueId value_of(const ir::Dim& size) const;
  /// The i64 vector 0, 1, 2... of `count` elements.
  ir::ValueId count_up(const ir::Dim& count) const;
  /// `x`, with the scalar `filler` wherever it lies outside `real`.
  ir::ValueId masked(ir::ValueId x, const ir::Shape& real, ir::ValueId filler) const;
  /// A scalar of the type of `x`. An integer type gives its extremes for the infinities.
  ir::ValueId number_like(ir::ValueId x, double value) const;
  /// The positions of `x` along `axis` that `indices` name, once they are forced into range.
  ir::ValueId take_clamped(ir::ValueId x, int64_t axis, ir::ValueId indices) const;
};

}  // namespace burnish::passes
