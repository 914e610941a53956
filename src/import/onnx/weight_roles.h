// Tells a model's weights from its other stored tensors.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "import/onnx/source.h"

namespace burnish::onnx {

/// The tensors that layers read as weights, and those that they read as settings.
class Roles {
 public:
  explicit Roles(const proto::GraphProto& graph);

  /// Exporters also store shapes, scales and the numbers in formulas, none of which a `state_dict` has. Whatever might
  /// have been trained counts as a weight, since a needless error does less harm than a stale value.
  bool is_weight(const std::string& name, DType dtype, int64_t count) const;

 private:
  std::set<std::string> weights_, settings_;
};

/// The tensor for each key of a `state_dict`, or an empty name if there is none. `burnish.torch` lists them in the
/// model's metadata, as lines of a key, a tab and a name.
std::optional<std::map<std::string, std::string>> state_dict_keys(const proto::ModelProto& model);

}  // namespace burnish::onnx
