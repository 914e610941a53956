// A prototxt as it is written, with the line of each layer.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "burnish/proto/caffe.pb.h"

namespace burnish::caffe {

/// A field that the schema lacks. That is a fault only if its layer is needed.
struct UnknownField {
  int line;
  /// The full name of the schema's message that it is in.
  std::string owner;
  std::string name;
};

struct LayerText {
  /// In the current format, whichever the file uses.
  proto::Layer spec;
  int line = 0;
  std::vector<UnknownField> unknown;

  /// "Convolution layer 'conv1'".
  std::string label() const;
};

struct Prototxt {
  std::filesystem::path path;
  proto::State state;
  size_t bytes = 0;
  /// Inputs that are declared outside any layer come first, as an Input layer.
  std::vector<LayerText> layers;

  /// "deploy.prototxt:12", as compilers write it.
  std::string place(int line) const;
};

Prototxt read_prototxt(const std::filesystem::path& path);

}  // namespace burnish::caffe
