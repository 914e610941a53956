// Reads ONNX models, and lowers them into the core operators.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/tensor.h"
#include "import/source.h"
#include "ir/graph.h"

namespace burnish::onnx {

struct ImportOptions {
  /// Any named tensors. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  /// Replaces an input's declared shape, and may hold symbols.
  std::map<std::string, ir::Shape> shapes;
  /// Host data for initializers, or for inputs that then become constants, used instead of what the file has. This is
  /// how a PyTorch module's weights arrive without protobuf's 2 GB limit. A contiguous tensor is shared, not copied.
  std::map<std::string, Tensor> weights;
  /// Is filled in, if there is one.
  importer::Provenance* provenance = nullptr;
};

using importer::Input;

/// A parsed model. Copies share it, and so do the constants of the graphs that it gives.
class Model {
 public:
  static Model from_file(const std::filesystem::path& path);
  /// External data is looked for in `folder`, and refused without one.
  static Model from_bytes(std::string_view bytes, std::optional<std::filesystem::path> folder = {});

  /// What the caller must feed, as declared. Initializers are left out.
  std::vector<Input> inputs() const;

  /// The part of the model that the chosen outputs need, unfused. It has all of `inputs()` when `options.outputs` is
  /// empty, and otherwise those that it reads.
  ir::Graph import(const ImportOptions& options = {}) const;

  /// The initializers, under every name that they have.
  NamedTensors weights() const;
  /// `weights` as `ImportOptions` takes them. Throws unless they and the model's weights match one to one.
  NamedTensors match_weights(const Weights& weights) const;

  struct Source;
  const Source& source() const { return *source_; }

 private:
  explicit Model(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

}  // namespace burnish::onnx
