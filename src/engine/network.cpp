#include "engine/network.h"

#include <algorithm>

#include "base/message.h"
#include "burnish/engine.h"
#include "engine/shapes.h"
#include "import/caffe/open.h"
#include "import/layers/definition.h"
#include "import/onnx/open.h"
#include "import/wts/weights.h"

namespace burnish {
namespace {

std::shared_ptr<const importer::Source> open_model(const std::filesystem::path& path, const ModelOptions& options) {
  if (is_engine_file(path)) fail("'{}' is an engine, where a model is needed", path.string());
  if (caffe::is_caffe_file(path)) return caffe::open(path, options.weights, options.allow_random_weights);
  const auto model = onnx::open(onnx::Model::from_file(path));
  return options.weights ? model->with_weights(read_wts(*options.weights)) : model;
}

}  // namespace

Network Network::from_file(const std::filesystem::path& path, const ModelOptions& options) {
  return Network(std::make_shared<Impl>(Impl{open_model(path, options)}));
}

Network Network::from_onnx(std::string_view bytes, NamedTensors weights) {
  wts::require_on_host(weights);
  return Network(std::make_shared<Impl>(Impl{onnx::open(onnx::Model::from_bytes(bytes), std::move(weights))}));
}

Network::Network(Weights weights) {
  wts::require_on_host(weights.tensors);
  impl_ = std::make_shared<Impl>(Impl{std::make_shared<nn::Definition>(std::move(weights))});
}

Network Network::with_weights(const Weights& weights) const {
  wts::require_on_host(weights.tensors);
  return Network(std::make_shared<Impl>(Impl{impl_->source->with_weights(weights), impl_->outputs}));
}

std::vector<TensorInfo> Network::inputs() const {
  std::vector<TensorInfo> result;
  for (const importer::Input& input : impl_->source->inputs())
    result.push_back(engine::describe(input.name, input.type, {}));
  return result;
}

std::map<std::string, std::string> Network::metadata() const { return impl_->source->metadata(); }

nn::Definition& Network::edit() {
  const auto* definition = dynamic_cast<const nn::Definition*>(impl_->source.get());
  if (definition == nullptr) fail("layers cannot be added to a model that was imported");
  if (impl_.use_count() == 1 && impl_->source.use_count() == 1) return const_cast<nn::Definition&>(*definition);
  const auto own = std::make_shared<nn::Definition>(*definition);
  impl_ = std::make_shared<Impl>(Impl{own});
  return *own;
}

nn::Value Network::input(const std::string& name, const std::vector<nn::Size>& shape, DType dtype) {
  ir::TensorType type{dtype};
  for (const nn::Size& size : shape) {
    if (size.fixed ? *size.fixed < 0 : size.symbol.empty()) {
      fail("axis {} of input '{}' needs a size of 0 or more, or a name such as \"batch\"", type.rank(), name);
    }
    type.shape.push_back(size.fixed ? *size.fixed : ir::Dim::symbol(size.symbol));
  }
  return edit().add_input(name, std::move(type));
}

nn::Value Network::set_name(const Value& x, const std::string& name) {
  edit().rename(x, name);
  return x;
}

void Network::mark_output(const Value& x, const std::string& name) { edit().mark_output(x, name); }

void Network::mark_output(std::string name) {
  if (dynamic_cast<const nn::Definition*>(impl_->source.get()) != nullptr) return edit().mark_output(name);
  if (std::ranges::count(impl_->outputs, name) > 0) return;
  auto marked = std::make_shared<Impl>(*impl_);
  marked->outputs.push_back(std::move(name));
  impl_ = std::move(marked);
}

}  // namespace burnish
