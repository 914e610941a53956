// Products of 8-bit integers. oneDNN computes ((sum + bias) * scale + residual) * s and then the usual post-ops, so the
// epilogue's start is rewritten in that form.
#include <algorithm>
#include <cmath>
#include <variant>

#include "cpu/onednn.h"
#include "cpu/ops/lower.h"
#include "cpu/ops/product.h"
#include "ir/expr_terms.h"

namespace burnish::cpu {
namespace {

using ir::Expr;
using ir::Fn;
using Kind = PostOp::Kind;
using Floats = std::vector<float>;

const std::optional<Tensor>& constant_operand(const Planner& planner, int64_t input) {
  return planner.graph().values[planner.node().inputs[input + 1]].constant;
}

/// The epilogue with its constants of one element as literals, which post-ops take more cheaply.
Expr with_literals(const Planner& planner, const Expr& epilogue) {
  std::vector<Expr> built;
  for (const ir::Term& term : epilogue.terms()) {
    const bool is_operand = term.fn == Fn::input && term.integer > 0 && term.dtype == DType::f32;
    const std::optional<Tensor> constant = is_operand ? constant_operand(planner, term.integer) : std::nullopt;
    built.push_back(constant && constant->count() == 1 ? Expr::real(*constant->to(DType::f32).data<float>(), DType::f32)
                                                       : ir::rebuild(term, built));
  }
  return built.empty() ? Expr() : built.back();
}

/// sum * scales + biases + cast(residual) * residual_scales, and what is left of the epilogue after that.
struct Head {
  Floats scales, biases, residual_scales;
  /// The epilogue's input.
  int residual = -1;
  Expr rest;
};

class HeadMatcher {
 public:
  HeadMatcher(const Planner& planner, const Lowering& lowering)
      : planner_(planner),
        axes_after_(std::ssize(planner.output_shape()) - 1 - lowering.channel_axis),
        channels_(planner.output_shape()[lowering.channel_axis]) {}

  Head match(const Expr& epilogue) const {
    Head head{Floats(channels_, 1), Floats(channels_, 0), {}, -1, epilogue};
    std::vector<Link> taken;
    for (const Link& link : match_post_ops(epilogue)) {
      if (!take(link, head)) break;
      taken.push_back(link);
    }
    head.rest = remainder(epilogue, taken);
    return head;
  }

  /// `head` with an 8-bit residual too, if that is what comes next.
  std::optional<Head> with_residual(Head head) const {
    const std::vector<ir::Term>& terms = head.rest.terms();
    const auto is_sum = [&](int i) { return terms[i].fn == Fn::input && terms[i].integer == 0; };
    const auto reads_sum = [&](const ir::Term& term) {
      return std::ranges::any_of(std::span(term.args).first(ir::arity(term.fn)), is_sum);
    };
    const auto add = std::ranges::find_if(terms, reads_sum);
    if (std::ranges::count_if(terms, reads_sum) != 1 || add->fn != Fn::add) return {};
    const ir::Term& scaled = terms[add->args[is_sum(add->args[0]) ? 1 : 0]];
    if (scaled.fn != Fn::mul || terms[scaled.args[0]].fn != Fn::cast) return {};
    const ir::Term &codes = terms[terms[scaled.args[0]].args[0]], &factor = terms[scaled.args[1]];
    if (codes.fn != Fn::input || (codes.dtype != DType::i8 && codes.dtype != DType::u8) ||
        planner_.input(static_cast<int>(codes.integer) + 1).shape() != planner_.output_shape())
      return {};
    const auto factors = factor.fn == Fn::literal ? Floats(channels_, static_cast<float>(factor.real))
                         : factor.fn == Fn::input ? by_channel(factor.integer)
                                                  : std::nullopt;
    if (!factors || !are_divisors(*factors)) return {};
    head.residual = static_cast<int>(codes.integer);
    head.residual_scales = *factors;
    head.rest = remainder(head.rest, std::array{Link{.term = static_cast<int>(add - terms.begin())}});
    return head;
  }

 private:
  static bool are_divisors(const Floats& values) {
    return std::ranges::all_of(values, [](float value) { return std::abs(value) > 1e-18F && std::abs(value) < 1e18F; });
  }

  std::optional<Floats> by_channel(int64_t input) const {
    const std::optional<Tensor>& constant = constant_operand(planner_, input);
    if (!constant || constant->count() != channels_ || constant->rank() <= axes_after_ ||
        constant->shape().rbegin()[axes_after_] != channels_)
      return {};
    const Tensor values = constant->to(DType::f32);
    return Floats(values.data<float>(), values.data<float>() + channels_);
  }

  bool take(const Link& link, Head& head) const {
    Floats scales(channels_, 1), biases(channels_, 0);
    if (link.op.kind == Kind::linear) {
      std::ranges::fill(scales, link.op.alpha);
      std::ranges::fill(biases, link.op.beta);
    } else if (const auto values =
                   link.op.kind == Kind::mul || link.op.kind == Kind::add ? by_channel(link.input) : std::nullopt) {
      (link.op.kind == Kind::mul ? scales : biases) = *values;
    } else {
      return false;
    }
    if (!are_divisors(scales)) return false;
    for (int64_t c = 0; c < channels_; ++c) {
      head.scales[c] *= scales[c];
      head.biases[c] = head.biases[c] * scales[c] + biases[c];
    }
    return true;
  }

  const Planner& planner_;
  int64_t axes_after_, channels_;
};

/// One way to run the product.
struct Attempt {
  Product problem;
  /// The operand of each post-op that has one: numbers, or the epilogue's input.
  std::vector<std::variant<Floats, int>> operands;
  /// The epilogue's input that the output is written over, or -1.
  int overwritten = -1;
  Expr rest;
};

Attempt attempt_with(const Planner& planner, const Lowering& lowering, Head head, bool with_tail) {
  Attempt attempt{lowering.problem};
  Product& problem = attempt.problem;
  problem.types = {lowering.source.dtype, DType::i8, DType::f32};
  problem.scratch_limit = planner.options().workspace;

  std::vector<Link> tail{Link{{Kind::mul}}};  // for what comes before
  for (Link link : with_tail ? match_post_ops(head.rest) : std::vector<Link>()) {
    if (link.input >= 0 && !describe_operand(planner, lowering, tail, link)) break;
    tail.push_back(link);
  }
  tail.erase(tail.begin());
  attempt.rest = remainder(head.rest, tail);
  // Storing an integer rounds to nearest even and saturates.
  if (const DType dtype = planner.output_type();
      !is_float(dtype) && attempt.rest.text() == Expr::input(0, DType::f32).quantize(dtype).text()) {
    problem.types.output = dtype;
    attempt.rest = {};
  }

  Sizes shape(problem.output.shape.size(), 1);
  shape[1] = std::ssize(head.scales);
  const auto add_by_channel = [&](Kind kind, const Floats& values) {
    problem.post_ops.push_back({.kind = kind, .operand = dense(shape, row_major(shape.size()))});
    attempt.operands.emplace_back(values);
  };
  for (size_t c = 0; c < head.scales.size(); ++c) {
    head.biases[c] /= head.scales[c];
    if (head.residual >= 0) head.scales[c] /= head.residual_scales[c];
  }
  add_by_channel(Kind::bias, head.biases);
  add_by_channel(Kind::scale, head.scales);
  problem.scales = head.scales;
  if (head.residual >= 0) {
    const DType dtype = planner.input(head.residual + 1).dtype;
    if (with_tail && dtype == problem.types.output && planner.may_overwrite(head.residual + 1)) {
      problem.post_ops.push_back({Kind::accumulate});
      attempt.overwritten = head.residual;
    } else {
      problem.post_ops.push_back({.kind = Kind::add, .operand = problem.output, .operand_type = dtype});
      attempt.operands.emplace_back(head.residual);
    }
    add_by_channel(Kind::mul, head.residual_scales);
  }
  for (const Link& link : tail) {
    problem.post_ops.push_back(link.op);
    if (link.input >= 0) attempt.operands.emplace_back(link.input);
  }
  return attempt;
}

Place place_operand(Planner& planner, const Lowering& lowering, const PostOp& op,
                    const std::variant<Floats, int>& operand) {
  if (const auto* numbers = std::get_if<Floats>(&operand)) {
    const Tensor tensor(DType::f32, {std::ssize(*numbers)});
    std::ranges::copy(*numbers, tensor.data<float>());
    return planner.add_constant(tensor);
  }
  const Place& given = planner.input(std::get<int>(operand) + 1);
  return planner.arrange(given,
                         given.rank() == lowering.output_order.size() ? lowering.output_order : row_major(given.rank()),
                         op.operand_type);
}

void emit(Planner& planner, const Lowering& lowering, const Attempt& attempt, const Primitive& primitive) {
  const Product& problem = attempt.problem;
  const Place source = planner.arrange(lowering.source, lowering.source_order);
  const Place output = attempt.overwritten >= 0
                           ? planner.arrange(planner.input(attempt.overwritten + 1), lowering.output_order)
                           : planner.allocate(problem.types.output, planner.output_shape(), lowering.output_order);
  std::vector<Place> places{source, place_weights(planner, lowering, primitive, DType::i8), output,
                            planner.allocate_bytes(primitive.scratch_bytes)};
  auto operand = attempt.operands.begin();
  for (const PostOp& op : problem.post_ops)
    if (op.operand) places.push_back(place_operand(planner, lowering, op, *operand++));
  Step& step = planner.emit_whole(primitive.tactic, std::move(places), primitive.make_kernel());
  step.drops_nan = primitive.drops_nan;
  step.info.precision = DType::i8;
  emit_remainder(planner, attempt.rest, output, lowering.output_order);
}

}  // namespace

bool emit_integer_product(Planner& planner, const Lowering& lowering, const ir::Expr& epilogue) {
  if (lowering.weights.dtype != DType::i8 || !onednn::has_int8() || lowering.problem.kind == Product::Kind::matmul)
    return false;
  const HeadMatcher matcher(planner, lowering);
  const Head plain = matcher.match(with_literals(planner, epilogue));
  const std::optional<Head> residual = matcher.with_residual(plain);
  for (const auto& [head, with_tail] :
       {std::pair{residual.value_or(plain), true}, {residual.value_or(plain), false}, {plain, false}}) {
    const Attempt attempt = attempt_with(planner, lowering, head, with_tail);
    const std::optional<Primitive> primitive = onednn::product(attempt.problem);
    if (!primitive || primitive->is_reference || (primitive->drops_nan && !planner.may_drop_nan())) continue;
    emit(planner, lowering, attempt, *primitive);
    return true;
  }
  return false;
}

}  // namespace burnish::cpu
