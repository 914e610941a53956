#include "import/onnx/weight_roles.h"

#include <algorithm>
#include <sstream>

namespace burnish::onnx {

Roles::Roles(const proto::GraphProto& graph) {
  static const std::set<std::string_view> kWeighted = {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"};
  for (const proto::NodeProto& node : graph.node()) {
    const std::string& type = node.op_type();
    if (kWeighted.contains(type) || type.ends_with("Normalization")) {
      weights_.insert(node.input().begin(), node.input().end());
    } else if ((type == "Resize" || type == "Upsample") && node.input_size() > 1) {
      settings_.insert(node.input().begin() + 1, node.input().end());
    }
  }
}

bool Roles::is_weight(const std::string& name, DType dtype, int64_t count) const {
  if (!is_float(dtype) || count == 0 || settings_.contains(name)) return false;
  const bool is_key = name.find('.') != std::string::npos && !name.starts_with('/');
  return count > 1 || is_key || weights_.contains(name);
}

std::optional<std::map<std::string, std::string>> state_dict_keys(const proto::ModelProto& model) {
  const auto entry =
      std::ranges::find(model.metadata_props(), "burnish.state_dict", &proto::StringStringEntryProto::key);
  if (entry == model.metadata_props().end()) return {};
  std::map<std::string, std::string> keys;
  std::istringstream lines(entry->value());
  for (std::string key; std::getline(lines, key, '\t');) std::getline(lines, keys[key]);
  return keys;
}

}  // namespace burnish::onnx
