#include "import/lower/builder.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "base/allowance.h"
#include "base/message.h"
#include "ir/cost.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/ordered.h"
#include "ir/ops/view.h"

namespace burnish::lower {
namespace {

/// Lists of sizes are far shorter than this. Anything longer is data, and not worth following symbolically.
constexpr int64_t kMaxSymbolicElements = 4096;
constexpr double kSymbolicElementBytes = 1024;

bool has_symbolic_attribute(ir::Op& op) {
  return std::ranges::any_of(op.attributes(), [](const ir::Attribute& attribute) {
    const auto* shape = std::get_if<ir::Shape*>(&attribute.field);
    return shape && !ir::is_constant(**shape);
  });
}

/// Exporters repeat a few nodes, and never many, for each use of a mask.
constexpr int kMaxComparedNodes = 64;

/// Two weights are not, since refitting may part them.
bool are_equal_constants(const ir::Value& a, const ir::Value& b, const std::set<std::string>& weights) {
  const auto is_weight = [&](const std::string& origin) { return weights.contains(origin); };
  if (a.origins != b.origins &&
      (std::ranges::any_of(a.origins, is_weight) || std::ranges::any_of(b.origins, is_weight)))
    return false;
  const Tensor& x = *a.constant;
  return x.count() == 0 ||
         (x.count() <= kMaxSymbolicElements && std::memcmp(x.data(), b.constant->data(), x.bytes()) == 0);
}

bool are_computed_alike(Value a, Value b, const std::set<std::string>& weights, int& budget) {
  if (a.id() == b.id()) return true;
  Builder& builder = a.builder();
  const ir::Value &x = builder.graph().values[a.id()], &y = builder.graph().values[b.id()];
  if (x.type != y.type || --budget < 0) return false;
  if (x.constant && y.constant) return are_equal_constants(x, y, weights);
  const ir::Node *first = builder.producer(a), *second = builder.producer(b);
  return first && second && first->op->text() == second->op->text() &&
         std::ranges::equal(first->inputs, second->inputs, [&](ir::ValueId p, ir::ValueId q) {
           return are_computed_alike({builder, p}, {builder, q}, weights, budget);
         });
}

}  // namespace

const ir::TensorType& Value::type() const { return builder_->graph().type(id_); }

void Builder::spend_on_values(size_t count) const {
  Allowance::spend(static_cast<double>(count) * (Allowance::kNodeBytes + static_cast<double>(layer_.size())));
}

Value Builder::track(ir::ValueId id, Origin origin) {
  origins_.push_back(origin);
  spend_on_values(1);
  return {*this, id};
}

Value Builder::input(std::string name, ir::TensorType type) {
  symbols_.merge(ir::symbols_of(type.shape));
  return track(graph_.add_input(std::move(name), std::move(type)), {Dependence::data});
}

Value Builder::constant(const Tensor& tensor, const std::string& name) {
  const ir::ValueId id = graph_.add_constant(tensor, name);
  if (!name.empty()) weights_.insert(name);
  return track(id, {Dependence::nothing});
}

Value Builder::sizes(const ir::Shape& values, const Sizes& shape) {
  if (ir::is_constant(values)) return constant(make_tensor(DType::i64, shape, ir::to_sizes(values)));
  auto op = std::make_shared<ir::DimValues>();
  op->shape = shape;
  op->values = values;
  return add(std::move(op), {});
}

Value Builder::add(std::shared_ptr<ir::Op> op, const std::vector<Value>& inputs) {
  std::vector<ir::ValueId> ids;
  std::vector<ir::TensorType> types;
  for (const Value& input : inputs) {
    ids.push_back(input.id());
    types.push_back(graph_.type(input.id()));
  }
  // Asked first, so that a refusal speaks of the model's node only and not of a core operator too.
  op->infer(types);
  ir::Op& attributes = *op;
  const ir::ValueId id = graph_.add_node(std::move(op), ids, {layer_}).front();
  const Value value = track(id, {dependence_of(attributes, ids, id), static_cast<int>(graph_.nodes.size()) - 1});
  // A fixed size becomes a constant, and so can the float that is computed from it, such as attention's scale.
  if (origins_[id].dependence == Dependence::sizes && value.dtype() == DType::i64 && fold(value))
    origins_[id].dependence = Dependence::nothing;
  return value;
}

const ir::Node* Builder::producer(Value value) const {
  const int index = origins_[value.id()].producer;
  return index < 0 ? nullptr : &graph_.nodes[index];
}

ir::Dim Builder::new_size() {
  ir::Dim size = ir::new_data_size(symbols_);
  data_sizes_.merge(size.symbols());
  return size;
}

ir::Dim Builder::read_size(Value count, const std::optional<ir::Dim>& bound) {
  if (const std::optional<ir::Shape> known = dims(count)) return known->front();
  ir::ReadSize op;
  if (bound) op.bound = {*bound};
  for (const size_t index : reads_) {
    const ir::Node& earlier = graph_.nodes[index];
    int budget = kMaxComparedNodes;
    if (earlier.op->as<ir::ReadSize>()->bound == op.bound &&
        are_computed_alike(count, {*this, earlier.inputs[0]}, weights_, budget))
      return earlier.op->as<ir::ReadSize>()->defines[0];
  }
  op.defines = {new_size()};
  add_opaque(op.clone(), {count});
  reads_.push_back(graph_.nodes.size() - 1);
  return op.defines[0];
}

std::vector<Value> Builder::add_opaque(ir::OpPtr op, const std::vector<Value>& inputs) {
  std::vector<ir::ValueId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Value::id);
  std::vector<Value> outputs;
  for (const ir::ValueId id : graph_.add_node(std::move(op), std::move(ids), {layer_}))
    outputs.push_back(track(id, {Dependence::data}));
  return outputs;
}

Value Builder::compose(const std::function<ir::ValueId(const Emitter&)>& composition) {
  const size_t first = graph_.nodes.size();
  // After a refusal too, since the model's other nodes are still tried.
  const auto adopt = [&] {
    origins_.resize(graph_.values.size(), {Dependence::nothing});
    for (size_t index = first; index < graph_.nodes.size(); ++index) {
      ir::Node& node = graph_.nodes[index];
      node.layers = {layer_};
      origins_[node.outputs[0]] = {dependence_of(*node.op->clone(), node.inputs, node.outputs[0]),
                                   static_cast<int>(index)};
    }
  };
  try {
    const ir::ValueId result = composition({graph_, {}});
    adopt();
    spend_on_values(graph_.nodes.size() - first);
    return {*this, result};
  } catch (const Error&) {
    adopt();
    throw;
  }
}

Builder::Dependence Builder::dependence_of(ir::Op& op, const std::vector<ir::ValueId>& inputs,
                                           ir::ValueId output) const {
  if (op.as<ir::DimValues>()) return Dependence::sizes;
  Dependence dependence = has_symbolic_attribute(op) ? Dependence::data : Dependence::nothing;
  for (const ir::ValueId input : inputs) dependence = std::max(dependence, origins_[input].dependence);
  if (dependence == Dependence::sizes && element_count(graph_.sizes(output)) > kMaxSymbolicElements) {
    return Dependence::data;
  }
  return dependence;
}

void Builder::suggest_name(Value value, const std::string& name) {
  ir::Value& named = graph_.values[value.id()];
  if (!named.name.empty()) return;
  named.name = name;
  if (named.constant && named.origins.empty()) named.origins = {name};
}

void Builder::add_output(std::string name, Value value) {
  if (parts(value)) fail("output '{}' is a sequence from SplitToSequence, but must be a tensor", name);
  graph_.outputs.push_back({std::move(name), value.id()});
}

Value Builder::sequence(Value whole, std::vector<Value> parts) {
  const Value handle = add_node(ir::Reshape(whole.shape()), {whole});
  sequences_.emplace(handle.id(), std::move(parts));
  return handle;
}

const std::vector<Value>* Builder::parts(Value value) const {
  const auto found = sequences_.find(value.id());
  return found == sequences_.end() ? nullptr : &found->second;
}

void Builder::resolve(ir::ValueId id) {
  std::set<int> pending;
  for (std::vector<ir::ValueId> stack = {id}; !stack.empty();) {
    const ir::ValueId next = stack.back();
    stack.pop_back();
    const int producer = origins_[next].producer;
    if (graph_.values[next].constant || symbolic_.contains(next) || !pending.insert(producer).second) continue;
    stack.insert(stack.end(), graph_.nodes[producer].inputs.begin(), graph_.nodes[producer].inputs.end());
  }
  for (const int index : pending) {
    const ir::Node& node = graph_.nodes[index];
    if (origins_[node.outputs[0]].dependence == Dependence::nothing) {
      fold_node(node);
    } else {
      symbolic_[node.outputs[0]] = evaluate_symbolically(node);
    }
  }
}

void Builder::fold_node(const ir::Node& node) {
  std::vector<Tensor> inputs;
  std::set<std::string> origins;
  for (const ir::ValueId id : node.inputs) {
    inputs.push_back(*graph_.values[id].constant);
    origins.insert(graph_.values[id].origins.begin(), graph_.values[id].origins.end());
  }
  ir::Value& output = graph_.values[node.outputs[0]];
  const Sizes shape = ir::to_sizes(output.type.shape);
  if (node.op->as<ir::Reshape>()) {
    output.constant = inputs[0].reshaped(shape);
  } else {
    ir::spend_on_folding(graph_, node);
    const Tensor result(output.type.dtype, shape);
    node.op->evaluate(inputs, {&result, 1});
    output.constant = result;
  }
  Allowance::spend(static_cast<double>(origins.size() * sizeof(std::string)));
  output.origins.assign(origins.begin(), origins.end());
}

const Tensor& Builder::read(ir::ValueId id) {
  const ir::Value& value = graph_.values[id];
  settings_.insert(value.origins.begin(), value.origins.end());
  return *value.constant;
}

std::optional<Symbolic> Builder::symbolic(ir::ValueId id) {
  const std::optional<Tensor>& constant = graph_.values[id].constant;
  if (!constant) return symbolic_.at(id);
  return constant->count() <= kMaxSymbolicElements ? Symbolic::of(read(id)) : std::nullopt;
}

std::optional<Symbolic> Builder::evaluate_symbolically(const ir::Node& node) {
  std::vector<Symbolic> inputs;
  for (const ir::ValueId id : node.inputs) {
    std::optional<Symbolic> input = symbolic(id);
    if (!input) return {};
    inputs.push_back(*std::move(input));
  }
  const Sizes shape = graph_.sizes(node.outputs[0]);
  Allowance::spend(static_cast<double>(element_count(shape)) * kSymbolicElementBytes);
  return Symbolic::evaluate(*node.op, inputs, shape);
}

std::optional<Tensor> Builder::fold(Value value) {
  return precompute(value) ? std::optional(read(value.id())) : std::nullopt;
}

bool Builder::precompute(Value value) {
  switch (origins_[value.id()].dependence) {
    case Dependence::nothing:
      resolve(value.id());
      return true;
    case Dependence::sizes: {
      // Such as the channel count, picked out of a shape whose batch is symbolic.
      const std::optional<ir::Shape> elements = dims(value);
      if (!elements || !ir::is_constant(*elements)) return false;
      const Tensor tensor = make_tensor(DType::i64, graph_.sizes(value.id()), ir::to_sizes(*elements));
      graph_.values[value.id()].constant = tensor.to(value.dtype());
      return true;
    }
    default:
      return false;
  }
}

std::optional<ir::Shape> Builder::dims(Value value) {
  if (origins_[value.id()].dependence == Dependence::data) return {};
  resolve(value.id());
  const std::optional<Symbolic> known = symbolic(value.id());
  return known ? known->integers() : std::nullopt;
}

importer::Provenance Builder::provenance() const {
  importer::Provenance result{
      .folds = {.values = graph_.values}, .known = weights_, .trained = weights_, .settings = settings_};
  const auto is_constant = [&](ir::ValueId id) { return graph_.values[id].constant.has_value(); };
  const auto has_origins = [&](ir::ValueId id) { return !graph_.values[id].origins.empty(); };
  for (const ir::Node& node : graph_.nodes) {
    if (is_constant(node.outputs[0]) && std::ranges::all_of(node.inputs, is_constant) &&
        std::ranges::any_of(node.inputs, has_origins))
      result.folds.nodes.push_back({node.op, node.inputs, node.outputs});
  }
  return result;
}

ir::Graph Builder::finish() && {
  const std::vector<bool> live = ir::drop_unneeded_nodes(graph_);
  std::vector<ir::Value> values;
  std::vector<ir::ValueId> new_ids(live.size());
  for (size_t id = 0; id < live.size(); ++id) {
    new_ids[id] = values.size();
    if (live[id]) values.push_back(std::move(graph_.values[id]));
  }
  graph_.values = std::move(values);
  for (ir::Node& node : graph_.nodes) {
    for (ir::ValueId& id : node.inputs) id = new_ids[id];
    for (ir::ValueId& id : node.outputs) id = new_ids[id];
  }
  for (ir::Port& port : graph_.inputs) port.value = new_ids[port.value];
  for (ir::Port& port : graph_.outputs) port.value = new_ids[port.value];
  return std::move(graph_);
}

Value reshape(Value x, const ir::Shape& shape) {
  if (x.shape() == shape) return x;
  const Value result = add_node(ir::Reshape(shape), {x});
  // Costs nothing, since the elements are shared.
  if (x.builder().graph().values[x.id()].constant) x.builder().precompute(result);
  return result;
}

Value transpose(Value x, const Sizes& order) {
  Sizes identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  return order == identity ? x : add_node(ir::Transpose(order), {x});
}

Value expand(Value x, const ir::Shape& shape) { return x.shape() == shape ? x : add_node(ir::Expand(shape), {x}); }

Value tile(Value x, const ir::Shape& repeats) {
  if (repeats.size() != x.rank()) fail("it has {} repeats for {}", repeats.size(), ir::shape_text(x.shape()));
  ir::Shape spaced, repeated, joined;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    joined.push_back(x.dim(axis) * repeats[axis]);
  }
  return reshape(expand(reshape(x, spaced), repeated), joined);
}

Value scalar(Value x) {
  if (ir::product(x.shape()) != 1)
    fail("one value is expected, but a tensor of {} is given", ir::shape_text(x.shape()));
  return reshape(x, {});
}

Value squeeze(Value x, const Sizes& axes) {
  ir::Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(x.dim(axis));
    } else if (x.dim(axis).is_constant() && x.dim(axis) != 1) {
      fail("axis {} of {} cannot be removed, since its size is not 1", axis, ir::shape_text(x.shape()));
    }
  }
  return reshape(x, shape);
}

Value per_channel(Value values, Value x) {
  if (x.rank() < 2) fail("its input is {}, but must have a batch and a channel axis", ir::shape_text(x.shape()));
  const ir::Dim channels = x.dim(1);
  if (values.rank() != 1 || (channels.is_constant() && values.dim(0).is_constant() && values.dim(0) != channels)) {
    fail("one value is expected for each of {} channels, but a tensor of {} is given", channels.text(),
         ir::shape_text(values.shape()));
  }
  ir::Shape shape(x.rank(), 1);
  shape[1] = values.dim(0);
  return reshape(values, shape);
}

Value positions(Value x, int64_t axis) {
  ir::Shape shape(x.rank(), 1);
  shape[axis] = x.dim(axis);
  if (!ir::is_constant(shape)) {
    // This folds to a constant as soon as the size is bound.
    const Value counts = add_node(ir::CumSum(axis), {expand(x.builder().sizes({1}, {}), shape)});
    const ir::Expr count = ir::Expr::input(0, DType::i64), one = ir::Expr::integer(1, DType::i64);
    return add_node(ir::Elementwise(ir::Expr::call(ir::Fn::sub, {count, one})), {counts});
  }
  const Tensor tensor(DType::i64, ir::to_sizes(shape));
  std::iota(tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.count(), int64_t{0});
  return x.builder().constant(tensor);
}

}  // namespace burnish::lower
