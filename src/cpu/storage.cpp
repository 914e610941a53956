#include "cpu/storage.h"

#include "base/dtype.h"
#include "cpu/onednn.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/view.h"

namespace burnish::cpu {

DType working_type(DType dtype) { return is_narrow_float(dtype) ? DType::f32 : dtype; }

bool multiplies_in_bf16(const ir::Graph& graph, const ir::Node& node) {
  return node.op->as<ir::Product>() && graph.values[node.inputs[1]].storage == DType::bf16 && onednn::has_bf16();
}

std::vector<DType> choose_storage(const ir::Graph& graph) {
  std::vector<DType> types;
  types.reserve(graph.values.size());
  for (const ir::Value& value : graph.values)
    types.push_back(value.storage == DType::bf16 && onednn::has_bf16() ? DType::bf16 : working_type(value.type.dtype));

  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ir::Op& op = *node->op;
    const bool passes_on = op.as<ir::ViewOp>() || op.as<ir::Concat>() || op.as<ir::Pool>();
    if (passes_on ? types[node->outputs[0]] == DType::bf16
                  : op.as<ir::Elementwise>() || multiplies_in_bf16(graph, *node))
      continue;
    for (const ir::ValueId input : node->inputs) types[input] = working_type(types[input]);
  }
  return types;
}

}  // namespace burnish::cpu
