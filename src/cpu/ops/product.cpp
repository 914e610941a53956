// Convolutions and matrix products: their layouts, their epilogues and the choice of an implementation.
#include "cpu/ops/product.h"

#include <algorithm>

#include "cpu/by_rows.h"
#include "cpu/epilogue.h"
#include "cpu/onednn.h"
#include "cpu/ops/lower.h"
#include "cpu/pages.h"
#include "cpu/winograd.h"

namespace burnish::cpu {
namespace {

Sizes with_rank(Sizes shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

const Place& operand_of(const Planner& planner, const Link& link) { return planner.input(link.input + 1); }

std::vector<Link> usable_chain(const Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  std::vector<Link> chain;
  for (Link& link : match_post_ops(epilogue)) {
    if (link.input >= 0 && !describe_operand(planner, lowering, chain, link)) break;
    chain.push_back(link);
  }
  // As a step of its own it is quicker.
  if (!chain.empty() && chain.back().op.kind == PostOp::Kind::silu && planner.output_storage() == DType::f32 &&
      remainder(epilogue, chain).empty())
    chain.pop_back();
  return chain;
}

struct Choice {
  Primitive primitive;
  std::vector<Link> chain;
  Product::Types types;
};

/// `implement` with the longest start of `chain` that it can do quickly.
std::optional<Choice> fuse(std::optional<Primitive> (&implement)(const Product&), Product problem,
                           std::vector<Link> chain, bool may_drop_nan) {
  for (const Link& link : chain) problem.post_ops.push_back(link.op);
  while (true) {
    std::optional<Primitive> primitive = implement(problem);
    if (primitive && (chain.empty() || !primitive->is_reference) && (may_drop_nan || !primitive->drops_nan))
      return Choice{std::move(*primitive), std::move(chain), problem.types};
    if (chain.empty()) return {};
    chain.pop_back();
    problem.post_ops.pop_back();
  }
}

std::optional<Choice> choose_with(const Planner& planner, Lowering lowering, const ir::Expr& epilogue,
                                  Product::Types types) {
  Product& problem = lowering.problem;
  problem.types = types;
  problem.scratch_limit = planner.options().workspace;
  const std::vector<Link> chain = usable_chain(planner, lowering, epilogue);
  const auto attempt = [&](auto& implement) { return fuse(implement, problem, chain, planner.may_drop_nan()); };
  std::optional<Choice> choice;
  if (planner.is_constant(lowering.weights)) {
    // An untuned plan is made during a call, and is likely to be one of many.
    const bool vary = !planner.options().tune;
    // Sums of 8-bit codes often fall on a tie between two results, which Winograd's rounding would break either way.
    if (!ir::is_8bit(lowering.weights.dtype)) choice = attempt(vary ? winograd_by_rows : winograd);
    if (!choice && vary) choice = attempt(by_rows);
  }
  return choice ? choice : attempt(onednn::product);
}

/// In the narrowest types that are allowed and quick. Only a finished value is rounded, never one that the rest of the
/// epilogue has yet to work on.
std::optional<Choice> choose(const Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  constexpr DType kNarrow = DType::bf16;
  if (multiplies_in_bf16(planner.graph(), planner.node())) {
    std::optional<Choice> choice;
    if (planner.output_storage() == kNarrow && remainder(epilogue, match_post_ops(epilogue)).empty())
      choice = choose_with(planner, lowering, epilogue, {kNarrow, kNarrow, kNarrow});
    if (!choice || !remainder(epilogue, choice->chain).empty())
      choice = choose_with(planner, lowering, epilogue, {kNarrow, kNarrow, DType::f32});
    if (choice && !choice->primitive.is_reference) return choice;
  }
  return choose_with(planner, lowering, epilogue, {});
}

void emit_product(Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  if (emit_integer_product(planner, lowering, epilogue)) return;
  const std::optional<Choice> choice = choose(planner, lowering, epilogue);
  if (!choice) return lower_to_reference(planner);
  const auto& [primitive, chain, types] = *choice;
  const Place source = planner.arrange(lowering.source, lowering.source_order, types.source);

  std::optional<Place> output;
  std::vector<Place> operands;
  for (const Link& link : chain) {
    if (link.input < 0) continue;
    const Place& operand = operand_of(planner, link);
    const bool whole = operand.rank() == lowering.output_order.size();
    const Place arranged =
        planner.arrange(operand, whole ? lowering.output_order : row_major(operand.rank()), link.op.operand_type);
    if (link.op.kind == PostOp::Kind::accumulate)
      output = arranged;
    else
      operands.push_back(arranged);
  }
  if (!output) output = planner.allocate(types.output, planner.output_shape(), lowering.output_order);

  std::vector<Place> places{source, place_weights(planner, lowering, primitive, types.weights), *output,
                            planner.allocate_bytes(primitive.scratch_bytes)};
  places.insert(places.end(), operands.begin(), operands.end());
  Step& step = planner.emit_whole(primitive.tactic, std::move(places), primitive.make_kernel());
  step.drops_nan = primitive.drops_nan;
  step.info.precision = types.weights;
  planner.flush_denormals();
  emit_remainder(planner, remainder(epilogue, chain), *output, lowering.output_order);
}

/// oneDNN fills its registers along the last axis, so a sequence that is stored as [N, C, length, 1] would crawl.
void drop_unit_axes(Product& problem) {
  const auto erase = [](Sizes& sizes, size_t at) { sizes.erase(sizes.begin() + static_cast<int64_t>(at)); };
  for (size_t axis = problem.strides.size(); axis-- > 0 && problem.strides.size() > 1;) {
    const std::array tensors{&problem.source, &problem.weights, &problem.output};
    if (problem.pads_before[axis] != 0 ||
        std::ranges::any_of(tensors, [&](const ir::Strided* at) { return at->shape[axis + 2] != 1; }))
      continue;
    for (ir::Strided* at : tensors) erase(at->shape, axis + 2), erase(at->strides, axis + 2);
    for (Sizes* sizes : {&problem.strides, &problem.dilations, &problem.pads_before, &problem.pads_after})
      erase(*sizes, axis);
  }
}

/// A batch of matrices is taken in rows or in columns, which are the layouts that oneDNN is quick with.
AxisOrder matrix_order(const Place& place) {
  const int rank = place.rank();
  AxisOrder order = row_major(rank);
  if (place.at.strides[rank - 2] == 1 && place.shape()[rank - 2] > 1) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

/// One constant matrix of weights, applied to all the rows of the batch at once.
Lowering as_inner_product(const Planner& planner) {
  const Place &source = planner.input(0), &weights = planner.input(1);
  const int rank = planner.output_shape().size();
  const int64_t depth = source.shape().back(), rows = source.count() / depth, columns = planner.output_shape().back();
  return {{Product::Kind::inner_product, matrix(rows, depth), matrix(columns, depth), matrix(rows, columns)},
          source,
          weights,
          row_major(source.rank()),
          row_major(weights.rank()),
          row_major(rank),
          rank - 1};
}

Lowering as_matmul(const Planner& planner) {
  const Sizes shape = planner.output_shape();
  const int rank = static_cast<int>(shape.size());
  Place source = planner.input(0), weights = planner.input(1);
  std::swap(weights.at.shape.rbegin()[0], weights.at.shape.rbegin()[1]);
  std::swap(weights.at.strides.rbegin()[0], weights.at.strides.rbegin()[1]);
  for (Place* factor : {&source, &weights}) factor->at = broadcast(factor->at, with_rank(factor->shape(), rank));
  const AxisOrder source_order = matrix_order(source), weights_order = matrix_order(weights);
  return {{Product::Kind::matmul, dense(source.shape(), source_order), dense(weights.shape(), weights_order),
           dense(shape, row_major(rank))},
          source,
          weights,
          source_order,
          weights_order,
          row_major(rank),
          rank - 1};
}

}  // namespace

bool describe_operand(const Planner& planner, const Lowering& lowering, std::span<const Link> earlier, Link& link) {
  const Place& operand = operand_of(planner, link);
  const Sizes shape = planner.output_shape(), operand_shape = with_rank(operand.shape(), shape.size());
  const ir::Strided& output = lowering.problem.output;
  const bool adds = link.op.kind == PostOp::Kind::add;
  const int64_t channels = shape[lowering.channel_axis];
  if (operand_shape[lowering.channel_axis] == channels && operand.count() == channels) {
    Sizes per_channel(output.shape.size(), 1);
    per_channel[lowering.problem.kind == Product::Kind::matmul ? lowering.channel_axis : 1] = channels;
    link.op.operand = dense(per_channel, row_major(per_channel.size()));
    if (adds && earlier.empty()) link.op.kind = PostOp::Kind::bias;
    return true;
  }
  if (operand.shape() != shape) return false;
  const bool first = std::ranges::all_of(earlier, [](const Link& l) { return l.op.kind == PostOp::Kind::bias; });
  const Product::Types& types = lowering.problem.types;
  if (adds && first && planner.may_overwrite(link.input + 1)) {
    link.op.kind = PostOp::Kind::accumulate;
    link.op.operand_type = types.output;
    // Arranging it would round what may have been kept wide on purpose.
    if (operand.dtype == types.output || types.output == DType::f32) return true;
    link.op.kind = PostOp::Kind::add;
  }
  link.op.operand = output;
  link.op.operand_type = operand.dtype == types.source ? operand.dtype : DType::f32;
  return true;
}

Place place_weights(Planner& planner, const Lowering& lowering, const Primitive& primitive, DType dtype) {
  const std::optional<Packing>& packing = primitive.packing;
  if (packing && planner.is_constant(lowering.weights)) {
    return planner.convert_constant(lowering.weights, packing->form, [&](const Tensor& source) {
      const Tensor plain = source.to(dtype);
      Tensor packed = allocate_touched_pages(packing->bytes);
      packing->make_kernel()(std::array{plain.data(), packed.data()}.data());
      return packed;
    });
  }
  Place plain = planner.arrange(lowering.weights, lowering.weights_order, dtype);
  if (!packing) return plain;
  Place packed = planner.allocate_bytes(packing->bytes);
  planner.emit("pack weights", {plain, packed}, packing->make_kernel());
  return packed;
}

void emit_remainder(Planner& planner, const ir::Expr& rest, const Place& sums, const AxisOrder& order) {
  planner.set_output(sums);
  if (rest.empty()) return;
  std::vector<Place> inputs{sums};
  for (int i = 2; i < planner.node().inputs.size(); ++i) inputs.push_back(planner.input(i));
  emit_expression(planner, rest, std::move(inputs),
                  sums.dtype == planner.output_storage() ? sums : planner.new_stored_output(order));
}

void lower(Planner& planner, const ir::Conv& op) {
  const AxisOrder order = channels_last(planner.input(0).rank());
  const Place source = planner.input(0), weights = planner.input(1);
  Product problem{.kind = Product::Kind::convolution,
                  .source = dense(source.shape(), order),
                  .weights = weights.at,
                  .output = dense(planner.output_shape(), order),
                  .strides = op.sliding.strides,
                  .dilations = op.sliding.dilations,
                  .pads_before = ir::to_sizes(op.sliding.pads_before),
                  .pads_after = ir::to_sizes(op.sliding.pads_after),
                  .groups = op.groups};
  drop_unit_axes(problem);
  emit_product(planner, {problem, source, weights, order, row_major(weights.rank()), order, 1}, op.epilogue);
}

void lower(Planner& planner, const ir::MatMul& op) {
  const Place& weights = planner.input(1);
  const bool one_matrix = weights.count() == weights.shape().rbegin()[0] * weights.shape().rbegin()[1];
  emit_product(planner, planner.is_constant(weights) && one_matrix ? as_inner_product(planner) : as_matmul(planner),
               op.epilogue);
}

}  // namespace burnish::cpu
