#include "engine/shapes.h"

#include "base/message.h"
#include "engine/text.h"
#include "ir/ops/control.h"

namespace burnish {
namespace {

std::string range_text(const Bounds& bounds) {
  return bounds.max == Bounds::unbounded ? fmt::format("{}..", bounds.min)
                                         : fmt::format("{}..{}", bounds.min, bounds.max);
}

std::string axis_text(const Axis& axis) {
  if (!axis.is_dynamic()) return std::to_string(axis.size.value());
  return axis.bounds == Bounds{} ? axis.symbol : axis.symbol + "=" + range_text(axis.bounds);
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  return fmt::format("{} [{}]", to_string(info.dtype), info.shape.empty() ? "" : engine::join(info.shape, axis_text));
}

namespace engine {

std::set<std::string> input_symbols(const ir::Graph& graph) {
  std::set<std::string> names;
  for (const ir::Port& input : graph.inputs)
    for (const ir::Dim& dim : graph.type(input.value).shape) names.merge(dim.symbols());
  return names;
}

ir::Bindings example_sizes(const Symbols& symbols) {
  ir::Bindings sizes;
  for (const auto& [name, symbol] : symbols)
    if (symbol.opt) sizes[name] = *symbol.opt;
  return sizes;
}

std::optional<ir::Bindings> tuned_sizes(const Symbols& symbols) {
  ir::Bindings sizes = example_sizes(symbols);
  if (sizes.size() < symbols.size()) return std::nullopt;
  return sizes;
}

ir::Bindings bind_inputs(const ir::Graph& graph, const Symbols& symbols, std::span<const Tensor> inputs) {
  const auto declared = [&](size_t i) -> const ir::TensorType& { return graph.type(graph.inputs[i].value); };
  const auto refuse = [&](size_t i, const std::string& why) {
    fail("input '{}' has shape {}, but the engine takes {}: {}", graph.inputs[i].name, shape_text(inputs[i].shape()),
         to_string(describe({}, declared(i), symbols)), why);
  };

  ir::Bindings sizes;
  std::map<std::string, size_t> first_input;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Sizes& given = inputs[i].shape();
    if (given.size() != declared(i).shape.size())
      refuse(i, fmt::format("it has {} axes, not {}", given.size(), declared(i).shape.size()));
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const auto name = declared(i).shape[axis].as_symbol();
      if (!name) continue;
      const Bounds& bounds = symbols.at(*name).bounds;
      if (given[axis] < bounds.min || given[axis] > bounds.max)
        refuse(i, fmt::format("axis {} is {}, outside the range {}", axis, given[axis], range_text(bounds)));
      const size_t first = first_input.try_emplace(*name, i).first->second;
      if (const int64_t size = sizes.try_emplace(*name, given[axis]).first->second; size != given[axis])
        refuse(i, fmt::format("axis {} is {}, but '{}' is {} in input '{}'", axis, given[axis], *name, size,
                              graph.inputs[first].name));
    }
  }
  // Only now can an axis that follows from others be checked.
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs[i].shape().size(); ++axis) {
      const ir::Dim expected = declared(i).shape[axis].bind(sizes);
      if (expected != inputs[i].shape()[axis])
        refuse(i, fmt::format("axis {} is {}, not {}", axis, inputs[i].shape()[axis], expected.text()));
    }
  }
  return sizes;
}

ir::Graph specialize_at(const ir::Graph& graph, const ir::Bindings& sizes, decltype(ir::specialize)* specialize) {
  try {
    return specialize(graph, sizes);
  } catch (const Error& error) {
    if (sizes.empty()) throw;
    fail("the model cannot take {}: {}",
         join(sizes, [](const auto& size) { return fmt::format("{} = {}", size.first, size.second); }), error.what());
  }
}

Symbols with_counts(Symbols symbols, const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes)
    if (const auto* read = node.op->as<ir::ReadSize>(); read && !read->bound.empty() && read->bound[0].is_constant())
      symbols[*read->defines[0].as_symbol()] = {{0, read->bound[0].value()}};
  return symbols;
}

TensorInfo describe(std::string name, const ir::TensorType& type, const Symbols& symbols) {
  const ir::Bindings tuned = example_sizes(symbols);
  TensorInfo info{std::move(name), type.dtype};
  for (const ir::Dim& dim : type.shape) {
    Axis& axis = info.shape.emplace_back();
    if (const ir::Dim size = dim.bind(tuned); size.is_constant()) axis.size = size.value();
    if (dim.is_constant()) continue;
    axis.symbol = dim.as_symbol().value_or(dim.text());
    if (dim.as_symbol() && symbols.contains(axis.symbol)) axis.bounds = symbols.at(axis.symbol).bounds;
  }
  return info;
}

}  // namespace engine
}  // namespace burnish
