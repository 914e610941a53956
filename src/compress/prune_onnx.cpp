#include "compress/prune_onnx.h"

#include <algorithm>
#include <climits>

#include "base/message.h"
#include "import/onnx/source.h"
#include "ir/data_sizes.h"
#include "ir/ops/product.h"
#include "passes/passes.h"

namespace burnish::compress {
namespace {

using onnx::proto::AttributeProto;
using onnx::proto::GraphProto;
using onnx::proto::NodeProto;
using onnx::proto::TensorProto;

/// What a node needs when its result loses channels.
enum class Edit { impossible, nothing, product, operands, norm, reshape, resize };

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &AttributeProto::name);
  return found == node.attribute().end() ? nullptr : &*found;
}

bool has_flag(const NodeProto& node, std::string_view name) {
  return find_attribute(node, name) && find_attribute(node, name)->i() != 0;
}

bool has_input(const NodeProto& node, int index) { return index < node.input_size() && !node.input(index).empty(); }

Edit edit_of(const NodeProto& node) {
  using Types = std::set<std::string_view>;
  static const Types kProducts{"Conv", "Gemm", "MatMul"};
  static const Types kBroadcasting{"Add", "Div", "Max", "Min", "Mul", "Pow", "PRelu", "Sub", "Sum"};
  // clang-format off
  static const Types kUnchanged{
      "Abs", "AveragePool", "Cast", "Celu", "Clip", "Concat", "Dropout", "Elu", "Erf", "Exp", "Flatten", "Gelu",
      "GlobalAveragePool", "GlobalMaxPool", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "MaxPool", "Mish", "Neg",
      "Pad", "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Selu", "Sigmoid", "Softplus", "Squeeze", "Swish", "Tanh",
      "Transpose", "Unsqueeze", "Upsample"};
  // clang-format on
  const std::string type = onnx::operator_name(node);
  const auto scales = [&](std::string_view name) {
    return find_attribute(node, name) && find_attribute(node, name)->f() != 1;
  };
  if (node.output_size() == 0 || node.output(0).empty()) return Edit::impossible;
  if (kProducts.contains(type))
    return scales("alpha") || scales("beta") || has_flag(node, "transA") ? Edit::impossible : Edit::product;
  if (kBroadcasting.contains(type)) return Edit::operands;
  if (type == "BatchNormalization") return Edit::norm;
  if (type == "Reshape" && has_input(node, 1)) return Edit::reshape;
  if (type == "Resize" && !find_attribute(node, "axes")) return has_input(node, 3) ? Edit::resize : Edit::nothing;
  return kUnchanged.contains(type) ? Edit::nothing : Edit::impossible;
}

std::vector<std::string> output_names(const GraphProto& graph) {
  std::vector<std::string> names;
  for (const auto& output : graph.output()) names.push_back(output.name());
  return names;
}

std::vector<const NodeProto*> nodes_of(const GraphProto& graph) {
  return onnx::needed_nodes(graph, output_names(graph), /*sees_outer=*/false);
}

/// Exposes the model's outputs, and after them the tensors around the nodes that can be edited.
ir::Graph import_exposed(const onnx::Model& model) {
  const GraphProto& graph = model.source().model.graph();
  std::set<std::string> exposed;
  for (const NodeProto* node : nodes_of(graph)) {
    if (node->op_type() == "DequantizeLinear") fail("the model is quantised; prune it first, and quantise the result");
    if (edit_of(*node) == Edit::impossible) continue;
    exposed.insert(node->input().begin(), node->input().end());
    exposed.insert(node->output(0));
  }
  for (const onnx::Input& input : model.inputs()) exposed.insert(input.name);
  exposed.erase("");
  std::vector<std::string> names = output_names(graph);
  for (const std::string& name : names) exposed.erase(name);
  names.insert(names.end(), exposed.begin(), exposed.end());
  ir::Graph result = model.import({.outputs = names});
  if (ir::has_control(result))
    fail(
        "the model has branches, loops or sizes that depend on data; prune the part before them as a model of its own");
  passes::fold_constants(result);
  passes::remove_dead(result);
  return result;
}

/// The index of the node that multiplies `input` on the way to `output`, which at most adds a bias to it. Or -1.
int find_product(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId input, ir::ValueId output, bool has_bias) {
  int index = uses.producer[output];
  if (index >= 0 && has_bias && graph.nodes[index].inputs.size() == 2)
    index = uses.producer[graph.nodes[index].inputs[0]];
  return index >= 0 && passes::filtering_of(graph, graph.nodes[index]) != passes::Filtering::other &&
                 graph.nodes[index].inputs[0] == input
             ? index
             : -1;
}

void set_elements(TensorProto& stored, const Tensor& tensor) {
  static const std::map<DType, TensorProto::DataType> kTypes = {
      {DType::f32, TensorProto::FLOAT},  {DType::f16, TensorProto::FLOAT16}, {DType::bf16, TensorProto::BFLOAT16},
      {DType::f64, TensorProto::DOUBLE}, {DType::i32, TensorProto::INT32},   {DType::i64, TensorProto::INT64}};
  if (!kTypes.contains(tensor.dtype()))
    fail("cannot write the pruned {} tensor '{}'", to_string(tensor.dtype()), stored.name());
  stored.set_data_type(kTypes.at(tensor.dtype()));
  stored.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  stored.set_raw_data(tensor.data(), tensor.bytes());
}

Tensor filled(const Sizes& shape, int64_t value) {
  Tensor tensor(DType::i64, shape);
  std::fill_n(tensor.data<int64_t>(), tensor.count(), value);
  return tensor;
}

}  // namespace

class EditableModel::Writer {
 public:
  Writer(const EditableModel& model, const Pruning& pruning, const Fitted& fitted)
      : model_(model), source_(model.model_.source()), pruning_(pruning), fitted_(fitted), result_(source_.model) {
    for (const NodeProto& node : source_.model.graph().node()) {
      for (const std::string_view name : onnx::tensors_read(node)) ++reads_[std::string(name)];
      for (const std::string& name : node.output()) reads_.try_emplace(name);
    }
    for (const auto& output : source_.model.graph().output()) ++reads_[output.name()];
    for (const auto& [name, tensor] : source_.initializers) reads_.try_emplace(name);
  }

  std::string run() {
    GraphProto& graph = *result_.mutable_graph();
    graph.clear_node();
    for (const NodeProto* node : nodes_of(source_.model.graph())) add_edited(*node);
    graph.clear_value_info();
    settle_initializers(graph);
    result_.set_ir_version(std::max<int64_t>(result_.ir_version(), 4));  // before it, every initializer is an input
    if (result_.ByteSizeLong() > INT_MAX) fail("the pruned model is past ONNX's limit of 2 GB for one file");
    return result_.SerializeAsString();
  }

 private:
  const ir::Value& value(const std::string& name) const { return model_.graph_.values[model_.values_.at(name)]; }

  std::string fresh_name(std::string name) {
    while (!reads_.try_emplace(name).second) name += "_pruned";
    return name;
  }

  std::string add_constant(const std::string& name, const Tensor& tensor) {
    return constants_.emplace(fresh_name(name), tensor).first->first;
  }

  /// An initializer that nothing else reads keeps its name.
  void set_input(NodeProto& node, int index, const Tensor& tensor) {
    while (node.input_size() <= index) node.add_input();
    const std::string old = node.input(index);
    if (source_.initializers.contains(old) && reads_.at(old) == 1)
      constants_.emplace(old, tensor);
    else
      node.set_input(index, add_constant(old.empty() ? node.output(0) + ".bias" : old, tensor));
  }

  void add_node(const std::string& type, const std::string& first, const std::string& second,
                const std::string& output) {
    NodeProto& node = *result_.mutable_graph()->add_node();
    node.set_op_type(type);
    node.add_input(first);
    node.add_input(second);
    node.add_output(output);
  }

  void add_edited(NodeProto node) {
    if (model_.products_.contains(node.output(0))) return add_product(std::move(node));
    const Edit edit = edit_of(node);
    if (edit != Edit::impossible && pruning_.channels.shrinks(model_.values_.at(node.output(0)), pruning_.choice))
      drop_channels(node, edit);
    *result_.mutable_graph()->add_node() = std::move(node);
  }

  void drop_channels(NodeProto& node, Edit edit) {
    const ir::ValueId output = model_.values_.at(node.output(0));
    const int axis = pruning_.channels.layouts[output].axis, rank = model_.graph_.type(output).rank();
    const Sizes kept = pruning_.channels.kept(output, pruning_.choice);
    if (edit == Edit::reshape || edit == Edit::resize)
      set_size(node, edit == Edit::reshape ? 1 : 3, axis, std::ssize(kept));
    for (int i = 0; (edit == Edit::operands || edit == Edit::norm) && i < node.input_size(); ++i) {
      if (const std::optional<Tensor>& constant = value(node.input(i)).constant)
        set_input(
            node, i,
            edit == Edit::norm ? passes::take(*constant, 0, kept) : passes::take_operand(*constant, axis, rank, kept));
    }
  }

  /// Changes one entry of the shape that is input `index`. One that is computed is multiplied by 0, and added to.
  void set_size(NodeProto& node, int index, int axis, int64_t size) {
    const ir::Value& shape = value(node.input(index));
    const Tensor sizes = filled(ir::to_sizes(shape.type.shape), 0), mask = filled(sizes.shape(), 1);
    if (shape.constant) sizes.copy_from(*shape.constant);
    sizes.data<int64_t>()[axis] = size;
    if (shape.constant) return set_input(node, index, sizes);
    mask.data<int64_t>()[axis] = 0;
    const std::string old = node.input(index), masked = fresh_name(old);
    node.set_input(index, fresh_name(old));
    add_node("Mul", old, add_constant(old, mask), masked);
    add_node("Add", masked, add_constant(old, sizes), node.input(index));
  }

  void add_product(NodeProto node) {
    const ir::Node& product = model_.graph_.nodes[model_.products_.at(node.output(0))];
    const ir::ValueId result = product.outputs[0];
    const auto solution = fitted_.layers.find(result);
    const bool is_fitted = solution != fitted_.layers.end();
    if (!is_fitted && !pruning_.channels.shrinks(result, pruning_.choice)) {
      *result_.mutable_graph()->add_node() = std::move(node);
      return;
    }
    const Tensor& original = *model_.graph_.values[product.inputs[1]].constant;
    const Sizes kept = pruning_.kept(result, passes::channel_axis(model_.graph_, product), original.shape()[0]);
    const int64_t filters = std::ssize(kept);
    Tensor weights = is_fitted ? solution->second.weights : passes::take(original, 0, kept);
    if (node.op_type() != "Conv" && !has_flag(node, "transB")) {
      const int64_t channels = weights.shape()[1];
      weights = Tensor::view(weights.data(), weights.dtype(), {channels, filters}, {}, {1, channels}, weights.owner())
                    .contiguous();
    }
    set_input(node, 1, weights);
    for (AttributeProto& attribute : *node.mutable_attribute())
      if (attribute.name() == "group" && attribute.i() > 1) attribute.set_i(filters);

    const Tensor bias = filled({filters}, 0).to(DType::f32);
    if (has_input(node, 2))
      bias.copy_from(passes::take(value(node.input(2)).constant->reshaped({original.shape()[0]}), 0, kept));
    for (int64_t i = 0; is_fitted && i < filters; ++i) bias.data<float>()[i] += solution->second.shift.data<float>()[i];
    const std::string output = node.output(0);
    const bool adds_bias = node.op_type() == "MatMul" && is_fitted;
    if (adds_bias) node.set_output(0, fresh_name(output));
    if (node.op_type() != "MatMul") set_input(node, 2, bias.to(weights.dtype()));
    *result_.mutable_graph()->add_node() = node;
    if (adds_bias) add_node("Add", node.output(0), add_constant(output + ".bias", bias.to(weights.dtype())), output);
  }

  /// Drops the nodes and initializers that nothing reads any more, and gives the others their elements.
  void settle_initializers(GraphProto& graph) const {
    const auto stored = std::move(*graph.mutable_initializer());
    graph.clear_initializer();
    std::map<std::string, TensorProto> all;
    for (const TensorProto& tensor : stored)
      if (!constants_.contains(tensor.name())) all[tensor.name()] = tensor;
    for (const auto& [name, tensor] : constants_) all[name].set_name(name);
    for (const auto& [name, tensor] : all) graph.add_initializer()->set_name(name);

    GraphProto needed;
    const std::vector<std::string> outputs = output_names(graph);
    std::set<std::string, std::less<>> read(outputs.begin(), outputs.end());
    for (const NodeProto* node : nodes_of(graph)) {
      *needed.add_node() = *node;
      for (const std::string_view name : onnx::tensors_read(*node)) read.emplace(name);
    }
    for (const auto& input : graph.input())
      if (!all.contains(input.name())) *needed.add_input() = input;
    graph.mutable_node()->Swap(needed.mutable_node());
    graph.mutable_input()->Swap(needed.mutable_input());
    graph.clear_initializer();
    for (auto& [name, tensor] : all) {
      if (!read.contains(name)) continue;
      if (constants_.contains(name))
        set_elements(tensor, constants_.at(name));
      else
        restore_elements(tensor);
      *graph.add_initializer() = std::move(tensor);
    }
  }

  /// Raw data was moved out of the parsed model, and external data would not lie beside the new one.
  void restore_elements(TensorProto& tensor) const {
    const TensorProto* original = source_.initializers.at(tensor.name());
    if (!source_.raw_data.contains(original) && tensor.data_location() != TensorProto::EXTERNAL) return;
    const Tensor elements = source_.read(*original);
    tensor.clear_external_data();
    tensor.clear_data_location();
    tensor.set_raw_data(elements.data(), elements.bytes());
  }

  const EditableModel& model_;
  const onnx::Model::Source& source_;
  const Pruning& pruning_;
  const Fitted& fitted_;
  onnx::proto::ModelProto result_;
  /// Has every name that is taken.
  std::map<std::string, int> reads_;
  std::map<std::string, Tensor> constants_;
};

EditableModel::EditableModel(onnx::Model model) : model_(std::move(model)), graph_(import_exposed(model_)) {
  const GraphProto& graph = model_.source().model.graph();
  for (const ir::Port& port : graph_.outputs) values_[port.name] = port.value;
  graph_.outputs.resize(graph.output_size());
  const ir::Uses uses(graph_);
  for (const NodeProto* node : nodes_of(graph)) {
    const Edit edit = edit_of(*node);
    if (edit == Edit::product) {
      const bool has_bias = has_input(*node, 2);
      const int index = find_product(graph_, uses, values_.at(node->input(0)), values_.at(node->output(0)), has_bias);
      if (index < 0) continue;
      const Tensor* bias = nullptr;
      if (const auto& constant = graph_.values[values_.at(node->input(has_bias ? 2 : 0))].constant) bias = &*constant;
      const int64_t filters = graph_.sizes(graph_.nodes[index].inputs[1])[0];
      if (!has_bias || (bias && bias->count() == filters && bias->rank() > 0 && bias->shape().back() == filters))
        products_[node->output(0)] = index;
    }
    if (edit != Edit::impossible || node->op_type() == "Shape") continue;
    std::vector<std::string_view> names = onnx::tensors_read(*node);
    names.insert(names.end(), node->output().begin(), node->output().end());
    for (const std::string_view name : names)
      if (const auto found = values_.find(std::string(name)); found != values_.end()) pinned_.insert(found->second);
  }
}

bool EditableModel::is_editable(const ir::Node& product) const {
  return std::ranges::any_of(products_,
                             [&](const auto& each) { return graph_.nodes[each.second].outputs == product.outputs; });
}

passes::Channels EditableModel::channels() const {
  ir::Graph graph = graph_;
  for (const ir::ValueId value : pinned_) graph.outputs.push_back({{}, value});
  return passes::Channels(graph, [&](const ir::Node& product) { return is_editable(product); });
}

size_t EditableModel::weight_bytes() const {
  size_t bytes = 0;
  for (const auto& [name, tensor] : model_.source().initializers) bytes += model_.source().read(*tensor).bytes();
  for (const NodeProto& node : model_.source().model.graph().node())
    if (const AttributeProto* value = find_attribute(node, "value"); value && node.op_type() == "Constant")
      bytes += model_.source().read(value->t()).bytes();
  return bytes;
}

std::string EditableModel::write(const Pruning& pruning, const Fitted& fitted) const {
  return Writer(*this, pruning, fitted).run();
}

}  // namespace burnish::compress
