// Matches weights by name to a model's own, so that all of those are replaced or none.
#include <set>

#include "base/message.h"
#include "import/onnx/context.h"
#include "import/onnx/weight_roles.h"
#include "import/wts/weights.h"

namespace burnish::onnx {
namespace {

class Matching {
 public:
  Matching(const Model::Source& source, const Weights& weights) : weights_(weights) {
    const proto::GraphProto& graph = source.model.graph();
    const Roles roles(graph);
    const auto match_stored = [&](const std::string& name) {
      const proto::TensorProto* stored = source.stored(name);
      if (stored == nullptr) return;
      const DType dtype = to_dtype(stored->data_type());
      const Sizes shape(stored->dims().begin(), stored->dims().end());
      if (weights.tensors.contains(name)) return match(name, dtype, shape);
      if (roles.is_weight(name, dtype, element_count(shape))) missing_.push_back(name);
    };
    for (const proto::TensorProto& tensor : graph.initializer()) match_stored(tensor.name());
    for (const proto::NodeProto& node : graph.node()) {
      if (node.op_type() == "Identity" && node.output_size() == 1) match_stored(node.output(0));
    }
    // A model exported without its weights has them as inputs.
    for (const proto::ValueInfoProto& declared : graph.input()) {
      if (!weights.tensors.contains(declared.name()) || used_.contains(declared.name())) continue;
      const Input input = describe_input(declared);
      if (input.has_shape && ir::is_constant(input.type.shape)) {
        match(input.name, input.type.dtype, ir::to_sizes(input.type.shape));
      }
    }
  }

  NamedTensors finish() && {
    if (!missing_.empty()) {
      problems_.push_back(fmt::format("the model has weights that are missing: {}", wts::list_names(missing_)));
    }
    const std::vector<std::string> extra = wts::left_over(weights_, used_);
    if (!extra.empty()) problems_.push_back(fmt::format("the model has no place for: {}", wts::list_names(extra)));
    if (problems_.empty()) return std::move(matched_);

    std::string message = fmt::format("cannot replace the model's weights with {}:", wts::subject(weights_));
    for (const std::string& problem : problems_) message += (problems_.size() > 1 ? "\n  " : " ") + problem;
    if (!extra.empty()) {
      message +=
          "\nExporters fold batch norms into other weights, and rename or drop some. Export with optimize=False, or "
          "with dynamo=False and do_constant_folding=False, to keep them all as they are.";
    }
    throw Error(message);
  }

 private:
  void match(const std::string& name, DType dtype, const Sizes& shape) {
    used_.insert(name);
    try {
      matched_.emplace(name, wts::take(weights_, name, dtype, shape));
    } catch (const Error& error) {
      problems_.emplace_back(error.what());
    }
  }

  const Weights& weights_;
  NamedTensors matched_;
  std::set<std::string> used_;
  std::vector<std::string> missing_, problems_;
};

}  // namespace

NamedTensors Model::weights() const {
  NamedTensors tensors;
  for (const auto* stored : {&source_->initializers, &source_->aliases})
    for (const auto& [name, tensor] : *stored) tensors.emplace(name, source_->read(*tensor));
  return tensors;
}

NamedTensors Model::match_weights(const Weights& weights) const { return Matching(*source_, weights).finish(); }

}  // namespace burnish::onnx
