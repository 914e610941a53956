// Prunes an ONNX model in its own terms, so that all that pruning does not touch stays as its author wrote it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compress/prune_fit.h"
#include "import/onnx/import.h"

namespace burnish::compress {

class EditableModel {
 public:
  /// Throws if the model is quantised or has control flow.
  explicit EditableModel(onnx::Model model);

  /// With its constants folded, and nothing fused.
  const ir::Graph& graph() const { return graph_; }
  /// Whether a product is one of the model's own nodes, which can take other weights.
  bool is_editable(const ir::Node& product) const;
  /// Those that meet a node which cannot be edited are fixed.
  passes::Channels channels() const;
  size_t weight_bytes() const;

  /// The serialised model.
  std::string write(const Pruning& pruning, const Fitted& fitted) const;

 private:
  class Writer;

  onnx::Model model_;
  ir::Graph graph_;
  /// By the model's names, for the tensors around the nodes that can be edited.
  std::map<std::string, ir::ValueId> values_;
  /// The index of the product in `graph_`, by the name of its node's output.
  std::map<std::string, int> products_;
  std::set<ir::ValueId> pinned_;
};

}  // namespace burnish::compress
