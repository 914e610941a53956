#include "support/random_graphs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "import/lower/conv_transpose.h"
#include "import/lower/resize.h"
#include "ir/ops/attention.h"
#include "ir/ops/indexed.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "support/case_shorthand.h"

namespace burnish::testing {
namespace {

using namespace shorthand;
using ir::Shape;

/// Grows a graph of [batch, channels, spatial...] values that all have one rank, and magnitudes near 1.
class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  ir::Graph generate() && {
    Shape shape{kBatch, channels()};
    const int axes = one_of({1, 2, 2, 2, 2, 2, 2, 3}), longest = axes == 1 ? 70 : axes == 2 ? 18 : 5;
    for (int axis = 0; axis < axes; ++axis) shape.push_back(between(1, longest));
    values_ = {input(shape)};
    for (int steps = between(2, 9); steps > 0; --steps) {
      const ValueId x = one_in(4) ? one_of(values_) : values_.back();
      values_.push_back(count(x) > kLargest ? slice(x) : layer(x));
      if (steps == 1 || one_in(6))
        b_.graph.outputs.push_back({"y" + std::to_string(b_.graph.outputs.size()), values_.back()});
    }
    return std::move(b_.graph);
  }

 private:
  /// The elements in one item of a batch, past which the reference would be slow.
  static constexpr int64_t kLargest = 8000;

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return one_of(std::vector(choices));
  }

  /// Both the multiples that fast kernels need, and awkward counts.
  int64_t channels() { return one_of({1, 3, 3, 5, 8, 12, 16, 19, 24, 32, 32, 64, 64}); }
  Shape shape_of(ValueId x) const { return b_.graph.type(x).shape; }
  int rank(ValueId x) const { return b_.graph.type(x).rank(); }
  int64_t size(ValueId x, int axis) const { return b_.graph.type(x).shape[axis].value(); }
  int64_t count(ValueId x) const {
    int64_t result = 1;
    for (int axis = 1; axis < rank(x); ++axis) result *= size(x, axis);
    return result;
  }

  ValueId input(Shape shape) {
    return b_.graph.add_input("x" + std::to_string(b_.graph.inputs.size()), {f32, std::move(shape)});
  }
  ValueId filled(double value, const Sizes& shape = {}) {
    return b_.graph.add_constant(tensor_of(shape, std::vector(element_count(shape), value)));
  }
  ValueId apply(Fn fn, Values inputs) { return b_.graph.call(fn, std::move(inputs)); }
  ValueId per_channel(ValueId x) {
    Sizes shape(rank(x) - 1, 1);
    shape[0] = size(x, 1);
    return b_.constant(shape);
  }

  ValueId layer(ValueId x) {
    using G = Generator;
    const auto make = one_of({&G::conv_block,     &G::conv_block,
                              &G::conv_block,     &G::residual_block,
                              &G::residual_block, &G::stem,
                              &G::pooling,        &G::adaptive,
                              &G::linear,         &G::attention,
                              &G::binary,         &G::binary,
                              &G::binary,         &G::activation,
                              &G::reduce,         &G::softmax,
                              &G::transpose,      &G::reshape,
                              &G::slice,          &G::expand,
                              &G::concat,         &G::pad,
                              &G::padded_conv,    &G::normalize,
                              &G::normalize,      &G::masked_attention,
                              &G::resize,         &G::transposed_conv,
                              &G::gather,         &G::scatter,
                              &G::ordered});
    return (this->*make)(x);
  }

  ValueId activation(ValueId x) {
    if (one_in(3)) return apply(Fn::relu, {x});
    if (one_in(5)) return apply(Fn::min, {apply(Fn::max, {x, filled(0)}), filled(0.75)});
    if (one_in(8)) return apply(Fn::leaky_relu, {x, filled(0.1)});
    if (one_in(8)) return apply(Fn::mul, {x, apply(Fn::sigmoid, {x})});
    return apply(one_of({Fn::sigmoid, Fn::tanh, Fn::neg, Fn::abs, Fn::silu, Fn::gelu, Fn::hardswish}), {x});
  }

  /// Something that broadcasts to `x`: an earlier value, an input, or a constant that may yet have to be folded.
  ValueId operand_for(ValueId x) {
    const Shape whole = shape_of(x);
    Values earlier;
    std::ranges::copy_if(values_, std::back_inserter(earlier), [&](ValueId y) {
      return std::ranges::equal(shape_of(y), whole, [](auto& a, auto& b) { return a == 1 || a == b; });
    });
    if (!earlier.empty() && one_in(2)) return one_of(earlier);
    if (one_in(4)) return per_channel(x);
    Shape shape = whole;
    for (ir::Dim& dim : shape)
      if (one_in(3)) dim = 1;
    if (one_in(4)) return input(shape);
    shape[0] = 1;
    shape.erase(shape.begin(), shape.begin() + between(0, rank(x)));
    const ValueId constant =
        one_in(3) ? filled(between(0, 2) * 0.5, ir::to_sizes(shape)) : b_.constant(ir::to_sizes(shape));
    return one_in(4) ? activation(constant) : constant;
  }

  ValueId binary(ValueId x) {
    const ValueId y = operand_for(x);
    if (one_in(8)) return apply(Fn::div, {x, apply(Fn::add, {apply(Fn::abs, {y}), filled(0.5)})});
    const Fn fn = one_of({Fn::add, Fn::add, Fn::mul, Fn::mul, Fn::sub, Fn::max, Fn::min});
    return apply(fn, one_in(2) ? Values{x, y} : Values{y, x});
  }

  /// A window that fits `x`, in `weights`. It is the same along all axes more often than chance would have it.
  ConvSpec window(ValueId x, bool for_pool) {
    ConvSpec spec;
    const bool usual = !one_in(3);
    int64_t side = 0, stride = 0;
    for (int axis = 2; axis < rank(x); ++axis) {
      if (axis == 2 || !usual) {
        side = rank(x) == 5 ? between(1, 3) : one_of({1, 1, 2, 3, 3, 3, 5});
        stride = one_of({1, 1, 1, 2, 2, 3});
      }
      const int64_t widest = for_pool ? side / 2 : side;
      const int64_t before = usual ? side / 2 : between(0, widest), after = usual ? before : between(0, widest);
      // A pool's every window must hold some of the input.
      const int64_t room = size(x, axis) + (for_pool && !usual ? 0 : before + after);
      const int64_t dilation = !usual && 2 * side <= room && one_in(2) ? 2 : 1;
      spec.weights.push_back(for_pool ? side : std::min(side, room));
      spec.strides.push_back(stride);
      spec.dilations.push_back(dilation);
      spec.before.push_back(before);
      spec.after.push_back(std::max(after, spec.weights.back() - size(x, axis) - before));
      if (for_pool && spec.after.back() > side / 2) spec.weights.back() = 1, spec.before.back() = spec.after.back() = 0;
    }
    return spec;
  }

  ConvSpec same(ValueId x, int64_t side, int64_t stride = 1) const {
    const int axes = rank(x) - 2;
    return {Sizes(axes, side), Sizes(axes, stride), Sizes(axes, side / 2)};
  }

  /// With a bias, a batch norm or neither.
  ValueId conv(ValueId x, ConvSpec spec, int64_t outputs, int64_t groups = 1) {
    spec.groups = groups;
    spec.weights.insert(spec.weights.begin(), {outputs, size(x, 1) / groups});
    x = b_.conv(x, spec);
    if (one_in(3)) x = apply(Fn::mul, {x, per_channel(x)});
    return one_in(4) ? x : apply(Fn::add, {x, per_channel(x)});
  }

  ValueId conv_block(ValueId x) {
    const int64_t inputs = size(x, 1), groups = one_of<int64_t>({1, 1, 1, inputs, std::gcd(inputs, 12)});
    const int64_t outputs = groups == 1 ? channels() : groups * (groups == inputs ? one_of({1, 1, 2}) : between(1, 8));
    x = conv(x, window(x, false), outputs, groups);
    return one_in(3) ? x : activation(x);
  }

  ValueId residual_block(ValueId x) {
    const bool projects = one_in(2);
    const int64_t stride = projects ? between(1, 2) : 1, outputs = projects ? channels() : size(x, 1);
    const ConvSpec first = same(x, one_of({1, 3}), stride);
    ValueId y = activation(conv(x, first, channels()));
    if (one_in(3)) y = activation(conv(y, same(y, 3), size(y, 1), size(y, 1)));
    const bool shortcut_first = one_in(2);
    if (projects && shortcut_first) x = conv(x, same(x, 1, stride), outputs);
    y = conv(y, same(y, one_of({1, 3})), outputs);
    if (projects && !shortcut_first) x = conv(x, same(x, 1, stride), outputs);
    y = apply(Fn::add, one_in(2) ? Values{x, y} : Values{y, x});
    return one_in(3) ? y : activation(y);
  }

  /// A wide window on a new image, and a pool.
  ValueId stem(ValueId x) {
    if (rank(x) != 4) return pooling(conv_block(x));
    if (size(x, 1) > 4) x = input({kBatch, between(1, 4), between(7, 40), between(7, 40)});
    const ConvSpec spec = same(x, one_of({3, 7}), 2);
    x = apply(Fn::relu, {conv(x, spec, one_of({16, 32, 64}))});
    return one_in(3) ? pooling(x) : b_.add(pool(ir::PoolKind::max, same(x, 3, 2)), {x});
  }

  ir::PoolKind pool_kind() { return one_of({ir::PoolKind::max, ir::PoolKind::average}); }

  ValueId pooling(ValueId x) {
    ir::Pool op = pool(ir::PoolKind::max, window(x, true));
    op.kind = pool_kind();
    op.ceil_mode = one_in(3);
    op.count_padding = op.kind == ir::PoolKind::average && one_in(2);
    return b_.add(op, {x});
  }

  ValueId adaptive(ValueId x) {
    ir::AdaptivePool op;
    op.kind = pool_kind();
    const bool global = one_in(2);
    for (int axis = 2; axis < rank(x); ++axis) op.output.push_back(global ? 1 : between(1, 4));
    const ValueId pooled = b_.add(op, {x});
    if (!global || one_in(2)) return pooled;
    return apply(Fn::mul, {x, apply(Fn::sigmoid, {conv(pooled, same(x, 1), size(x, 1))})});  // squeeze and excite
  }

  /// Along the last axis, or as a classifier on all of them.
  ValueId linear(ValueId x) {
    const bool flattens = one_in(3) && count(x) < 2000;
    Shape shape(rank(x), 1);
    shape[0] = shape_of(x)[0];
    shape[1] = channels();
    if (flattens) x = b_.add(ir::Reshape({shape[0], count(x)}), {x});
    x = b_.matmul(x, b_.weights({shape[1].value(), size(x, rank(x) - 1)}, 1));
    if (!one_in(3)) x = apply(Fn::add, {x, b_.constant({shape[1].value()})});
    if (one_in(2)) x = activation(x);
    return flattens ? b_.add(ir::Reshape(shape), {x}) : x;
  }

  /// Products of two computed tensors.
  ValueId attention(ValueId x) {
    const int last = rank(x) - 1;
    if (count(x) / size(x, last) * size(x, last - 1) > kLargest) return linear(x);
    const ValueId keys = activation(x);
    const ValueId scores = apply(Fn::mul, {b_.matmul(x, keys), filled(1.0 / size(x, last))});
    if (one_in(3)) return scores;
    return b_.matmul(b_.add(ir::Softmax(last), {scores}), swap_axes(x, last - 1, last));
  }

  /// The core operator or its parts, with other keys than queries and perhaps a mask.
  ValueId masked_attention(ValueId x) {
    const int last = rank(x) - 1;
    const int64_t queries = size(x, last - 1), keys = between(1, 20);
    if (count(x) / size(x, last) * keys > kLargest) return linear(x);
    const ValueId memory = b_.add(ir::Gather(last - 1), {x, indices({keys}, queries)});
    const ValueId q = one_in(2) ? x : projected(x, one_of({3, 8, 16, 32}));
    const ValueId k = projected(memory, size(q, last)), v = one_in(2) ? memory : projected(memory, size(q, last));
    ir::Attention op;
    op.scale = 1 / std::sqrt(size(q, last));
    Values inputs{q, k, v};
    if (!one_in(3)) inputs.push_back(mask(x, queries, keys));
    if (one_in(2)) return b_.add(op, inputs);
    ValueId scores = apply(Fn::mul, {b_.matmul(q, k), filled(op.scale)});
    if (inputs.size() > 3) scores = apply(Fn::add, {scores, inputs[3]});
    return b_.matmul(b_.add(ir::Softmax(last), {scores}), swap_axes(v, last - 1, last));
  }

  ValueId projected(ValueId x, int64_t width) { return b_.matmul(x, b_.weights({width, size(x, rank(x) - 1)}, 1)); }

  /// A causal one, or an input with a number for each key.
  ValueId mask(ValueId x, int64_t queries, int64_t keys) {
    Shape shape(rank(x), 1);
    shape.front() = shape_of(x)[0];
    shape.back() = keys;
    if (one_in(2)) return input(shape);
    std::vector<double> causal(queries * keys);
    for (int64_t i = 0; i < queries * keys; ++i) causal[i] = i % keys > i / keys ? -1e9 : 0;
    return b_.graph.add_constant(tensor_of({queries, keys}, causal));
  }

  /// The core operator or its parts, over the last axes or over groups of channels.
  ValueId normalize(ValueId x) {
    const Shape shape = shape_of(x);
    ir::Normalize op;
    op.epsilon = one_of({1e-5, 1e-2});
    op.centred = !one_in(3);
    if (const int64_t groups = std::gcd(size(x, 1), 4); one_in(3)) {
      x = b_.add(ir::Reshape({shape[0], groups, count(x) / groups}), {x});
    } else if (one_in(2)) {
      op.axes = between(1, rank(x) - 1);
    }
    x = one_in(2) ? b_.add(op, {x}) : spelled_out(op, x);
    if (shape_of(x) != shape) x = b_.add(ir::Reshape(shape), {x});
    for (const Fn fn : {Fn::mul, Fn::add})
      if (!one_in(3)) x = apply(fn, {x, one_in(2) ? per_channel(x) : b_.constant({shape.back().value()})});
    return x;
  }

  ValueId spelled_out(const ir::Normalize& op, ValueId x) {
    Sizes axes(op.axes);
    std::iota(axes.begin(), axes.end(), rank(x) - op.axes);
    const ir::Reduce mean(ir::ReduceKind::mean, axes);
    if (op.centred) x = apply(Fn::sub, {x, b_.add(mean, {x})});
    const ValueId variance = b_.add(mean, {apply(Fn::mul, {x, x})});
    return apply(Fn::div, {x, apply(Fn::sqrt, {apply(Fn::add, {variance, filled(op.epsilon)})})});
  }

  ValueId resize(ValueId x) {
    using enum lower::Coordinates;
    lower::Resize op;
    op.filter = one_of({ir::Filter::nearest, ir::Filter::linear, ir::Filter::linear, ir::Filter::cubic});
    op.coordinates = one_of({half_pixel, pytorch_half_pixel, align_corners, asymmetric});
    op.rounding = static_cast<lower::Rounding>(between(0, 3));
    op.antialias = op.filter != ir::Filter::nearest && one_in(4);
    op.exclude_outside = op.filter == ir::Filter::cubic && one_in(3);
    const bool doubles = one_in(3);
    for (int axis = 2; axis < rank(x); ++axis) {
      const int64_t most = 2 * size(x, axis);
      op.axes.push_back(lower::ResizedAxis::to_size(shape_of(x), axis, doubles ? most : between(1, most)));
    }
    return lower::resize({b_.graph}, op, x);
  }

  ValueId transposed_conv(ValueId x) {
    lower::ConvTranspose op{.groups = one_of<int64_t>({1, 1, std::gcd(size(x, 1), 12)})};
    const int64_t outputs = op.groups * between(1, 8);
    Sizes shape{size(x, 1), outputs / op.groups};
    for (int axis = 2; axis < rank(x); ++axis) {
      const int64_t side = between(1, rank(x) == 5 ? 2 : 4), stride = between(1, rank(x) == 5 ? 2 : 3);
      const int64_t padding = between(0, (side - 1) / 2);
      shape.push_back(side);
      op.sliding.strides.push_back(stride);
      op.sliding.dilations.push_back(one_in(5) ? 2 : 1);
      op.sliding.pads_before.emplace_back(padding);
      op.sliding.pads_after.emplace_back(padding - between(0, stride - 1));
    }
    const ValueId weights = b_.constant(shape, f32, 1 / std::sqrt(size(x, 1)));
    const auto bias = one_in(3) ? std::nullopt : std::optional(b_.constant({outputs}));
    x = lower::conv_transpose({b_.graph}, op, x, weights, bias);
    return one_in(2) ? x : activation(x);
  }

  /// Constants into an axis with so many `choices`, some repeated and some negative.
  ValueId indices(const Sizes& shape, int64_t choices) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(between(-choices, choices - 1));
    return b_.graph.add_constant(tensor_of(shape, values, one_of({i32, i64})));
  }

  /// One for each element of `x`, but that `axis` has another size.
  ValueId element_indices(ValueId x, int axis) {
    Shape shape = shape_of(x);
    shape[axis] = between(1, size(x, axis) + 1);
    const ValueId each = indices(ir::to_sizes({shape.begin() + 1, shape.end()}), size(x, axis));
    return b_.add(ir::Expand(shape), {each});
  }

  ValueId gather(ValueId x) {
    const int axis = between(1, rank(x) - 1);
    if (one_in(2)) return b_.add(ir::GatherElements(axis), {x, element_indices(x, axis)});
    return b_.add(ir::Gather(axis), {x, indices({between(1, size(x, axis) + 1)}, size(x, axis))});
  }

  ValueId scatter(ValueId x) {
    const int axis = between(1, rank(x) - 1);
    const ir::Scatter op(axis, static_cast<ir::ScatterKind>(between(0, 4)));
    const ValueId places = element_indices(x, axis);
    const ValueId updates =
        one_in(2) ? input(shape_of(places)) : apply(Fn::tanh, {b_.add(ir::GatherElements(axis), {x, places})});
    return b_.add(op, {x, places, updates});
  }

  /// Only the values at the best positions are used, since rounding may swap the positions themselves.
  ValueId ordered(ValueId x) {
    const int axis = between(1, rank(x) - 1);
    if (one_in(2)) return b_.add(ir::CumSum(axis), {apply(Fn::mul, {x, filled(1.0 / size(x, axis))})});
    const int64_t wanted = between(1, size(x, axis));
    return b_.add(ir::GatherElements(axis), {x, b_.add(ir::TopK(axis, wanted, one_in(2)), {x})});
  }

  ValueId reduce(ValueId x) {
    using enum ir::ReduceKind;
    const ir::ReduceKind kind = one_of({sum, mean, mean, max, min, product});
    Sizes axes;
    int64_t terms = 1;
    for (int axis = 0; axis < rank(x); ++axis) {
      if (!one_in(axis == 0 ? 8 : 2) && (axis + 1 < rank(x) || !axes.empty())) continue;
      axes.push_back(axis);
      if (axis > 0) terms *= size(x, axis);
    }
    // Long sums and products must stay within FP16's range.
    const bool is_long = terms > 4;
    if (kind == product) x = apply(Fn::tanh, {x});
    if (kind == sum && is_long) x = apply(Fn::mul, {x, filled(2.0 / terms)});
    const ValueId reduced = b_.add(ir::Reduce(kind == product && is_long ? mean : kind, axes), {x});
    return is_long && one_in(2) ? apply(Fn::sub, {x, reduced}) : reduced;
  }

  ValueId softmax(ValueId x) { return b_.add(ir::Softmax{between(1, rank(x) - 1), one_in(3)}, {x}); }

  ValueId swap_axes(ValueId x, int64_t a, int64_t b) {
    Sizes order(rank(x));
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[a], order[b]);
    return b_.transpose(x, order);
  }

  ValueId transpose(ValueId x) {
    const int64_t axis = between(1, rank(x) - 1);
    x = swap_axes(x, axis, between(1, rank(x) - 1));
    return one_in(3) ? transpose(x) : x;
  }

  /// Moves a factor from one axis to another.
  ValueId reshape(ValueId x) {
    Shape shape = shape_of(x);
    const int64_t from = between(1, rank(x) - 1), to = between(1, rank(x) - 1);
    const int64_t factor = std::gcd(size(x, from), one_of<int64_t>({2, 6, size(x, from)}));
    shape[from] = size(x, from) / factor;
    shape[to] = shape[to].value() * factor;
    return b_.add(ir::Reshape(shape), {x});
  }

  ValueId slice(ValueId x) {
    ir::Slice op;
    op.starts = Shape(rank(x), 0);
    op.sizes = shape_of(x);
    op.steps = Sizes(rank(x), 1);
    for (int axis = 1; axis < rank(x); ++axis) {
      if (one_in(2)) continue;
      const int64_t step = one_of({1, 1, 2, -1, -3}), length = between(1, (size(x, axis) - 1) / std::abs(step) + 1);
      const int64_t span = (length - 1) * std::abs(step), first = between(0, size(x, axis) - 1 - span);
      op.starts[axis] = step > 0 ? first : first + span;
      op.sizes[axis] = length;
      op.steps[axis] = step;
    }
    return b_.add(op, {x});
  }

  ValueId expand(ValueId x) {
    Shape shape = shape_of(x);
    shape[0] = kBatch;
    for (int axis = 1; axis < rank(x); ++axis)
      if (shape[axis] == 1) shape[axis] = between(1, 4);
    return b_.add(ir::Expand(shape), {x});
  }

  ValueId concat(ValueId x) {
    const int64_t axis = one_in(2) ? 1 : between(1, rank(x) - 1);
    Values parts{x};
    for (int more = between(1, 2); more > 0; --more) {
      const ValueId part = axis == 1 && one_in(2) ? conv(x, same(x, 1), channels()) : one_in(4) ? x : binary(x);
      parts.insert(parts.begin() + between(0, std::ssize(parts)), part);
    }
    return b_.add(ir::Concat(axis), parts);
  }

  ValueId padded(ValueId x, ir::PadMode mode, int first_axis) {
    ir::Pad op;
    op.mode = mode;
    for (int axis = 0; axis < rank(x); ++axis) {
      op.before.push_back(axis < first_axis ? 0 : between(0, 2));
      op.after.push_back(axis < first_axis ? 0 : between(0, 2));
    }
    return b_.add(op, mode == ir::PadMode::constant ? Values{x, filled(one_in(3))} : Values{x});
  }

  ValueId pad(ValueId x) {
    using enum ir::PadMode;
    const ir::PadMode mode = one_of({constant, reflect, edge, wrap});
    return padded(x, mode, between(1, 2));
  }

  ValueId padded_conv(ValueId x) { return conv_block(padded(x, ir::PadMode::constant, 2)); }

  const ir::Dim kBatch = ir::Dim::symbol("n");
  std::mt19937 random_;
  CaseBuilder b_;
  Values values_;
};

}  // namespace

ir::Graph random_graph(uint32_t seed) { return Generator(seed).generate(); }

}  // namespace burnish::testing
