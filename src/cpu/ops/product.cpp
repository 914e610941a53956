// Convolutions and matrix products: their layouts, their epilogues and the choice of an implementation.
#include <algorithm>

#include "cpu/epilogue.h"
#include "cpu/onednn.h"
#include "cpu/ops/lower.h"
#include "cpu/pages.h"
#include "cpu/winograd.h"

namespace burnish::cpu {
namespace {

/// A product's node, with its inputs laid out as `problem` says.
struct Lowering {
  Product problem;
  Place source, weights;
  AxisOrder output_order;
  int channel_axis;
};

Sizes with_rank(Sizes shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

const Place& operand_of(const Planner& planner, const Link& link) { return planner.input(link.input + 1); }

/// Says how a post-op takes the link's operand. Only two kinds are quick: one value for each channel or for each
/// element.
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
  if (adds && first && planner.may_overwrite(link.input + 1))
    link.op.kind = PostOp::Kind::accumulate;
  else
    link.op.operand = output;
  return true;
}

std::vector<Link> usable_chain(const Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  std::vector<Link> chain;
  for (Link& link : match_post_ops(epilogue)) {
    if (link.input >= 0 && !describe_operand(planner, lowering, chain, link)) break;
    chain.push_back(link);
  }
  return chain;
}

struct Choice {
  Primitive primitive;
  std::vector<Link> chain;
};

/// `implement` with the longest start of `chain` that it can do quickly.
std::optional<Choice> fuse(std::optional<Primitive> (&implement)(const Product&), Product problem,
                           std::vector<Link> chain, bool may_drop_nan) {
  for (const Link& link : chain) problem.post_ops.push_back(link.op);
  while (true) {
    std::optional<Primitive> primitive = implement(problem);
    if (primitive && (chain.empty() || !primitive->is_reference) && (may_drop_nan || !primitive->drops_nan))
      return Choice{std::move(*primitive), std::move(chain)};
    if (chain.empty()) return {};
    chain.pop_back();
    problem.post_ops.pop_back();
  }
}

std::optional<Choice> choose(const Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  const std::vector<Link> chain = usable_chain(planner, lowering, epilogue);
  Product problem = lowering.problem;
  problem.scratch_limit = planner.options().workspace;
  std::optional<Choice> choice;
  if (planner.is_constant(lowering.weights)) choice = fuse(winograd, problem, chain, planner.may_drop_nan());
  return choice ? choice : fuse(onednn::product, problem, chain, planner.may_drop_nan());
}

Place pack_weights(Planner& planner, const Place& weights, const Packing& packing) {
  if (planner.is_constant(weights)) {
    return planner.convert_constant(weights, packing.form, [&](const Tensor& source) {
      const Tensor plain = source.to(DType::f32);
      Tensor packed = allocate_pages(packing.bytes);
      packing.make_kernel()(std::array{plain.data(), packed.data()}.data());
      return packed;
    });
  }
  const Place plain = planner.arrange(weights, row_major(weights.rank()));
  Place packed = planner.allocate_bytes(packing.bytes);
  planner.emit("pack weights", {plain, packed}, packing.make_kernel());
  return packed;
}

void emit_remainder(Planner& planner, const ir::Expr& rest, const Place& output) {
  if (rest.empty()) return;
  std::vector<Place> inputs{output};
  for (int i = 2; i < planner.node().inputs.size(); ++i) inputs.push_back(planner.input(i));
  emit_expression(planner, rest, std::move(inputs), output);
}

void emit_product(Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  const std::optional<Choice> choice = choose(planner, lowering, epilogue);
  if (!choice) return lower_to_reference(planner);
  const auto& [primitive, chain] = *choice;

  std::optional<Place> output;
  std::vector<Place> operands;
  for (const Link& link : chain) {
    if (link.input < 0) continue;
    const Place& operand = operand_of(planner, link);
    const bool whole = operand.rank() == lowering.output_order.size();
    const Place arranged = planner.arrange(operand, whole ? lowering.output_order : row_major(operand.rank()));
    if (link.op.kind == PostOp::Kind::accumulate)
      output = arranged;
    else
      operands.push_back(arranged);
  }
  if (!output) output = planner.allocate(DType::f32, planner.output_shape(), lowering.output_order);
  planner.set_output(*output);

  const Place weights =
      primitive.packing ? pack_weights(planner, lowering.weights, *primitive.packing) : lowering.weights;
  std::vector<Place> places{lowering.source, weights, *output, planner.allocate_bytes(primitive.scratch_bytes)};
  places.insert(places.end(), operands.begin(), operands.end());
  planner.emit_whole(primitive.tactic, std::move(places), primitive.make_kernel(), primitive.drops_nan);
  planner.flush_denormals();
  emit_remainder(planner, remainder(epilogue, chain), *output);
}

/// A batch of matrices of the given rank, each in rows or in columns, which are the layouts that oneDNN is quick with.
Place as_matrices(Planner& planner, Place place, int rank) {
  place.at = broadcast(place.at, with_rank(place.shape(), rank));
  AxisOrder by_columns = row_major(rank);
  std::swap(by_columns[rank - 2], by_columns[rank - 1]);
  const bool in_columns = place.at.strides[rank - 2] == 1 && place.shape()[rank - 2] > 1;
  return planner.arrange(place, in_columns ? by_columns : row_major(rank));
}

/// One constant matrix of weights, applied to all the rows of the batch at once.
Lowering as_inner_product(Planner& planner) {
  const Place source = planner.arrange(planner.input(0), row_major(planner.input(0).rank()));
  const int rank = planner.output_shape().size();
  const int64_t depth = source.shape().back(), rows = source.count() / depth, columns = planner.output_shape().back();
  const auto matrix = [](int64_t height, int64_t width) { return dense({height, width}, row_major(2)); };
  return {{Product::Kind::inner_product, matrix(rows, depth), matrix(columns, depth), matrix(rows, columns)},
          source,
          planner.input(1),
          row_major(rank),
          rank - 1};
}

Lowering as_matmul(Planner& planner) {
  const Sizes shape = planner.output_shape();
  const int rank = static_cast<int>(shape.size());
  Place transposed = planner.input(1);
  std::swap(transposed.at.shape.rbegin()[0], transposed.at.shape.rbegin()[1]);
  std::swap(transposed.at.strides.rbegin()[0], transposed.at.strides.rbegin()[1]);
  const Place source = as_matrices(planner, planner.input(0), rank), weights = as_matrices(planner, transposed, rank);
  return {{Product::Kind::matmul, source.at, weights.at, dense(shape, row_major(rank))},
          source,
          weights,
          row_major(rank),
          rank - 1};
}

}  // namespace

void lower(Planner& planner, const ir::Conv& op) {
  const AxisOrder order = channels_last(planner.input(0).rank());
  const Place source = planner.arrange(planner.input(0), order), weights = planner.input(1);
  const Product problem{.kind = Product::Kind::convolution,
                        .source = source.at,
                        .weights = weights.at,
                        .output = dense(planner.output_shape(), order),
                        .strides = op.sliding.strides,
                        .dilations = op.sliding.dilations,
                        .pads_before = ir::to_sizes(op.sliding.pads_before),
                        .pads_after = ir::to_sizes(op.sliding.pads_after),
                        .groups = op.groups};
  emit_product(planner, {problem, source, weights, order, 1}, op.epilogue);
}

void lower(Planner& planner, const ir::MatMul& op) {
  const Place& weights = planner.input(1);
  const bool one_matrix = weights.count() == weights.shape().rbegin()[0] * weights.shape().rbegin()[1];
  emit_product(planner, planner.is_constant(weights) && one_matrix ? as_inner_product(planner) : as_matmul(planner),
               op.epilogue);
}

}  // namespace burnish::cpu
