// Caffe's binary files: the weights in a .caffemodel, and the mean image in a .binaryproto.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "burnish/tensor.h"

namespace burnish::caffe {

namespace proto {
class Blob;
}  // namespace proto

/// As float32, taking over the blob's memory. Throws if its values do not fill its shape.
Tensor take_tensor(proto::Blob& blob);

/// "conv1.0".
std::string blob_name(const std::string& layer, size_t index);

struct Caffemodel {
  std::filesystem::path path;
  /// The blobs of each layer that has some, by its name.
  std::multimap<std::string, std::vector<Tensor>> layers;

  /// By `blob_name`.
  std::map<std::string, Tensor> named_blobs() const;
};

Caffemodel read_caffemodel(const std::filesystem::path& path);

struct Weights {
  std::optional<Caffemodel> file;
  bool allow_random = false;
};

struct MeanImage {
  /// The average of each channel.
  std::vector<double> channels;
  int64_t height = 0, width = 0;
};

MeanImage read_mean_image(const std::filesystem::path& path);

}  // namespace burnish::caffe
