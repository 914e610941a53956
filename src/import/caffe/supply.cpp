#include "import/caffe/supply.h"

#include <algorithm>

#include "base/allowance.h"
#include "base/lists.h"
#include "base/message.h"

namespace burnish::caffe {

const std::vector<Tensor>* WeightSupply::stored(const proto::Layer& layer) const {
  if (!weights_.file) return nullptr;
  const auto [first, end] = weights_.file->layers.equal_range(layer.name());
  if (first == end) return nullptr;
  if (std::next(first) != end) fail("'{}' has weights for several layers of this name", weights_.file->path.string());
  return &first->second;
}

std::optional<Tensor> WeightSupply::find(const proto::Layer& layer, int index) const {
  if (const std::vector<Tensor>* blobs = stored(layer)) {
    if (index < std::ssize(*blobs)) return (*blobs)[index];
    fail("it needs blob {}, but '{}' has only {} for it", index, weights_.file->path.string(), blobs->size());
  }
  if (index < layer.blobs_size()) {
    proto::Blob blob = layer.blobs(index);
    return take_tensor(blob);
  }
  if (index < layer.param_size() && shared_.contains(layer.param(index).name())) {
    return shared_.at(layer.param(index).name());
  }
  if (weights_.file) fail("'{}' has no weights for a layer of this name", weights_.file->path.string());
  return {};
}

void WeightSupply::draw(const Tensor& blob, Spread spread) {
  std::generate_n(blob.data<float>(), blob.count(), [&] {
    random_state_ = random_state_ * 1664525 + 1013904223;
    return spread.low + (spread.high - spread.low) * static_cast<float>(random_state_ >> 8) * 0x1p-24F;
  });
}

Tensor WeightSupply::make_up(const Sizes& shape, Spread spread) {
  const size_t bytes = element_count(shape) * sizeof(float);
  random_bytes_ += bytes;
  if (random_bytes_ > INT32_MAX) fail("with it the weights come to over 2 GB, which no .caffemodel can hold");
  // The import reads only vectors, such as a batch norm's.
  if (shape.size() < 2) {
    Tensor vector(DType::f32, shape);
    draw(vector, spread);
    return vector;
  }
  // The rest stand for a file's weights, so they do not count against the prototxt.
  const Allowance own(bytes);
  return undrawn_.emplace_back(Tensor(DType::f32, shape), spread).first;
}

Tensor WeightSupply::take(const proto::Layer& layer, int index, const Sizes& shape, Spread spread) {
  // Caffe counts a blob's elements in 32 bits.
  if (element_count(shape) > INT32_MAX) fail("its blob {} would be {}, which is too large", index, shape_text(shape));
  if (index == 0 && stored(layer) != nullptr && !served_.insert(layer.name()).second) {
    fail("an earlier layer with weights has the same name");
  }
  std::optional<Tensor> blob = find(layer, index);
  if (!blob) {
    if (!lacking_) lacking_ = layer.name();
    blob = make_up(shape, spread);
  }
  const bool permissive = index < layer.param_size() && layer.param(index).share_mode() == proto::PERMISSIVE;
  if (permissive ? blob->count() != element_count(shape) : without_ones(blob->shape()) != without_ones(shape)) {
    fail("its blob {} must be {} ({} values) for this input, but the stored one is {} ({} values)", index,
         shape_text(shape), element_count(shape), shape_text(blob->shape()), blob->count());
  }
  if (index < layer.param_size() && !layer.param(index).name().empty())
    shared_.emplace(layer.param(index).name(), *blob);
  return blob->reshaped(shape);
}

void WeightSupply::require_at_most(const proto::Layer& layer, int count) const {
  // A layer that takes none may share its name with one that does.
  if (count == 0) return;
  const std::vector<Tensor>* blobs = stored(layer);
  const int64_t given = blobs != nullptr ? std::ssize(*blobs) : layer.blobs_size();
  if (given > count) fail("it takes {} blob(s), but {} are stored for it", count, given);
}

void WeightSupply::finish(const std::filesystem::path& prototxt) {
  if (!lacking_) return;
  if (!weights_.allow_random) {
    fail(
        "'{}' holds no weights, and layer '{}' needs some; give the .caffemodel with --weights (--model in trtexec, "
        "weights= in Python)",
        prototxt.string(), *lacking_);
  }
  for (const auto& [blob, spread] : undrawn_) draw(blob, spread);
  log_message(LogLevel::warning,
              "no weights are given for '{}', so random ones are used: times hold, but outputs mean nothing",
              prototxt.string());
}

}  // namespace burnish::caffe
