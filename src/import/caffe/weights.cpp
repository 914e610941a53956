#include "import/caffe/weights.h"

#include <array>
#include <climits>
#include <numeric>

#include "base/files.h"
#include "base/message.h"
#include "burnish/proto/caffe_weights.pb.h"

namespace burnish::caffe {
namespace {

Sizes shape_of(const proto::Blob& blob) {
  if (blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width()) {
    return {blob.num(), blob.channels(), blob.height(), blob.width()};
  }
  return {blob.shape().dim().begin(), blob.shape().dim().end()};
}

template <class Elements>
Tensor adopt(Elements& elements, DType dtype, const Sizes& shape) {
  const auto count = static_cast<int64_t>(elements.size() * sizeof(elements[0]) / size_of(dtype));
  if (count != element_count(shape)) fail("a blob of shape {} holds {} values", shape_text(shape), count);
  if (count == 0) return {DType::f32, shape};
  const auto owner = std::make_shared<Elements>(std::move(elements));
  return Tensor::view(&(*owner)[0], dtype, shape, {}, {}, owner).to(DType::f32);
}

std::string_view why_unreadable(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.empty()) return "is empty";
  if (bytes.starts_with("version https://git-lfs")) return "is a Git LFS pointer, not the weights; run `git lfs pull`";
  if (bytes.starts_with("\x89HDF")) return "is in HDF5; have Caffe save the weights as a .caffemodel";
  if (path.extension() == ".wts") return "is a .wts file, but a Caffe model takes a .caffemodel";
  return "is cut short, corrupt or not a .caffemodel";
}

bool parse(google::protobuf::Message& message, const std::string& bytes) {
  return bytes.size() <= INT_MAX && message.ParseFromString(bytes);
}

}  // namespace

Tensor take_tensor(proto::Blob& blob) {
  const Sizes shape = shape_of(blob);
  if (blob.has_raw_data()) {
    constexpr std::array kTypes = {DType::f64, DType::f32, DType::f16};
    const auto type = static_cast<size_t>(blob.raw_data_type());
    if (type >= kTypes.size()) fail("a blob has the raw_data_type {}, which is not a float", blob.raw_data_type());
    return adopt(*blob.mutable_raw_data(), kTypes[type], shape);
  }
  if (!blob.double_data().empty()) return adopt(*blob.mutable_double_data(), DType::f64, shape);
  return adopt(*blob.mutable_data(), DType::f32, shape);
}

std::string blob_name(const std::string& layer, size_t index) { return fmt::format("{}.{}", layer, index); }

std::map<std::string, Tensor> Caffemodel::named_blobs() const {
  std::map<std::string, Tensor> named;
  for (const auto& [layer, blobs] : layers)
    for (size_t index = 0; index < blobs.size(); ++index) named.emplace(blob_name(layer, index), blobs[index]);
  return named;
}

Caffemodel read_caffemodel(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  proto::StoredNet net;
  if (!parse(net, bytes) || (net.layer().empty() && net.layers().empty())) {
    fail("'{}' {}", path.string(), why_unreadable(bytes, path));
  }
  Caffemodel model{path};
  const auto add = [&](auto& layer) {
    std::vector<Tensor> blobs;
    for (proto::Blob& blob : *layer.mutable_blobs()) {
      blobs.push_back(naming_errors([&] { return fmt::format("'{}', layer '{}'", path.string(), layer.name()); },
                                    [&] { return take_tensor(blob); }));
    }
    if (!blobs.empty()) model.layers.emplace(layer.name(), std::move(blobs));
  };
  for (auto& layer : *net.mutable_layer()) add(layer);
  for (auto& layer : *net.mutable_layers()) {
    add(layer);
    add(*layer.mutable_layer());
  }
  return model;
}

MeanImage read_mean_image(const std::filesystem::path& path) {
  proto::Blob blob;
  if (!parse(blob, read_file(path))) fail("'{}' is cut short, corrupt or not a .binaryproto", path.string());
  const Tensor image = naming_errors([&] { return fmt::format("'{}' is not a mean image", path.string()); },
                                     [&] { return take_tensor(blob); });
  Sizes shape = image.shape();
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 3 || image.count() == 0 || (shape[0] != 1 && shape[0] != 3)) {
    fail("'{}' holds a blob of shape {}, but a mean image has 1 or 3 channels, a height and a width", path.string(),
         shape_text(image.shape()));
  }
  MeanImage mean{{}, shape[1], shape[2]};
  const int64_t pixels = mean.height * mean.width;
  for (int64_t channel = 0; channel < shape[0]; ++channel) {
    const float* first = image.data<float>() + channel * pixels;
    mean.channels.push_back(std::accumulate(first, first + pixels, 0.0) / static_cast<double>(pixels));
  }
  return mean;
}

}  // namespace burnish::caffe
