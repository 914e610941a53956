// Finds each layer's weights during one import.
#pragma once

#include <map>
#include <set>
#include <string>

#include "burnish/proto/caffe.pb.h"
#include "import/caffe/weights.h"

namespace burnish::caffe {

/// Where random weights are drawn from. Each layer picks what keeps its output about as large as its input.
struct Spread {
  float low, high;
};

class WeightSupply {
 public:
  explicit WeightSupply(const Weights& weights) : weights_(weights) {}

  /// The layer's blob `index`, from the caffemodel, the prototxt or a layer that it is shared with, or else random.
  /// Throws unless it has `shape`, but for axes of size 1.
  Tensor take(const proto::Layer& layer, int index, const Sizes& shape, Spread spread);
  /// Throws if more than `count` blobs are stored for the layer.
  void require_at_most(const proto::Layer& layer, int count) const;
  /// Throws if weights were needed and there are none, or draws the random ones and warns of them.
  void finish(const std::filesystem::path& prototxt);
  size_t random_bytes() const { return random_bytes_; }

 private:
  Tensor make_up(const Sizes& shape, Spread spread);
  void draw(const Tensor& blob, Spread spread);
  std::optional<Tensor> find(const proto::Layer& layer, int index) const;
  const std::vector<Tensor>* stored(const proto::Layer& layer) const;

  const Weights& weights_;
  /// By the name in `param`.
  std::map<std::string, Tensor> shared_;
  std::set<std::string> served_;
  /// The first layer that had to do without.
  std::optional<std::string> lacking_;
  /// Their memory is left untouched until the model is known to be good.
  std::vector<std::pair<Tensor, Spread>> undrawn_;
  size_t random_bytes_ = 0;
  uint32_t random_state_ = 1;
};

}  // namespace burnish::caffe
