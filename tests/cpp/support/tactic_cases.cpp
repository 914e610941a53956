#include "support/tactic_cases.h"

#include <algorithm>

#include "ir/ops/attention.h"
#include "ir/ops/normalize.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

/// Keeps `value` in the arena, in the backend's own type and layout.
ValueId hidden(B& b, ValueId value) { return b.graph.call(Fn::neg, {value}); }

ValueId bias(B& b, const ConvSpec& spec) {
  Sizes shape(spec.weights.size() - 1, 1);
  shape[0] = spec.weights[0];
  return b.constant(shape);
}

ValueId biased(B& b, ValueId x, const ConvSpec& spec) { return b.conv(x, spec, relu(in(0) + in(1)), {bias(b, spec)}); }

void conv(Cases& cases, const std::string& name, const Sizes& input, const ConvSpec& spec) {
  one(cases, name, [&](B& b) { return hidden(b, biased(b, b.input(input), spec)); });
}

void add_convolutions(Cases& cases, const std::string& prefix) {
  conv(cases, prefix + "3x3_odd_channels", {3, 17, 23, 19}, same3x3(37, 17));
  conv(cases, prefix + "patches", {2, 3, 50, 67}, {.weights = {72, 3, 16, 13}, .strides = {16, 13}});
  conv(cases, prefix + "depthwise", {3, 44, 19, 23}, {.weights = {44, 1, 3, 3}, .before = {1, 1}, .groups = 44});
  conv(cases, prefix + "grouped", {2, 64, 13, 11}, {.weights = {96, 16, 3, 3}, .before = {1, 1}, .groups = 4});
  one(cases, prefix + "pointwise_residual", [](B& b) {
    const ValueId residual = features(b, {5, 200, 31, 29});
    const ConvSpec spec{.weights = {200, 72, 1, 1}};
    return hidden(b, b.conv(b.input({5, 72, 31, 29}), spec, relu(in(0) + in(1) + in(2)), {bias(b, spec), residual}));
  });
  one(cases, prefix + "concatenated_residual", [](B& b) {
    const ValueId first = biased(b, b.input({2, 24, 27, 21}), {.weights = {64, 24, 1, 1}});
    const auto half = [&](int64_t start) { return b.slice(first, {0, start, 0, 0}, {2, 32, 27, 21}, {1, 1, 1, 1}); };
    const ValueId low = half(0), high = half(32);
    const ValueId joined = b.add(ir::Concat(1), {low, high, b.conv(high, same3x3(32, 32), in(0) + in(1), {high})});
    const ValueId residual = biased(b, joined, {.weights = {48, 96, 1, 1}});
    return hidden(b, b.conv(joined, same3x3(48, 96), in(0) + in(1), {residual}));
  });
  for (const bool has_bias : {false, true})
    for (const bool has_relu : {false, true})
      one(cases, prefix + "3x3_residual" + (has_bias ? "_bias" : "") + (has_relu ? "_relu" : ""), [&](B& b) {
        const ConvSpec spec = same3x3(48, 96);
        Values operands{features(b, {2, 48, 27, 21})};
        if (has_bias) operands.push_back(bias(b, spec));
        const Expr sum = has_bias ? in(0) + in(1) + in(2) : in(0) + in(1);
        return hidden(b, b.conv(b.input({2, 96, 27, 21}), spec, has_relu ? relu(sum) : sum, operands));
      });
  one(cases, prefix + "matrix_vector", [](B& b) {
    return b.matmul(b.input({1, 4104}), b.weights({1001, 4104}, 1), in(0) + in(1), {b.constant({1001})});
  });
  one(cases, prefix + "batched_product",
      [](B& b) { return b.matmul(b.input({3, 2, 70, 40}), b.input({3, 1, 50, 40})); });
  for (const int64_t axes : {1, 2})
    one(cases, prefix + "normalize_" + std::to_string(axes), [&](B& b) {
      ir::Normalize op;
      op.axes = axes, op.epsilon = 1e-5, op.epilogue = in(0) * in(1) + in(2);
      return hidden(b, b.add(op, {hidden(b, b.input({9, 131, 772})), b.constant({772}), b.constant({772})}));
    });
  for (const int64_t groups : {1, 6, 36})
    one(cases, prefix + "group_norm_" + std::to_string(groups), [&](B& b) {
      ir::Normalize op;
      op.axes = 3, op.epsilon = 1e-5, op.centred = groups != 1, op.epilogue = relu(in(0) * in(1) + in(2));
      const Sizes by_channel{groups, 36 / groups, 1, 1};
      const ValueId x = b.reshape(features(b, {3, 36, 37, 29}), {3, groups, 36 / groups, 37, 29});
      return hidden(b, b.add(op, {x, b.constant(by_channel), b.constant(by_channel)}));
    });
  for (const int64_t columns : {5, 96})
    one(cases, prefix + "short_rows_" + std::to_string(columns), [&](B& b) {
      ir::Normalize op;
      op.epsilon = 1e-5;
      const ValueId soft = b.add(ir::Softmax(2), {b.add(op, {hidden(b, b.input({7, 37, columns}))})});
      return b.add(ir::Reduce(ir::ReduceKind::mean, {2}), {b.graph.call(Fn::mul, {soft, soft})});
    });
  one(cases, prefix + "global_mean", [](B& b) {
    return b.add(ir::Reduce(ir::ReduceKind::mean, {2, 3}), {b.graph.call(Fn::abs, {features(b, {2, 20, 61, 67})})});
  });
}

void add_tensor_core_cases(Cases& cases) {
  conv(cases, "3x3_deep", {1, 512, 7, 7}, same3x3(256, 512));
  conv(cases, "3x3_narrow", {4, 16, 41, 37}, same3x3(32, 16));
  conv(cases, "3x3_many_tiles", {9, 64, 57, 55}, same3x3(64, 64));
  conv(cases, "3x3_strided", {2, 128, 15, 14}, {.weights = {136, 128, 3, 3}, .strides = {2, 2}, .before = {1, 1}});
  conv(cases, "dilated_lopsided", {2, 24, 21, 18},
       {.weights = {48, 24, 3, 2}, .strides = {1, 3}, .before = {2, 0}, .after = {1, 3}, .dilations = {2, 3}});
  conv(cases, "pointwise_deep", {1, 1024, 14, 14}, {.weights = {256, 1024, 1, 1}});
  conv(cases, "pointwise_strided", {2, 96, 15, 15}, {.weights = {520, 96, 1, 1}, .strides = {2, 2}});
  conv(cases, "1d", {3, 40, 301}, {.weights = {24, 40, 5}, .strides = {2}, .before = {2}});
  conv(cases, "3d", {2, 16, 5, 9, 8}, {.weights = {40, 16, 3, 3, 3}, .before = {1, 1, 1}});
  conv(cases, "stem_wide", {2, 3, 67, 83}, {.weights = {40, 3, 11, 11}, .strides = {4, 4}, .before = {2, 2}});
  conv(cases, "stem_odd_stride", {2, 4, 23, 431},
       {.weights = {72, 4, 3, 4}, .strides = {1, 3}, .before = {2, 1}, .dilations = {2, 1}});
  one(cases, "stem_halved", [](B& b) {
    const ValueId stem = b.conv(b.input({2, 3, 37, 141}), same3x3(24, 3));
    return hidden(
        b, b.add(pool(ir::PoolKind::max, {.weights = {2, 2}, .strides = {2, 2}, .before = {0, 0}, .after = {1, 1}}),
                 {stem}));
  });
  conv(cases, "stem_grey", {3, 1, 32, 31}, {.weights = {6, 1, 5, 5}});
  conv(cases, "depthwise_strided", {2, 96, 29, 27},
       {.weights = {96, 1, 5, 5}, .strides = {2, 2}, .before = {2, 2}, .groups = 96});
  conv(cases, "narrow_groups", {3, 132, 19, 21}, {.weights = {132, 4, 3, 3}, .before = {1, 1}, .groups = 33});
  conv(cases, "odd_groups", {2, 216, 15, 14},
       {.weights = {216, 24, 3, 3}, .strides = {2, 2}, .before = {1, 1}, .groups = 9});
  for (const int64_t after : {0, 1})
    one(cases, "3x3_pooled_" + std::to_string(after), [&](B& b) {
      const ValueId y = b.conv(b.input({3, 64 + 8 * after, 35, 29}), same3x3(72 - 8 * after, 64 + 8 * after));
      return hidden(b, b.add(pool(ir::PoolKind::max,
                                  {.weights = {2, 2}, .strides = {2, 2}, .before = {0, 0}, .after = {after, after}}),
                             {y}));
    });
  for (const int64_t stride : {0, 1, 2})
    one(cases, "bottlenecks_" + std::to_string(stride), [&](B& b) {
      const ConvSpec side{.weights = {200, 24, 1, 1}, .strides = {std::max<int64_t>(stride, 1), 1}},
          main{.weights = {200, 40, 1, 1}};
      const ValueId x = b.input({7, 40, 53, 51});
      const ValueId shortcut = stride == 0
                                   ? features(b, {7, 200, 53, 51})
                                   : b.conv(b.input({7, 24, 53 * stride, 51}), side, in(0) + in(1), {bias(b, side)});
      const ValueId wide = b.conv(x, main, relu(in(0) + in(1) + in(2)), {bias(b, main), shortcut});
      const ValueId narrow = biased(b, wide, {.weights = {72, 200, 1, 1}});
      return b.graph.call(Fn::add, {narrow, b.slice(wide, {0, 128, 0, 0}, {7, 72, 53, 51}, {1, 1, 1, 1})});
    });
  for (const int64_t width : {24, 64, 256})
    one(cases, "small_bottlenecks_" + std::to_string(width), [&](B& b) {
      const ConvSpec main{.weights = {width == 24 ? 96 : 4 * width, width + 4 * (width == 24), 1, 1}};
      const int64_t wide_filters = main.weights[0];
      const ValueId x = b.input({1, main.weights[1], 15, 13});
      const ValueId shortcut = width == 64 ? b.conv(b.input({1, 40, 15, 13}), {.weights = {256, 40, 1, 1}})
                                           : features(b, {1, wide_filters, 15, 13});
      const ValueId wide = b.conv(x, main, relu(in(0) + in(1) + in(2)), {bias(b, main), shortcut});
      const ValueId narrow = biased(b, wide, {.weights = {width, wide_filters, 1, 1}});
      if (width == 24) return hidden(b, narrow);
      return b.graph.call(Fn::add, {narrow, b.slice(wide, {0, 128, 0, 0}, {1, width, 15, 13}, {1, 1, 1, 1})});
    });
  for (const int64_t length : {48, 112, 128})
    one(cases, "linear_attention_" + std::to_string(length), [&](B& b) {
      // Enough tiles for several turns. At the shortest length, each head's three parts lie together.
      const int64_t batch = length == 128 ? 147 : 25, heads = 3, parts_axis = length == 48 ? 3 : 2;
      const ValueId made = b.matmul(hidden(b, b.input({batch, length, 136}, f32, 2)),
                                    b.weights({3 * heads * 64, 136}, 1), in(0) + in(1), {b.constant({3 * heads * 64})});
      const ValueId split = b.reshape(made, {batch, length, 3, heads, 64});
      Values inputs;
      for (const int64_t part : {2, 0, 1}) {
        Sizes starts(5), sizes{batch, length, 3, heads, 64};
        starts[parts_axis] = part, sizes[parts_axis] = 1;
        const ValueId rows = b.reshape(b.slice(split, starts, sizes, Sizes(5, 1)), {batch, length, heads, 64});
        inputs.push_back(b.transpose(rows, {0, 2, 1, 3}));
      }
      if (length > 48) inputs.push_back(b.input({batch, 1, length == 128 ? 1 : length, length}, f32, 4));
      ir::Attention op;
      op.scale = 0.125;
      return hidden(b, b.transpose(b.add(op, inputs), {0, 2, 1, 3}));
    });
  one(cases, "narrow_mlp", [](B& b) {
    const ValueId residual = hidden(b, b.input({18001, 96}));
    const ValueId wide =
        b.matmul(b.input({18001, 96}), b.weights({192, 96}, 1), call(Fn::gelu, in(0) + in(1)), {b.constant({192})});
    return hidden(b, b.matmul(wide, b.weights({96, 192}, 1), in(0) + in(1), {residual}));
  });
  one(cases, "softmax_of_channels",
      [](B& b) { return hidden(b, b.add(ir::Softmax(1), {hidden(b, b.input({3, 21, 17, 19}))})); });
  one(cases, "stem_pooled", [](B& b) {
    const ValueId stem =
        biased(b, b.input({2, 3, 225, 131}), {.weights = {64, 3, 7, 7}, .strides = {2, 2}, .before = {3, 3}});
    return hidden(b, b.add(pool(ir::PoolKind::max, {.weights = {3, 3}, .strides = {2, 2}, .before = {1, 1}}), {stem}));
  });
  for (const int64_t window : {1, 3})
    one(cases, "shortcut_" + std::to_string(window), [&](B& b) {
      const ConvSpec side{.weights = {192, 160, 1, 1}, .strides = {2, 2}};
      const ConvSpec main{.weights = {192, 64, window, window}, .before = {window / 2, window / 2}};
      const ValueId x = b.input({2, 64, 14, 13});
      const ValueId shortcut = b.conv(b.input({2, 160, 27, 26}), side, in(0) + in(1), {bias(b, side)});
      return hidden(b, b.conv(x, main, relu(in(0) + in(1) + in(2)), {bias(b, main), shortcut}));
    });
  for (const int64_t stride : {1, 2})
    one(cases, "expanded_" + std::to_string(stride), [&](B& b) {
      const int64_t channels = stride == 1 ? 24 : 80, wide = stride == 1 ? 148 : 96, window = 1 + 2 * stride;
      const ValueId expanded =
          biased(b, b.input({stride == 1 ? 12 : 1, channels, 31, 26}), {.weights = {wide, channels, 1, 1}});
      return hidden(b, biased(b, expanded,
                              {.weights = {wide, 1, window, window},
                               .strides = {stride, stride},
                               .before = {stride, stride},
                               .groups = wide}));
    });
  one(cases, "linear_gelu", [](B& b) {
    return hidden(b, b.matmul(b.input({1100, 136}, f32, 6), b.weights({1224, 136}, 1), call(Fn::gelu, in(0))));
  });
  one(cases, "flattened_linear",
      [](B& b) { return b.matmul(b.reshape(features(b, {3, 40, 5, 7}), {3, 1400}), b.weights({72, 1400}, 1)); });
  for (const bool masked : {false, true})
    one(cases, masked ? "attention_masked" : "attention", [&](B& b) {
      const int64_t depth = masked ? 40 : 64, keys = masked ? 301 : 197;
      ir::Attention op;
      op.scale = 0.7;
      Values inputs{hidden(b, b.input({2, 3, 197, depth})), hidden(b, b.input({2, 3, keys, depth})),
                    hidden(b, b.input({2, 3, keys, 64}))};
      if (masked) inputs.push_back(b.input({2, 1, 1, keys}, f32, 4));
      return hidden(b, b.transpose(b.add(op, inputs), {0, 2, 1, 3}));
    });
  one(cases, "attention_causal", [](B& b) {
    // The first query sees no key, and many see none of the later tiles.
    constexpr int64_t kLength = 70;
    std::vector<double> mask(kLength * kLength);
    for (int64_t i = 0; i < std::ssize(mask); ++i) mask[i] = i % kLength < i / kLength ? 0 : -kInf;
    ir::Attention op;
    op.scale = 0.4, op.zeros_empty_rows = true;
    const auto rows = [&] { return hidden(b, b.input({2, 3, kLength, 24})); };
    return b.add(op, {rows(), rows(), rows(), b.input(tensor_of({kLength, kLength}, mask))});
  });
  one(cases, "linear_to_output", [](B& b) {
    return b.matmul(b.input({3, 47, 520}), b.weights({1000, 520}, 1), call(Fn::gelu, in(0) + in(1)),
                    {b.constant({1000})});
  });
}

/// Products whose input an elementwise node makes.
void add_prologue_cases(Cases& cases) {
  const auto normed = [](B& b, const Sizes& shape) {
    const Sizes by_channel{shape[1], 1, 1};
    return b.add(ir::Elementwise(relu(in(0) * in(1) + in(2))),
                 {features(b, shape), b.constant(by_channel), b.constant(by_channel)});
  };
  one(cases, "preactivated_3x3", [&](B& b) {
    return hidden(
        b, biased(b, normed(b, {2, 44, 13, 11}), {.weights = {40, 44, 3, 3}, .strides = {1, 2}, .before = {1, 1}}));
  });
  one(cases, "preactivated_deep",
      [&](B& b) { return hidden(b, biased(b, normed(b, {1, 992, 7, 7}), {.weights = {128, 992, 1, 1}})); });
  one(cases, "preactivated_and_kept", [&](B& b) {
    const ValueId x = normed(b, {3, 100, 9, 7});
    return b.conv(biased(b, x, {.weights = {72, 100, 1, 1}}), same3x3(100, 72), in(0) + in(1), {x});
  });
  one(cases, "gated_residual", [](B& b) {
    const ValueId x = features(b, {3, 96, 14, 13}), gate = hidden(b, b.input({3, 96, 1, 1}));
    return hidden(b, b.conv(b.graph.call(Fn::mul, {x, gate}), {.weights = {96, 96, 1, 1}}, in(0) + in(1), {x}));
  });
}

/// Convolutions of one input, and parts that are made inside their concatenation.
void add_branch_cases(Cases& cases) {
  for (const int64_t place : {0, 1, 2})
    one(cases, "siblings_" + std::to_string(place), [&](B& b) {
      const ValueId x = features(b, {2, 40, 17, 15});
      const auto branch = [&](int64_t filters) { return biased(b, x, {.weights = {filters, 40, 1, 1}}); };
      const ValueId first = biased(b, branch(24), same3x3(32, 24)), direct = branch(48);
      Values parts{first, biased(b, branch(16), same3x3(8, 16))};
      parts.insert(parts.begin() + place, direct);
      return hidden(b, b.add(pool(ir::PoolKind::average, {.weights = {2, 2}}), {b.add(ir::Concat(1), parts)}));
    });
  one(cases, "unaligned_parts", [](B& b) {
    const ValueId x = features(b, {2, 32, 19, 17});
    // The part that lies last is made first, so that writing past the end of another would show.
    const ValueId last = b.conv(x, same3x3(13, 32)), middle = b.conv(x, {.weights = {26, 32, 1, 1}});
    return hidden(
        b, b.conv(b.add(ir::Concat(1), {biased(b, x, same3x3(26, 32)), middle, last}), {.weights = {24, 65, 1, 1}}));
  });
  one(cases, "heads_in_the_output", [](B& b) {
    Values heads;
    for (const int64_t side : {15, 4}) {
      const ValueId scores = biased(b, features(b, {2, 32, side, side}), same3x3(3 * 7, 32));
      const ValueId by_anchor = b.transpose(b.reshape(scores, {2, 3, 7, side, side}), {0, 3, 4, 1, 2});
      heads.push_back(b.reshape(by_anchor, {2, side * side * 3, 7}));
    }
    return b.add(ir::Concat(1), heads);
  });
}

/// Keeps two weights of each four channels, in all six ways. Some fours keep just one, or none.
Tensor two_of_four(const Tensor& weights) {
  constexpr int kKept[] = {0b0011, 0b0101, 0b1001, 0b0110, 0b1010, 0b1100, 0b0001, 0b0010, 0b0100, 0b1000, 0};
  const Tensor values = weights.to(f64);
  const int64_t cells = element_count(std::span(weights.shape()).subspan(2));
  for (int64_t i = 0; i < values.count(); ++i) {
    const int64_t four = i / cells / 4 * cells + i % cells;
    values.data<double>()[i] *= kKept[four * 7919 % 10007 % std::size(kKept)] >> i / cells % 4 & 1;
  }
  return values.to(weights.dtype());
}

/// Adds the cases whose names end so again, with sparse weights.
void add_sparse_copies(Cases& cases, std::initializer_list<std::string_view> endings) {
  for (OpCase test : Cases(cases)) {
    if (std::ranges::none_of(endings, [&](std::string_view ending) { return test.name.ends_with(ending); })) continue;
    for (const ir::Node& node : test.graph.nodes) {
      if (!node.op->as<ir::Product>()) continue;
      std::optional<Tensor>& weights = test.graph.values[node.inputs[1]].constant;
      weights = two_of_four(*weights);
    }
    test.name += "_sparse";
    cases.push_back(std::move(test));
  }
}

}  // namespace

std::vector<OpCase> tactic_cases(DType factor) {
  Cases cases;
  if (ir::is_8bit(factor)) {
    add_quantized_tactic_cases(cases, factor);
    add_sparse_copies(cases, {"_0", "_1", "_2"});
    return cases;
  }
  add_convolutions(cases, "");
  add_tensor_core_cases(cases);
  add_prologue_cases(cases);
  add_branch_cases(cases);
  add_sparse_copies(cases, {"3x3_deep", "3x3_many_tiles", "3x3_strided", "pointwise_residual", "matrix_vector", "1d",
                            "shortcut_3", "linear_gelu", "flattened_linear", "linear_to_output"});
  for (OpCase& test : cases) passes::lower_precision(test.graph, factor);
  if (factor == f16) add_convolutions(cases, "single_");
  return cases;
}

}  // namespace burnish::testing
