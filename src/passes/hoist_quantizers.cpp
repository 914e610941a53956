#include <algorithm>
#include <map>
#include <tuple>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/resize.h"
#include "ir/scalar.h"
#include "passes/passes.h"
#include "passes/quantizers.h"
#include "passes/rewrite.h"

namespace burnish::passes {
namespace {

using namespace ir;

bool is_quantizer(const Sweep& sweep, const Node& node) {
  const auto* elementwise = node.op->as<Elementwise>();
  if (!elementwise || !is_8bit(elementwise->expr.dtype()) || node.inputs.size() != 2 || !sweep.constant(node.inputs[1]))
    return false;
  const std::vector<Term>& terms = elementwise->expr.terms();
  const auto zero = std::ranges::find(terms, Fn::literal, &Term::fn);
  const Expr plain = quantizer(elementwise->expr.dtype(), zero == terms.end() ? 0 : scalar::cast<int>(zero->real));
  return elementwise->expr.text() == plain.text();
}

bool is_view(const Op& op) { return op.as<Reshape>() || op.as<Transpose>(); }

/// Above a view a quantizer gains nothing unless it can go on to join some node.
bool leads_to_fusion(const Sweep& sweep, const Node& view) {
  const Node* maker = sweep.is_private(view.inputs[0]) ? sweep.producer(view.inputs[0]) : nullptr;
  if (!maker) return false;
  if (is_view(*maker->op)) return leads_to_fusion(sweep, *maker);
  return passes_8bit(*maker->op) || epilogue_of(*maker->op) || maker->op->as<Elementwise>();
}

/// The axis of a value of `rank` axes along which `scales` vary, or -1.
int varying_axis(const Tensor& scales, int rank) {
  const auto found = std::ranges::find_if(scales.shape(), [](int64_t size) { return size > 1; });
  return found == scales.shape().end() ? -1 : rank - static_cast<int>(scales.shape().end() - found);
}

/// Whether `maker` can take scales that vary along `axis`, once a concatenation has dealt them out.
bool keeps_axis(const Sweep& sweep, const Node& maker, int axis) {
  if (axis < 0 || maker.op->as<Concat>()) return true;
  if (const auto* pad = maker.op->as<Pad>())
    return pad->mode != PadMode::constant && pad->before[axis] == 0 && pad->after[axis] == 0;
  return !is_view(*maker.op) && axis == 1 && sweep.type(maker.inputs[0]).rank() > 2;
}

Replacement hoist(Sweep& sweep, const Node& node) {
  const Node* maker = sweep.is_private(node.inputs[0]) ? sweep.producer(node.inputs[0]) : nullptr;
  if (!maker || !passes_8bit(*maker->op) || (is_view(*maker->op) && !leads_to_fusion(sweep, *maker))) return {};
  const Tensor scales = *sweep.constant(node.inputs[1]);
  const int rank = sweep.type(node.inputs[0]).rank(), axis = varying_axis(scales, rank);
  if (!keeps_axis(sweep, *maker, axis)) return {};

  const auto* concat = maker->op->as<Concat>();
  std::vector<ValueId> inputs;
  int64_t start = 0;
  for (const ValueId input : maker->inputs) {
    Tensor part = axis < 0 ? scales.reshaped({}) : scales;
    if (concat && concat->axis == axis) {
      Sizes shape = scales.shape();
      const Dim size = sweep.type(input).shape[axis];
      if (!size.is_constant()) return {};
      shape[axis - (rank - scales.rank())] = size.value();
      part = Tensor::view(scales.data<float>() + start, DType::f32, shape, {}, {}, scales.owner());
      start += size.value();
    }
    inputs.push_back(sweep.add_node(node.op, {input, sweep.add_constant(part, {node.inputs[1]})}, node.layers));
  }
  return sweep.add_node(maker->op, inputs, maker->layers);
}

}  // namespace

Expr quantizer(DType dtype, int zero) {
  const Expr scaled = Expr::call(Fn::mul, {Expr::input(0, DType::f32), Expr::input(1, DType::f32)});
  return (zero == 0 ? scaled : Expr::call(Fn::add, {scaled, Expr::real(zero, DType::f32)})).quantize(dtype);
}

bool passes_8bit(const Op& op) {
  if (const auto* pool = op.as<Pool>()) return pool->kind == PoolKind::max;
  if (const auto* resize = op.as<Resize>()) return resize->filter == Filter::nearest && !resize->widens_bytes;
  return is_view(op) || op.as<Concat>() || op.as<Pad>();
}

void hoist_quantizers(Graph& graph) {
  // Each sweep moves them one node up, where two may meet, merge, and so be free to move again.
  for (bool changed = true; changed;) {
    changed = false;
    std::map<std::tuple<ValueId, std::string, Sizes, std::string>, ValueId> seen;
    Sweep::run(graph, [&](Sweep& sweep, const Node& node) -> Replacement {
      if (!is_quantizer(sweep, node)) return std::nullopt;
      const Tensor& scales = *sweep.constant(node.inputs[1]);
      const auto [entry, is_first] = seen.try_emplace(
          {node.inputs[0], node.op->text(), scales.shape(), std::string(scales.data<char>(), scales.bytes())},
          node.outputs[0]);
      const Replacement fresh = is_first ? hoist(sweep, node) : entry->second;
      changed |= fresh && sweep.type(*fresh) == sweep.type(node.outputs[0]);
      return fresh;
    });
    remove_dead(graph);
  }
}

}  // namespace burnish::passes
