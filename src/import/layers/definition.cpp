#include "import/layers/definition.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/message.h"
#include "import/lower/axes.h"
#include "import/wts/weights.h"
#include "ir/ops/checks.h"

namespace burnish::nn {
namespace {

ir::ValueId run(const std::string& name, const Definition::Function& function, const Scope& scope) {
  return naming_errors([&] { return fmt::format("layer '{}'", name); }, [&] { return function(scope); });
}

}  // namespace

int64_t Scope::fixed_size(int64_t axis) const {
  axis = lower::resolve_axis(axis, rank());
  const ir::Dim size = shape(x())[axis];
  if (!size.is_constant()) fail("axis {} of its input {} must have a fixed size", axis, ir::shape_text(shape(x())));
  return size.value();
}

int64_t Scope::spatial_axes() const { return ir::spatial_axes(shape(x())); }

Sizes Scope::each(std::string_view what, const PerAxis& numbers, int64_t least) const {
  const int64_t axes = spatial_axes();
  Sizes values = numbers.values.size() == 1 ? Sizes(axes, numbers.values[0]) : numbers.values;
  if (values.size() != axes || std::ranges::min(values) < least) {
    fail("its {} is {}, but must be one number of at least {}, or one for each of its input's {} spatial axes", what,
         ir::shape_text(ir::to_shape(numbers.values)), least, axes);
  }
  return values;
}

ir::Sliding Scope::sliding(const PerAxis& stride, const PerAxis& padding, const PerAxis& dilation) const {
  const ir::Shape pads = ir::to_shape(each("padding", padding, 0));
  return {each("stride", stride, 1), each("dilation", dilation, 1), pads, pads};
}

ir::ValueId Scope::weight(const std::string& name, const Sizes& shape, DType dtype) const {
  const ir::ValueId id = graph.add_constant(wts::take(weights, name, dtype, shape), name);
  graph.values[id].origins = {name};
  used.insert(name);
  return id;
}

Value Definition::append(Layer layer) {
  static std::atomic<uint64_t> last_id = 0;
  layer.id = ++last_id;
  Value value{.dtype = layer.type.dtype, .id = layer.id};
  for (const ir::Dim& size : layer.type.shape) {
    value.shape.push_back(size.is_constant() ? Axis{.size = size.value()}
                                             : Axis{.symbol = size.as_symbol().value_or(size.text())});
  }
  positions_[layer.name] = layers_.size();
  layers_.push_back(std::move(layer));
  return value;
}

void Definition::require_free(const std::string& name) const {
  if (name.empty()) fail("a name cannot be empty");
  if (positions_.contains(name)) fail("the network already has a layer or input called '{}'", name);
}

Value Definition::add_input(const std::string& name, ir::TensorType type) {
  require_free(name);
  return append({name, std::move(type)});
}

Value Definition::add(const std::string& name, const std::vector<Value>& inputs, Function function) {
  Layer layer{.name = name, .function = std::move(function)};
  for (int number = 2; positions_.contains(layer.name); ++number) layer.name = fmt::format("{}#{}", name, number);
  require_free(layer.name);

  ir::Graph graph;
  std::set<std::string> used;
  Scope scope{{graph}, {}, weights_, used};
  for (const Value& input : inputs) {
    const Layer& source = layers_[layer.inputs.emplace_back(position(input))];
    scope.inputs.push_back(graph.add_input(source.name, source.type));
  }
  layer.type = graph.type(run(layer.name, layer.function, scope));
  used_.merge(used);
  return append(std::move(layer));
}

Value Definition::add_unnamed(std::string_view kind, const std::vector<Value>& inputs, Function function) {
  return add(fmt::format("{}_{}", kind, layers_.size()), inputs, std::move(function));
}

void Definition::rename(const Value& value, const std::string& name) {
  const size_t index = position(value);
  if (layers_[index].name == name) return;
  require_free(name);
  positions_.erase(std::exchange(layers_[index].name, name));
  positions_[name] = index;
}

void Definition::mark(size_t layer, const std::string& name) {
  if (name.empty()) fail("an output needs a name");
  const auto same = std::ranges::find(outputs_, name, &Output::name);
  if (same == outputs_.end()) return outputs_.push_back({name, layer});
  if (same->layer != layer) fail("the network already has an output called '{}'", name);
}

size_t Definition::position(const Value& value) const {
  const auto found = std::ranges::lower_bound(layers_, value.id, {}, &Layer::id);
  if (found == layers_.end() || found->id != value.id) fail("the value given does not belong to this network");
  return found - layers_.begin();
}

size_t Definition::position(const std::string& name) const {
  if (const auto output = std::ranges::find(outputs_, name, &Output::name); output != outputs_.end()) {
    return output->layer;
  }
  if (!positions_.contains(name)) fail("the network has no layer or output called '{}'", name);
  return positions_.at(name);
}

std::vector<importer::Input> Definition::inputs() const {
  std::vector<importer::Input> result;
  for (const Layer& layer : layers_) {
    if (!layer.function) result.push_back({layer.name, layer.type});
  }
  return result;
}

std::vector<Definition::Output> Definition::chosen_outputs(const importer::Request& request) const {
  std::vector<Output> chosen;
  chosen.reserve(request.outputs.size());
  for (const std::string& name : request.outputs) chosen.push_back({name, position(name)});
  if (chosen.empty() && outputs_.empty()) fail("the network has no outputs; call mark_output");
  return chosen.empty() ? outputs_ : chosen;
}

ir::Graph Definition::import(const importer::Request& request) const {
  const std::vector<Output> outputs = chosen_outputs(request);
  if (const auto unused = wts::left_over(weights_, used_); !unused.empty()) {
    log_message(LogLevel::warning, "no layer uses {} from {}", wts::list_names(unused), wts::subject(weights_));
  }
  std::vector<bool> needed(layers_.size());
  for (const Output& output : outputs) needed[output.layer] = true;
  for (size_t i = layers_.size(); i-- > 0;) {
    if (!layers_[i].function && request.outputs.empty()) needed[i] = true;
    for (const size_t input : layers_[i].inputs) needed[input] = needed[input] || needed[i];
  }

  ir::Graph graph;
  std::set<std::string> used;
  std::vector<ir::ValueId> values(layers_.size());
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    if (!needed[i]) continue;
    if (!layer.function) {
      const ir::Shape& shape = request.shapes.contains(layer.name) ? request.shapes.at(layer.name) : layer.type.shape;
      values[i] = graph.add_input(layer.name, {layer.type.dtype, shape});
      continue;
    }
    Scope scope{{graph, {layer.name}}, {}, weights_, used};
    for (const size_t input : layer.inputs) scope.inputs.push_back(values[input]);
    values[i] = run(layer.name, layer.function, scope);
    if (std::string& name = graph.values[values[i]].name; name.empty()) name = layer.name;
  }
  for (const Output& output : outputs) graph.outputs.push_back({output.name, values[output.layer]});
  if (request.provenance != nullptr) {
    *request.provenance = {.folds = {.values = graph.values}, .trained = used, .is_exact = true};
    for (const auto& [name, tensor] : weights_.tensors) request.provenance->known.insert(name);
  }
  return graph;
}

}  // namespace burnish::nn
