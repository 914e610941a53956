#include "import/onnx/open.h"

namespace burnish::onnx {
namespace {

class OnnxSource final : public importer::Source {
 public:
  OnnxSource(Model model, std::map<std::string, Tensor> weights)
      : model_(std::move(model)), weights_(std::move(weights)) {}

  std::vector<Input> inputs() const override {
    std::vector<Input> result = model_.inputs();
    std::erase_if(result, [&](const Input& input) { return weights_.contains(input.name); });
    return result;
  }

  ir::Graph import(const importer::Request& request) const override {
    return model_.import(
        {.outputs = request.outputs, .shapes = request.shapes, .weights = weights_, .provenance = request.provenance});
  }

  std::shared_ptr<const Source> with_weights(const Weights& weights) const override {
    return open(model_, model_.match_weights(weights));
  }

 private:
  Model model_;
  std::map<std::string, Tensor> weights_;
};

}  // namespace

std::shared_ptr<const importer::Source> open(Model model, std::map<std::string, Tensor> weights) {
  return std::make_shared<OnnxSource>(std::move(model), std::move(weights));
}

}  // namespace burnish::onnx
