#include "import/caffe/net.h"

#include <algorithm>
#include <set>

#include "base/message.h"

namespace burnish::caffe {
namespace {

bool holds_in_test_phase(const proto::Rule& rule, const proto::State& state) {
  const auto is_stage = [&](const std::string& stage) { return std::ranges::count(state.stage(), stage) > 0; };
  return (!rule.has_phase() || rule.phase() == proto::TEST) &&
         (!rule.has_min_level() || state.level() >= rule.min_level()) &&
         (!rule.has_max_level() || state.level() <= rule.max_level()) && std::ranges::all_of(rule.stage(), is_stage) &&
         std::ranges::none_of(rule.not_stage(), is_stage);
}

bool is_included(const proto::Layer& layer, const proto::State& state) {
  const auto holds = [&](const proto::Rule& rule) { return holds_in_test_phase(rule, state); };
  return (layer.include().empty() || std::ranges::any_of(layer.include(), holds)) &&
         std::ranges::none_of(layer.exclude(), holds);
}

bool reads_data(const proto::Layer& layer) {
  return layer.bottom().empty() && (layer.type().ends_with("Data") || layer.type() == "Python");
}

bool judges_results(const proto::Layer& layer) {
  const std::string& type = layer.type();
  return type.ends_with("Loss") || type.ends_with("Accuracy") || type == "DetectionEvaluate" || type == "HDF5Output";
}

std::string labels_of(const std::vector<const LayerText*>& layers) {
  return join(layers, ", ", [](const LayerText* layer) { return layer->label(); });
}

/// Joins layers one by one, as Caffe does: a bottom is the latest top of its name.
class Joiner {
 public:
  explicit Joiner(Net& net) : net_(net) {}

  void add(const LayerText& text) {
    const proto::Layer& spec = text.spec;
    if (!spec.has_type()) fail("{}: layer '{}' has no type", net_.file.place(text.line), spec.name());
    if (!is_included(spec, net_.file.state)) return excluded_.push_back(&text);
    if (judges_results(spec) || reads_only_labels(spec)) {
      labels_.insert(spec.top().begin(), spec.top().end());
      return dropped_.push_back(&text);
    }
    naming_errors([&] { return net_.place(text); }, [&] { join_layer(text); });
    if (!reads_data(spec)) return;
    dropped_.push_back(&text);
    if (spec.top_size() > 1) labels_.insert(spec.top().begin() + 1, spec.top().end());
  }

  void finish() {
    for (size_t index = 0; index < net_.layers.size(); ++index) {
      const NetLayer& layer = net_.layers[index];
      for (Top top{index, 0}; top.index < layer.spec.top_size(); ++top.index) {
        const bool read = read_.contains(top);
        if (layer.is_feed && (read || !reads_data(layer.spec))) net_.inputs.push_back(top);
        if (!layer.is_feed && !read) net_.outputs.push_back(top);
      }
    }
    if (!excluded_.empty()) log_message(LogLevel::info, "taking the test phase, without {}", labels_of(excluded_));
    if (!dropped_.empty()) log_message(LogLevel::info, "dropped as only for training: {}", labels_of(dropped_));
  }

 private:
  bool reads_only_labels(const proto::Layer& spec) const {
    return !spec.bottom().empty() &&
           std::ranges::all_of(spec.bottom(), [&](const std::string& name) { return labels_.contains(name); }) &&
           !has_weights(spec);
  }

  /// A data layer's later tops are labels, unless a layer learns from one.
  static bool has_weights(const proto::Layer& spec) {
    return spec.has_convolution_param() || spec.has_inner_product_param() || spec.has_embed_param() ||
           spec.has_recurrent_param();
  }

  void join_layer(const LayerText& text) {
    const proto::Layer& spec = text.spec;
    NetLayer layer{text, {}, spec.type() == "Input" || reads_data(spec)};
    for (const std::string& name : spec.bottom()) {
      const auto found = net_.blobs.find(name);
      if (found == net_.blobs.end()) fail("its bottom '{}' is not made by any earlier layer of the test phase", name);
      layer.bottoms.push_back(found->second);
      read_.insert(found->second);
    }
    for (Top top{net_.layers.size(), 0}; top.index < spec.top_size(); ++top.index) {
      const std::string& name = spec.top(top.index);
      if (net_.blobs.contains(name) && std::ranges::count(spec.bottom(), name) == 0) {
        fail("its top '{}' is made by an earlier layer too, and this one does not work in place on it", name);
      }
      net_.blobs[name] = top;
      labels_.erase(name);
    }
    net_.layers.push_back(std::move(layer));
  }

  Net& net_;
  std::set<Top> read_;
  /// Blobs that exist only in training: labels, losses, and what is computed from them alone.
  std::set<std::string> labels_;
  std::vector<const LayerText*> excluded_, dropped_;
};

}  // namespace

Net::Net(const Prototxt& text) : file{text.path, text.state, text.bytes} {
  Joiner joiner(*this);
  for (const LayerText& layer : text.layers) joiner.add(layer);
  joiner.finish();
}

}  // namespace burnish::caffe
