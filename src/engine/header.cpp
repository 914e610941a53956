#include "engine/header.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/dtype.h"
#include "base/message.h"
#include "burnish/proto/engine.pb.h"
#include "engine/blueprint.h"

namespace burnish::engine {
namespace {

template <class From, class Repeated>
void append(const From& items, Repeated* to) {
  to->Add(items.begin(), items.end());
}

template <class Repeated>
auto to_vector(const Repeated& items) {
  return std::vector<typename Repeated::value_type>(items.begin(), items.end());
}

void write_shape(const ir::Shape& shape, format::Shape* to) {
  for (const ir::Dim& dim : shape) to->add_dims(dim.text());
}

ir::Shape read_shape(const format::Shape& from) {
  ir::Shape shape;
  for (const std::string& dim : from.dims()) shape.push_back(ir::Dim::parse(dim));
  return shape;
}

struct AttributeWriter {
  format::Attribute& to;

  void operator()(const bool* value) const { to.set_flag(*value); }
  void operator()(const int64_t* value) const { to.set_integer(*value); }
  void operator()(const double* value) const { to.set_real(*value); }
  void operator()(const Sizes* value) const { append(*value, to.mutable_integers()->mutable_values()); }
  void operator()(const ir::Shape* value) const { write_shape(*value, to.mutable_shape()); }
  void operator()(const ir::Expr* value) const { to.set_expression(value->empty() ? "" : value->text()); }
  void operator()(const std::string* value) const { to.set_text(*value); }
  void operator()(const std::vector<double>* value) const { append(*value, to.mutable_reals()->mutable_values()); }
  void operator()(const ir::Choice& value) const { to.set_choice(std::string(value.names[value.get()])); }
};

/// Each gives whether `from` holds a value of the field's kind.
struct AttributeReader {
  const format::Attribute& from;

  bool operator()(bool* value) const {
    *value = from.flag();
    return is(format::Attribute::kFlag);
  }
  bool operator()(int64_t* value) const {
    *value = from.integer();
    return is(format::Attribute::kInteger);
  }
  bool operator()(double* value) const {
    *value = from.real();
    return is(format::Attribute::kReal);
  }
  bool operator()(Sizes* value) const {
    *value = to_vector(from.integers().values());
    return is(format::Attribute::kIntegers);
  }
  bool operator()(ir::Shape* value) const {
    *value = read_shape(from.shape());
    return is(format::Attribute::kShape);
  }
  bool operator()(ir::Expr* value) const {
    *value = from.expression().empty() ? ir::Expr() : ir::Expr::parse(from.expression());
    return is(format::Attribute::kExpression);
  }
  bool operator()(std::string* value) const {
    *value = from.text();
    return is(format::Attribute::kText);
  }
  bool operator()(std::vector<double>* value) const {
    *value = to_vector(from.reals().values());
    return is(format::Attribute::kReals);
  }
  bool operator()(const ir::Choice& value) const {
    const auto found = std::ranges::find(value.names, from.choice());
    if (found == value.names.end()) return false;
    value.set(static_cast<int>(found - value.names.begin()));
    return true;
  }
  bool is(format::Attribute::ValueCase kind) const { return from.value_case() == kind; }
};

void write_node(const ir::Node& node, format::Node& to) {
  const auto op = node.op->clone();
  to.set_op(std::string(op->name()));
  for (const ir::Attribute& attribute : op->attributes()) {
    format::Attribute& saved = *to.add_attributes();
    saved.set_name(std::string(attribute.name));
    std::visit(AttributeWriter{saved}, attribute.field);
  }
  append(node.inputs, to.mutable_inputs());
  append(node.outputs, to.mutable_outputs());
  append(node.layers, to.mutable_layers());
}

/// An attribute that the file lacks keeps its default, which is how older files go on opening.
ir::Node read_node(const format::Node& from) {
  std::unique_ptr<ir::Op> op = ir::make_op(from.op());
  const std::vector<ir::Attribute> attributes = op->attributes();
  for (const format::Attribute& saved : from.attributes()) {
    const auto attribute = std::ranges::find(attributes, saved.name(), &ir::Attribute::name);
    if (attribute == attributes.end()) fail("{} has an unknown attribute '{}'", from.op(), saved.name());
    if (!std::visit(AttributeReader{saved}, attribute->field))
      fail("{} has an unknown value for its attribute '{}'", from.op(), saved.name());
  }
  return {std::move(op), to_vector(from.inputs()), to_vector(from.outputs()), to_vector(from.layers())};
}

/// Lays constants end to end. Those that share their memory share their place.
class WeightWriter {
 public:
  explicit WeightWriter(std::vector<std::string_view>& pieces) : pieces_(pieces) {}

  uint64_t add(const Tensor& constant) {
    const std::string_view bytes(constant.data<const char>(), constant.bytes());
    if (bytes.empty()) return 0;
    const auto [place, is_new] = offsets_.try_emplace({bytes.data(), bytes.size()}, size_);
    if (is_new) {
      pieces_.insert(pieces_.end(), {bytes, padding(bytes.size())});
      size_ += bytes.size() + pieces_.back().size();
    }
    return place->second;
  }

 private:
  std::vector<std::string_view>& pieces_;
  std::map<std::pair<const void*, size_t>, uint64_t> offsets_;
  uint64_t size_ = 0;
};

void write_value(const ir::Value& value, WeightWriter& weights, format::Value& to) {
  to.set_name(value.name);
  to.set_dtype(std::string(to_string(value.type.dtype)));
  write_shape(value.type.shape, to.mutable_shape());
  to.set_storage(std::string(to_string(value.storage)));
  if (value.constant) to.set_offset(weights.add(*value.constant));
  append(value.origins, to.mutable_origins());
}

ir::Value read_value(const format::Value& from, std::string_view weights, const std::shared_ptr<void>& owner) {
  ir::Value value{.name = from.name(),
                  .type = {parse_dtype(from.dtype()), read_shape(from.shape())},
                  .storage = parse_dtype(from.storage()),
                  .origins = to_vector(from.origins())};
  if (!from.has_offset()) return value;
  Sizes sizes = ir::to_sizes(value.type.shape);
  if (from.offset() % kWeightAlignment != 0 || from.offset() > weights.size() ||
      static_cast<uint64_t>(element_count(sizes)) > (weights.size() - from.offset()) / size_of(value.storage))
    fail("constant '{}' lies outside the weights", value.name);
  value.constant =
      Tensor::view(const_cast<char*>(weights.data()) + from.offset(), value.storage, std::move(sizes), {}, {}, owner);
  return value;
}

void write_port(const ir::Port& port, format::Port& to) {
  to.set_name(port.name);
  to.set_value(port.value);
}

void write_graph(const ir::Graph& graph, WeightWriter& weights, format::Graph& to) {
  for (const ir::Value& value : graph.values) write_value(value, weights, *to.add_values());
  for (const ir::Node& node : graph.nodes) write_node(node, *to.add_nodes());
  for (const ir::Port& port : graph.inputs) write_port(port, *to.add_inputs());
  for (const ir::Port& port : graph.outputs) write_port(port, *to.add_outputs());
}

ir::Graph read_graph(const format::Graph& from, std::string_view weights, const std::shared_ptr<void>& owner) {
  ir::Graph graph;
  for (const format::Value& value : from.values()) graph.values.push_back(read_value(value, weights, owner));
  for (const format::Node& node : from.nodes()) graph.nodes.push_back(read_node(node));
  for (const format::Port& port : from.inputs()) graph.inputs.push_back({port.name(), port.value()});
  for (const format::Port& port : from.outputs()) graph.outputs.push_back({port.name(), port.value()});
  graph.verify();
  return graph;
}

void write_symbol(const std::string& name, const Symbol& symbol, format::Symbol& to) {
  to.set_name(name);
  to.set_min(symbol.bounds.min);
  to.set_max(symbol.bounds.max);
  if (symbol.opt) to.set_opt(*symbol.opt);
  if (symbol.has_range) to.set_has_range(true);
}

Symbols read_symbols(const format::Header& from, const ir::Graph& graph) {
  Symbols symbols;
  for (const format::Symbol& saved : from.symbols()) {
    const int64_t opt = saved.has_opt() ? saved.opt() : saved.min();
    if (saved.min() < 0 || saved.min() > opt || opt > saved.max()) fail("'{}' has an invalid range", saved.name());
    symbols[saved.name()] = {
        {saved.min(), saved.max()}, saved.has_opt() ? std::optional(opt) : std::nullopt, saved.has_range()};
  }
  for (const std::string& name : input_symbols(graph))
    if (!symbols.contains(name)) fail("'{}' has no range", name);
  return symbols;
}

void write_pair(const std::string& key, const std::string& value, format::Pair& to) {
  to.set_key(key);
  to.set_value(value);
}

void write_plan(const SavedPlan& plan, format::Plan& to) {
  to.set_fingerprint(plan.fingerprint);
  to.set_release(plan.release);
  to.set_hardware(plan.hardware);
  for (const auto& [symbol, size] : plan.bindings) {
    format::Binding& binding = *to.add_bindings();
    binding.set_symbol(symbol);
    binding.set_size(size);
  }
  to.set_data(plan.data);
  if (plan.segment != 0) to.set_segment(plan.segment);
}

SavedPlan read_plan(const format::Plan& from) {
  SavedPlan plan{from.fingerprint(), from.release(), {}, from.hardware(), from.data()};
  plan.segment = from.segment();
  for (const format::Binding& binding : from.bindings()) plan.bindings[binding.symbol()] = binding.size();
  return plan;
}

void write_blueprint(const Blueprint& blueprint, WeightWriter& weights, format::Blueprint& to) {
  write_graph(blueprint.graph, weights, *to.mutable_graph());
  write_graph(blueprint.recipe, weights, *to.mutable_recipe());
  for (const ir::Value& setting : blueprint.settings) write_value(setting, weights, *to.add_settings());
  append(blueprint.unused, to.mutable_unused());
  if (blueprint.precision) to.set_precision(std::string(to_string(*blueprint.precision)));
  append(blueprint.keep_fp32, to.mutable_keep_fp32());
}

Blueprint read_blueprint(const format::Blueprint& from, std::string_view weights, const std::shared_ptr<void>& owner) {
  Blueprint blueprint{.graph = read_graph(from.graph(), weights, owner),
                      .recipe = read_graph(from.recipe(), weights, owner),
                      .unused = {from.unused().begin(), from.unused().end()},
                      .keep_fp32 = to_vector(from.keep_fp32())};
  for (const format::Value& setting : from.settings())
    blueprint.settings.push_back(read_value(setting, weights, owner));
  if (from.has_precision()) blueprint.precision = parse_precision(from.precision());
  blueprint.verify();
  return blueprint;
}

Program read_program(const format::Header& from, std::string_view weights, const std::shared_ptr<void>& owner) {
  Program program{.graph = read_graph(from.graph(), weights, owner), .precision = parse_precision(from.precision())};
  program.symbols = read_symbols(from, program.graph);
  for (const format::Pair& pair : from.wide_layers()) program.wide_layers.push_back({pair.key(), pair.value()});
  if (from.has_workspace()) program.workspace = from.workspace();
  for (const format::Pair& pair : from.metadata()) program.metadata[pair.key()] = pair.value();
  for (const format::Plan& plan : from.plans()) program.plans.push_back(read_plan(plan));
  if (from.has_blueprint())
    program.blueprint = std::make_shared<Blueprint>(read_blueprint(from.blueprint(), weights, owner));
  return program;
}

constexpr size_t kMaxHeaderBytes = std::numeric_limits<int>::max();

}  // namespace

std::string_view padding(size_t size) {
  static constexpr std::array<char, kWeightAlignment> kZeros{};
  return {kZeros.data(), -size % kWeightAlignment};
}

Encoded encode(const Program& program) {
  Encoded encoded;
  format::Header header;
  header.set_release(BURNISH_VERSION);
  WeightWriter weights(encoded.weights);
  write_graph(program.graph, weights, *header.mutable_graph());
  if (program.blueprint) write_blueprint(*program.blueprint, weights, *header.mutable_blueprint());
  for (const auto& [name, symbol] : program.symbols) write_symbol(name, symbol, *header.add_symbols());
  header.set_precision(std::string(to_string(program.precision)));
  for (const WideLayer& wide : program.wide_layers) write_pair(wide.layer, wide.reason, *header.add_wide_layers());
  if (program.workspace) header.set_workspace(*program.workspace);
  for (const auto& [key, value] : program.metadata) write_pair(key, value, *header.add_metadata());
  for (const SavedPlan& plan : program.plans) write_plan(plan, *header.add_plans());
  if (header.ByteSizeLong() > kMaxHeaderBytes) fail("the engine's graph, plans and metadata take more than 2 GB");
  encoded.header = header.SerializeAsString();
  return encoded;
}

Program decode(std::string_view header, std::string_view weights, const std::shared_ptr<void>& owner) {
  format::Header parsed;
  if (header.size() > kMaxHeaderBytes || !parsed.ParseFromArray(header.data(), static_cast<int>(header.size())))
    fail("its header is malformed");
  try {
    return read_program(parsed, weights, owner);
  } catch (const Error& error) {
    if (parsed.release() == BURNISH_VERSION) throw;
    fail("{} (it was saved by Burnish {}, and this is {})", error.what(), parsed.release(), BURNISH_VERSION);
  }
}

}  // namespace burnish::engine
