// From the shapes in the build options to the symbols of an engine.
#include <algorithm>

#include "base/message.h"
#include "engine/shapes.h"
#include "engine/text.h"
#include "ir/specialize.h"

namespace burnish::engine {
namespace {

void check_range(const importer::Input& input, const ShapeRange& range) {
  if (range.min.has_value() != range.max.has_value())
    fail("the shapes for input '{}' need both a minimum and a maximum, or neither", input.name);
  if (input.has_shape && range.opt.size() != input.type.shape.size())
    fail("the shape {} for input '{}' has {} axes, but the model's {} has {}", shape_text(range.opt), input.name,
         range.opt.size(), ir::shape_text(input.type.shape), input.type.shape.size());
  const Sizes &min = range.min ? *range.min : range.opt, &max = range.max ? *range.max : range.opt;
  if (min.size() != range.opt.size() || max.size() != range.opt.size())
    fail("the shapes {}, {} and {} for input '{}' differ in their number of axes", shape_text(min),
         shape_text(range.opt), shape_text(max), input.name);
  for (size_t axis = 0; axis < min.size(); ++axis) {
    if (min[axis] < 0) fail("the shape {} for input '{}' has a negative size", shape_text(min), input.name);
    if (min[axis] > range.opt[axis] || range.opt[axis] > max[axis])
      fail("the shapes for input '{}' must have min <= opt <= max, but axis {} has {}, {} and {}", input.name, axis,
           min[axis], range.opt[axis], max[axis]);
  }
}

void narrow(Bounds& bounds, const Bounds& other) {
  bounds = {std::max(bounds.min, other.min), std::min(bounds.max, other.max)};
}

/// The input's shape under `range`. Each axis that the range speaks of is a symbol, so that it reaches every input
/// that shares it.
ir::Shape apply_range(const importer::Input& input, const ShapeRange& range, Symbols& symbols) {
  check_range(input, range);
  ir::Shape shape;
  for (size_t axis = 0; axis < range.opt.size(); ++axis) {
    const int64_t opt = range.opt[axis];
    const Bounds bounds = range.min ? Bounds{(*range.min)[axis], (*range.max)[axis]} : Bounds{};
    const ir::Dim own = ir::Dim::symbol(fmt::format("{}_{}", input.name, axis));
    ir::Dim dim = input.has_shape ? input.type.shape[axis] : own;
    if (dim.is_constant()) {
      const int64_t declared = dim.value();
      if (declared == opt && (!range.min || bounds.min == bounds.max)) {
        shape.push_back(dim);
        continue;
      }
      if (!range.min)
        fail("the example shape {} for input '{}' does not fit the model's {}", shape_text(range.opt), input.name,
             ir::shape_text(input.type.shape));
      log_message(LogLevel::warning,
                  "the model fixes axis {} of input '{}' at {}; using the shape given instead, which is right only if "
                  "the exporter did not bake that size into a layer",
                  axis, input.name, declared);
    }
    if (!dim.as_symbol()) dim = own;
    Symbol& symbol = symbols[*dim.as_symbol()];
    if (symbol.opt.value_or(opt) != opt)
      fail("the shape {} for input '{}' makes '{}' {}, but it is {} elsewhere", shape_text(range.opt), input.name,
           *dim.as_symbol(), opt, *symbol.opt);
    symbol.opt = opt;
    symbol.has_range |= range.min.has_value();
    narrow(symbol.bounds, bounds);
    shape.push_back(dim);
  }
  return shape;
}

void apply_bounds(const std::map<std::string, Bounds>& limits, ShapeChoice& choice) {
  std::set<std::string> known;
  for (const auto& [name, shape] : choice.shapes)
    for (const ir::Dim& dim : shape) known.merge(dim.symbols());
  for (const auto& [name, bounds] : limits) {
    if (!known.contains(name)) fail("the model has no dynamic axis '{}' to bound; it has {}", name, join(known));
    if (bounds.min < 0 || bounds.min > bounds.max)
      fail("the bounds for '{}' must have 0 <= min <= max, but are {} and {}", name, bounds.min, bounds.max);
    Symbol& symbol = choice.symbols[name];
    if (symbol.opt && (*symbol.opt < bounds.min || *symbol.opt > bounds.max))
      fail("the shapes make '{}' {}, which is outside its bounds {}..{}", name, *symbol.opt, bounds.min, bounds.max);
    narrow(symbol.bounds, bounds);
  }
}

/// Tunes each leading axis that has no example for the size nearest 1.
void guess_batch(const ir::Graph& graph, Symbols& symbols) {
  for (const ir::Port& input : graph.inputs) {
    const ir::Shape& shape = graph.type(input.value).shape;
    if (shape.empty() || !shape[0].as_symbol()) continue;
    Symbol& symbol = symbols.at(*shape[0].as_symbol());
    if (!symbol.opt) symbol.opt = std::clamp<int64_t>(1, symbol.bounds.min, symbol.bounds.max);
  }
}

}  // namespace

ShapeChoice choose_shapes(const std::vector<importer::Input>& inputs, const BuildOptions& options) {
  ShapeChoice choice;
  for (const auto& [name, range] : options.shapes)
    choice.shapes[name] = apply_range(inputs[index_of(inputs, name, "input")], range, choice.symbols);
  for (const importer::Input& input : inputs)
    if (input.has_shape) choice.shapes.try_emplace(input.name, input.type.shape);
  apply_bounds(options.bounds, choice);

  ir::Bindings fixed;
  for (const auto& [name, symbol] : choice.symbols) {
    if (symbol.bounds.min == symbol.bounds.max) fixed[name] = symbol.bounds.min;
  }
  for (auto& [name, shape] : choice.shapes) {
    for (ir::Dim& dim : shape) dim = dim.bind(fixed);
    if (!options.shapes.contains(name) || !options.shapes.at(name).min) continue;
    for (const ir::Dim& dim : shape) {
      if (const auto symbol = dim.as_symbol()) {
        choice.smallest[*symbol] = choice.symbols.at(*symbol).bounds.min;
        choice.largest[*symbol] = choice.symbols.at(*symbol).bounds.max;
      }
    }
  }
  return choice;
}

Symbols settle_symbols(const ir::Graph& graph, const ShapeChoice& choice) {
  Symbols symbols;
  for (const std::string& name : input_symbols(graph))
    symbols[name] = choice.symbols.contains(name) ? choice.symbols.at(name) : Symbol{};

  for (const ir::Bindings& sizes : {example_sizes(symbols), choice.smallest, choice.largest})
    if (!sizes.empty()) specialize_at(graph, sizes, ir::specialize_lightly);
  if (tuned_sizes(symbols)) return symbols;

  Symbols guessed = symbols;
  guess_batch(graph, guessed);
  try {
    if (const auto sizes = tuned_sizes(guessed)) specialize_at(graph, *sizes);
  } catch (const Error& error) {
    // Nobody asked for this size, and the model may well take others.
    log_message(LogLevel::warning, "{}", error.what());
    return symbols;
  }
  return guessed;
}

}  // namespace burnish::engine
