// What the engine asks of a model, whichever way it came in.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "burnish/weights.h"
#include "import/provenance.h"
#include "ir/graph.h"

namespace burnish::importer {

struct Input {
  std::string name;
  /// An axis that the model leaves open and does not name is the symbol "NAME_AXIS".
  ir::TensorType type;
  /// False if the model does not give even the rank, so that the build options must.
  bool has_shape = true;
};

struct Request {
  /// Any named tensors. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  /// Replaces an input's declared shape, and may hold symbols.
  std::map<std::string, ir::Shape> shapes;
  /// Is filled in, if there is one.
  Provenance* provenance = nullptr;
};

/// A model with its weights.
class Source {
 public:
  virtual ~Source() = default;

  /// What the caller must feed, as declared.
  virtual std::vector<Input> inputs() const = 0;
  /// The part of the model that the chosen outputs need, unoptimised.
  virtual ir::Graph import(const Request& request) const = 0;
  /// What the engine stores unless the build options say otherwise, such as the image recipe.
  virtual std::map<std::string, std::string> metadata() const { return {}; }
  /// The same model with all of its weights replaced by name.
  virtual std::shared_ptr<const Source> with_weights(const Weights& /*weights*/) const {
    throw Error("only an ONNX model's weights can be replaced by name");
  }
};

}  // namespace burnish::importer
