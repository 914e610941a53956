// Parses a model, and tells what else a file is when it is not one.
#include <algorithm>
#include <array>
#include <climits>

#include "base/files.h"
#include "base/message.h"
#include "import/onnx/context.h"
#include "import/onnx/source.h"

namespace burnish::onnx {
namespace {

constexpr int64_t kNewestOpset = 29;

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string_view why_unreadable(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) return "is a Git LFS pointer, not the model; run `git lfs pull`";
  if (bytes.starts_with("PK\3\4")) return "is a zip archive, such as a PyTorch checkpoint, not an ONNX model";
  // Every writer puts the IR version first, and this is its tag.
  if (bytes.starts_with('\x08'))
    return "is cut short or corrupt, or nests subgraphs over 30 deep: it starts as an ONNX model, but cannot be parsed";
  return "is not an ONNX model";
}

std::shared_ptr<Model::Source> parse(std::string_view bytes, std::string_view subject) {
  if (bytes.empty()) fail("{} is empty, not an ONNX model", subject);
  if (bytes.size() > INT_MAX) fail("{} is past ONNX's limit of 2 GB; save it with external data", subject);
  auto source = std::make_shared<Model::Source>();
  source->file_bytes = bytes.size();
  proto::ModelProto& model = source->model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    fail("{} {}", subject, why_unreadable(bytes));
  }
  if (model.opset_import().empty()) fail("{} is cut short or corrupt: it names no operator set", subject);
  for (const auto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) source->opset = opset.version();
  }
  if (source->opset > kNewestOpset) {
    log_message(LogLevel::warning, "{} uses ONNX opset {}, and is read by the rules of opset {}, the newest known",
                subject, source->opset, kNewestOpset);
  }
  for (const proto::FunctionProto& function : model.functions()) {
    if (!source->functions.try_emplace({function.domain(), function.name(), function.overload()}, &function).second) {
      fail("{} has two functions named '{}'", subject, function.name());
    }
  }
  for (proto::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (!source->initializers.emplace(tensor.name(), &tensor).second) {
      fail("{} has two initializers named '{}'", subject, tensor.name());
    }
    if (tensor.has_raw_data()) source->raw_data[&tensor].reset(tensor.release_raw_data());
  }
  for (const proto::NodeProto& node : model.graph().node()) {
    if (node.op_type() != "Identity" || node.input_size() != 1 || node.output_size() != 1) continue;
    if (const proto::TensorProto* tensor = source->stored(node.input(0))) source->aliases[node.output(0)] = tensor;
  }
  require_bounded_expansion(*source);
  return source;
}

ir::Dim declared_size(const proto::TensorShapeProto::Dimension& dim, const std::string& input, size_t axis) {
  if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
  // Converters write these for "unknown", without meaning that two such axes are equal.
  constexpr std::array<std::string_view, 5> kPlaceholders = {"", "?", "*", "-1", "None"};
  const bool named = std::ranges::find(kPlaceholders, dim.dim_param()) == kPlaceholders.end();
  return ir::Dim::symbol(named ? dim.dim_param() : fmt::format("{}_{}", input, axis));
}

}  // namespace

const proto::TensorProto* Model::Source::stored(const std::string& name) const {
  for (const auto* tensors : {&initializers, &aliases}) {
    if (const auto found = tensors->find(name); found != tensors->end()) return found->second;
  }
  return nullptr;
}

std::string operator_name(const proto::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

std::string node_name(const proto::NodeProto& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

std::optional<int64_t> function_opset(const proto::FunctionProto& function) {
  for (const auto& opset : function.opset_import()) {
    if (is_standard(opset.domain())) return opset.version();
  }
  return {};
}

Input describe_input(const proto::ValueInfoProto& input) try {
  if (!input.type().has_tensor_type()) fail("it is not a tensor; sequences, maps and optionals are not supported");
  const auto& type = input.type().tensor_type();
  ir::Shape shape;
  for (const auto& dim : type.shape().dim()) shape.push_back(declared_size(dim, input.name(), shape.size()));
  return {input.name(), {to_dtype(type.elem_type()), shape}, type.has_shape()};
} catch (const Error& error) {
  fail("input '{}': {}", input.name(), error.what());
}

Model Model::from_file(const std::filesystem::path& path) {
  auto source = parse(read_file(path), fmt::format("'{}'", path.string()));
  // A download cache links a model and its data into a store, so the folder of the file behind a link counts too.
  source->folders = {std::filesystem::absolute(path).parent_path(),
                     std::filesystem::weakly_canonical(path).parent_path()};
  return Model(std::move(source));
}

Model Model::from_bytes(std::string_view bytes, std::optional<std::filesystem::path> folder) {
  auto source = parse(bytes, "the model");
  if (folder) source->folders = {std::filesystem::absolute(*folder / ".")};
  return Model(std::move(source));
}

std::vector<Input> Model::inputs() const {
  std::vector<Input> inputs;
  for (const auto& input : source_->model.graph().input()) {
    if (!source_->initializers.contains(input.name())) inputs.push_back(describe_input(input));
  }
  return inputs;
}

ir::Graph Model::import(const ImportOptions& options) const { return lower(*source_, options); }

}  // namespace burnish::onnx
