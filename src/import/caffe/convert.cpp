// Converts a network's layers one by one, and gathers everything that stands in the way into one error.
#include "import/caffe/convert.h"

#include <algorithm>
#include <set>

#include "base/allowance.h"
#include "base/message.h"
#include "import/caffe/layer.h"

namespace burnish::caffe {
namespace {

const Registry& registry() {
  static const Registry converters = [] {
    Registry all;
    for (const auto add :
         {register_activations, register_arithmetic, register_detection, register_movement, register_normalizations,
          register_pooling, register_products, register_recurrent, register_reductions}) {
      add(all);
    }
    return all;
  }();
  return converters;
}

size_t stored_bytes(const Net& net, const Weights& weights) {
  size_t bytes = net.file.bytes;
  if (weights.file)
    for (const auto& [layer, blobs] : weights.file->layers)
      for (const Tensor& blob : blobs) bytes += blob.bytes();
  return bytes;
}

class Lowering {
 public:
  Lowering(const Net& net, const Weights& weights)
      : net_(net), supply_(weights), stored_bytes_(stored_bytes(net, weights)) {}

  ir::Graph run(const std::vector<importer::Input>& inputs, const importer::Request& request) && {
    const std::vector<Top> outputs = find_outputs(request.outputs);
    const std::vector<bool> needed = needed_layers(outputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (request.outputs.empty() || needed_.contains(net_.inputs[i])) add_input(net_.inputs[i], inputs[i], request);
    }
    for (size_t index = 0; index < needed.size() && !Allowance::is_exceeded(); ++index) {
      if (needed[index]) convert(index);
    }
    if (!problems_.empty()) {
      const std::string_view gap = problems_.size() > 1 ? "\n  " : " ";
      fail("cannot import the model:{}{}{}", gap, join(problems_, gap, std::identity()),
           any_unsupported_ ? "\nTo import only the part before these layers, choose its blobs as outputs." : "");
    }
    supply_.finish(net_.file.path);
    for (const Top top : outputs) builder_.add_output(net_.name(top), values_.at(top));
    if (request.provenance != nullptr) {
      *request.provenance = builder_.provenance();
      request.provenance->stored_bytes = stored_bytes_ + supply_.random_bytes();
    }
    return std::move(builder_).finish();
  }

 private:
  std::vector<Top> find_outputs(const std::vector<std::string>& names) const {
    if (names.empty() && net_.outputs.empty()) fail("the model has no outputs; name the blobs that are wanted");
    if (names.empty()) return net_.outputs;
    std::vector<Top> tops;
    for (const std::string& name : names) {
      const auto found = net_.blobs.find(name);
      if (found == net_.blobs.end() || is_label(found->second)) refuse_output(name);
      tops.push_back(found->second);
    }
    return tops;
  }

  bool is_label(Top top) const { return net_.layers[top.layer].is_feed && std::ranges::count(net_.inputs, top) == 0; }

  [[noreturn]] void refuse_output(const std::string& name) const {
    for (const NetLayer& layer : net_.layers) {
      if (layer.spec.name() != name || layer.spec.top().empty()) continue;
      fail("'{}' is a layer, but outputs are named by their blobs; its top is '{}'", name, layer.spec.top(0));
    }
    fail("the model has no blob named '{}' in inference; its own outputs are {}", name,
         join(net_.outputs, ", ", [&](Top top) { return "'" + net_.name(top) + "'"; }));
  }

  std::vector<bool> needed_layers(const std::vector<Top>& outputs) {
    std::vector<bool> needed(net_.layers.size());
    const auto need = [&](Top top) {
      needed_.insert(top);
      needed[top.layer] = true;
    };
    std::ranges::for_each(outputs, need);
    for (size_t index = needed.size(); index-- > 0;) {
      if (needed[index]) std::ranges::for_each(net_.layers[index].bottoms, need);
    }
    return needed;
  }

  void add_input(Top top, const importer::Input& input, const importer::Request& request) {
    const auto chosen = request.shapes.find(input.name);
    if (chosen == request.shapes.end() && !input.has_shape) {
      fail("{} does not say what shape '{}' has; give it one, as with --shape {}=1x3x224x224",
           net_.place(net_.layers[top.layer]), input.name, input.name);
    }
    const ir::Shape& shape = chosen == request.shapes.end() ? input.type.shape : chosen->second;
    values_.emplace(top, builder_.input(input.name, {DType::f32, shape}));
  }

  bool is_understood(const NetLayer& layer) {
    if (!layer.is_feed && !registry().contains(layer.spec.type())) {
      problems_.push_back(net_.place(layer) + ": this type of layer is not supported");
      any_unsupported_ = true;
      return false;
    }
    // A data layer's own settings say where training data comes from.
    if (layer.is_feed && layer.spec.type() != "Input") return true;
    for (const UnknownField& field : layer.unknown) {
      problems_.push_back(fmt::format("{}: {}: the field '{}' is not understood, and may change the result",
                                      net_.file.place(field.line), layer.label(), field.name));
    }
    return layer.unknown.empty();
  }

  void convert(size_t index) {
    const NetLayer& layer = net_.layers[index];
    if (!is_understood(layer) || layer.is_feed) return;
    std::vector<Value> bottoms;
    for (const Top bottom : layer.bottoms) {
      // Its producer has been reported, and nothing can be said of this layer without its input's shape.
      if (!values_.contains(bottom)) return;
      bottoms.push_back(values_.at(bottom));
    }
    try {
      builder_.set_layer(layer.spec.name().empty() ? layer.spec.top(0) : layer.spec.name());
      Layer context(layer.spec, builder_, std::move(bottoms), supply_);
      const Tops tops = registry().at(layer.spec.type())(context);
      context.check_all_read();
      publish(index, tops);
    } catch (const Error& error) {
      problems_.push_back(fmt::format("{}: {}", net_.place(layer), error.what()));
    }
  }

  void publish(size_t index, const Tops& tops) {
    const proto::Layer& spec = net_.layers[index].spec;
    for (Top top{index, 0}; top.index < spec.top_size(); ++top.index) {
      if (!needed_.contains(top)) continue;
      if (top.index >= std::ssize(tops)) fail("its top {} ('{}') is not supported", top.index, net_.name(top));
      if (net_.blobs.at(net_.name(top)) == top) builder_.suggest_name(tops[top.index], net_.name(top));
      values_.emplace(top, tops[top.index]);
    }
  }

  const Net& net_;
  WeightSupply supply_;
  size_t stored_bytes_;
  Allowance allowance_{stored_bytes_};
  Builder builder_;
  std::set<Top> needed_;
  std::map<Top, Value> values_;
  std::vector<std::string> problems_;
  bool any_unsupported_ = false;
};

}  // namespace

ir::Graph convert_net(const Net& net, const std::vector<importer::Input>& inputs, const Weights& weights,
                      const importer::Request& request) {
  ir::Graph graph = Lowering(net, weights).run(inputs, request);
  if (request.provenance != nullptr) {
    request.provenance->is_exact = true;
    // A caffemodel also has the layers that only training uses.
    if (weights.file)
      for (const auto& [name, blob] : weights.file->named_blobs()) request.provenance->known.insert(name);
  }
  return graph;
}

}  // namespace burnish::caffe
