// Finds the values that must stay f32, and narrows the rest.
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/message.h"
#include "ir/ops/attention.h"
#include "ir/ops/control.h"
#include "ir/ops/custom.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sample.h"
#include "ir/ops/select_boxes.h"
#include "ir/ops/view.h"
#include "passes/exact_values.h"
#include "passes/float_range.h"
#include "passes/pipeline.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

/// Narrowing a constant with no more elements than this saves nothing.
constexpr int64_t kSmallCount = 4096;
/// Which input of an attention is its mask.
constexpr size_t kMask = 3;

bool has_square(std::span<const Term> terms) {
  return std::ranges::any_of(terms, [&](const Term& term) {
    if (term.fn == Fn::pow) return terms[term.args[1]].fn == Fn::literal && literal_value(terms[term.args[1]]) == 2;
    return term.fn == Fn::mul && term.args[0] == term.args[1];
  });
}

bool is_sum(const Node& node) {
  const auto* reduce = node.op->as<Reduce>();
  return reduce && (reduce->kind == ReduceKind::sum || reduce->kind == ReduceKind::mean);
}

/// A bias is small however many channels it has.
bool is_small(const Tensor& tensor) {
  return tensor.count() <= kSmallCount || tensor.count() == std::ranges::max(tensor.shape());
}

class Lowering {
 public:
  Lowering(Graph& graph, DType dtype) : graph_(graph), dtype_(dtype), range_(FloatRange::of(dtype)) {
    for (const Node& node : graph.nodes)
      if (node.op->as<Product>()) is_weight_[node.inputs[1]] = true;
  }

  std::vector<KeptWide> run(const std::vector<std::string>& globs, const std::vector<KeptWide>& layers) {
    keep_outputs();
    keep_inputs();
    for (const std::string& glob : globs) keep_named(glob);
    keep_out_of_range();
    for (const Node& node : graph_.nodes)
      if (const auto found = std::ranges::find(layers, name_of(node), &KeptWide::layer); found != layers.end())
        keep_layer(node, found->reason);
    keep_statistics();
    keep_positions();
    keep_masks_and_scales();
    keep_exact();
    narrow();
    return report();
  }

 private:
  /// Also the values that are only viewed on their way to outputs, such as a last softmax.
  void keep_outputs() {
    Flags computed_on = flags();
    for (const Port& port : graph_.outputs) wide_[port.value] = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const ValueId output = node->outputs[0];
      if (!computed_on[output]) wide_[output] = true;
      if (computed_on[output] || !(node->op->as<ViewOp>() || node->op->as<Trim>()))
        for (const ValueId input : node->inputs) computed_on[input] = true;
    }
  }

  void keep_inputs() {
    Flags is_input = flags();
    for (const Port& port : graph_.inputs) wide_[port.value] = is_input[port.value] = true;
    for (const Node& node : graph_.nodes) {
      if (node.op->as<Product>() && is_input[node.inputs[1]]) keep_layer(node, "its weights are an input");
      if (node.op->as<Custom>()) keep_layer(node, "a custom operator takes the model's own types");
    }
  }

  void keep_named(const std::string& glob) {
    for (const Node& node : graph_.nodes)
      if (const auto reason = match_layers(node, glob)) keep_layer(node, *reason);
  }

  /// Huge values, such as a mask of -1e12, pass on through every node but a softmax, attention or a product's sum.
  void keep_out_of_range() {
    std::vector<double> peaks(graph_.values.size());
    for (size_t id = 0; id < peaks.size(); ++id)
      if (const auto& constant = graph_.values[id].constant; constant && constant->dtype() == DType::f32)
        peaks[id] = peak_magnitude(*constant);
    for (const Node& node : graph_.nodes) {
      if (is_8bit(graph_.type(node.outputs[0]).dtype)) continue;  // its scales may be huge, but it saturates
      double peak = peak_literal(terms_of(node)), passed_on = peak;
      for (size_t i = 0; i < (node.op->as<Attention>() ? kMask : node.inputs.size()); ++i) {
        const ValueId input = node.inputs[i];
        peak = std::max(peak, peaks[input]);
        if (!node.op->as<Product>() || i >= 2) passed_on = std::max(passed_on, peaks[input]);
        if (may_narrow(input) && range_.underflows(peaks[input]))
          keep_layer(node,
                     fmt::format("its weights are at most {:.3g}, too small for {}", peaks[input], to_string(dtype_)));
      }
      if (!range_.overflows(peak) || node.op->as<Softmax>()) continue;
      keep_layer(node, fmt::format("its values may reach {:.3g}, too large for {}", peak, to_string(dtype_)));
      for (const ValueId output : node.outputs)
        if (graph_.type(output).dtype == DType::f32 && range_.overflows(passed_on)) peaks[output] = passed_on;
    }
  }

  /// Squares that feed a sum, the sum, and what is computed from it at its own size, such as a variance's inverse root.
  void keep_statistics() {
    Flags is_summed = flags(), is_square = flags(), is_statistic = flags();
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node)
      if (is_sum(*node) || (node->op->as<ViewOp>() && is_summed[node->outputs[0]])) is_summed[node->inputs[0]] = true;
    for (const Node& node : graph_.nodes) {
      const ValueId output = node.outputs[0];
      if (node.op->as<ViewOp>()) {
        is_square[output] = is_square[node.inputs[0]];
        is_statistic[output] = is_statistic[node.inputs[0]];
      } else if (is_sum(node)) {
        is_statistic[output] = is_square[node.inputs[0]];
      } else {
        is_square[output] = has_square(terms_of(node));
        is_statistic[output] = node.op->as<Elementwise>() && std::ranges::any_of(node.inputs, [&](ValueId input) {
                                 return is_statistic[input] && graph_.type(input).shape == graph_.type(output).shape;
                               });
      }
      if (is_statistic[output] || (is_square[output] && is_summed[output])) wide_[output] = true;
    }
  }

  /// Boxes, and where an image is sampled, back to the products that they come from: 16 bits cannot tell pixels apart.
  void keep_positions() {
    Flags is_position = flags();
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const auto keep = [&](ValueId value) { wide_[value] = is_position[value] = true; };
      if (node->op->as<SamplingOp>()) {
        keep(node->inputs[1]);
      } else if (node->op->as<NonMaxSuppression>() || node->op->as<SelectBoxes>()) {
        keep(node->inputs[0]);
      } else if (is_position[node->outputs[0]] && !node->op->as<Product>()) {
        std::ranges::for_each(node->inputs, keep);
      }
    }
  }

  /// A mask may hold huge values that no constant gives away, so the arithmetic that makes it stays wide too.
  void keep_masks_and_scales() {
    Flags is_mask = flags();
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const Op& op = *node->op;
      if (op.as<Attention>() && node->inputs.size() > kMask) is_mask[node->inputs[kMask]] = true;
      if (is_mask[node->outputs[0]] && (op.as<ViewOp>() || op.as<Elementwise>()))
        for (const ValueId input : node->inputs) is_mask[input] = true;
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        const ValueId input = node->inputs[i];
        if (is_mask[input] || (op.as<Normalize>() && i > 0 && graph_.values[input].constant)) wide_[input] = true;
      }
    }
  }

  /// Comes last, so that it reports only the layers that nothing else has kept.
  void keep_exact() {
    const Flags is_exact = find_exact_values(graph_, dtype_);
    const std::string reason =
        fmt::format("it computes positions, counts or angles, which {} would round", to_string(dtype_));
    for (const Node& node : graph_.nodes) {
      for (const auto* values : {&node.inputs, &node.outputs}) {
        for (const ValueId value : *values) {
          if (!is_exact[value] || wide_[value] || !may_narrow(value)) continue;
          wide_[value] = true;
          reasons_.try_emplace(&node, reason);
        }
      }
    }
  }

  void narrow() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      if (wide_[id] || !may_narrow(static_cast<ValueId>(id))) continue;
      Value& value = graph_.values[id];
      value.storage = dtype_;
      if (value.constant) value.constant = value.constant->to(dtype_);
    }
  }

  std::vector<KeptWide> report() {
    std::vector<KeptWide> kept;
    for (const Node& node : graph_.nodes) {
      if (node.op->as<Product>() && graph_.values[node.inputs[1]].storage == DType::f32)
        reasons_.try_emplace(&node, "it multiplies by a tensor that is needed in float32");
      if (const auto reason = reasons_.find(&node); reason != reasons_.end())
        kept.push_back({name_of(node), reason->second});
    }
    return kept;
  }

  /// Keeps all that `node` reads and writes.
  void keep_layer(const Node& node, const std::string& reason) {
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        wide_[value] = true;
        if (graph_.type(value).dtype == DType::f32) reasons_.try_emplace(&node, reason);
      }
    }
  }

  bool may_narrow(ValueId id) const {
    const Value& value = graph_.values[id];
    return value.storage == DType::f32 && (!value.constant || is_weight_[id] || !is_small(*value.constant));
  }

  /// One for each value.
  using Flags = std::vector<bool>;
  Flags flags() const { return Flags(graph_.values.size()); }

  Graph& graph_;
  DType dtype_;
  FloatRange range_;
  Flags wide_ = flags(), is_weight_ = flags();
  std::map<const Node*, std::string> reasons_;
};

}  // namespace

std::optional<std::string> match_layers(const Node& node, const std::string& glob) {
  for (const std::string& layer : node.layers)
    if (fnmatch(glob.c_str(), layer.c_str(), 0) == 0) return fmt::format("'{}' matches '{}'", layer, glob);
  return {};
}

std::string name_of(const Node& node) { return node.layers.empty() ? node.label() : node.layers.front(); }

std::vector<KeptWide> lower_precision(Graph& graph, DType dtype, const std::vector<std::string>& keep_wide,
                                      const std::vector<KeptWide>& also_wide) {
  if (dtype == DType::f32 || dtype == DType::f64) return {};
  return Lowering(graph, dtype).run(keep_wide, also_wide);
}

}  // namespace burnish::passes
