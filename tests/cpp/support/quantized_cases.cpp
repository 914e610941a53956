// 8-bit cases. Codes are whole numbers and scales are powers of two, so that f32 computes them exactly, ties included,
// and every device must give the reference's very bits.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/ops/normalize.h"
#include "ir/ops/resize.h"
#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/tensors.h"

namespace burnish::testing::shorthand {
namespace {

struct Kind {
  std::string name;
  DType x, weights;
};

std::array<Kind, 3> kinds() { return {Kind{"u8", u8, i8}, Kind{"i8", i8, i8}, Kind{"fp8", f8e4m3, f8e4m3}}; }

/// Whole numbers from `low` to `high`, times `unit`.
Tensor whole(Sizes shape, double low, double high, DType dtype, double unit = 1) {
  const auto seed = static_cast<uint32_t>(element_count(shape) + static_cast<int64_t>(high));
  const Tensor values = random_tensor(std::move(shape), seed, high - low, i32).to(f64);
  for (double& value : std::span(values.data<double>(), values.count())) value = (value + low) * unit;
  return values.to(dtype);
}

/// FP8's are small, since Hopper's tensor cores keep only about 14 bits of a sum.
Tensor codes(Sizes shape, DType dtype) {
  const double high = dtype == f8e4m3 ? 4 : dtype == i8 ? 127 : 255;
  return whole(std::move(shape), dtype == f8e4m3 ? -4 : high - 255, high, dtype);
}

/// The usual epilogue and its operands, for results that now and then saturate.
ValueId product(B& b, const Kind& kind, const Sizes& input, const ConvSpec& spec, DType result, bool residual,
                const std::function<ValueId(const Sizes&)>& make_residual = {}) {
  const bool is_conv = spec.weights.size() > 2;
  const ValueId x = b.input(codes(input, kind.x)), weights = b.graph.add_constant(codes(spec.weights, kind.weights));
  const double depth = static_cast<double>(element_count(spec.weights)) / static_cast<double>(spec.weights[0]);
  const double unit = std::exp2(std::round(std::log2((kind.x == f8e4m3 ? 8 : 1.0 / 256) / std::sqrt(depth))));
  Sizes by_filter(is_conv ? input.size() - 1 : 1, 1);
  by_filter[0] = spec.weights[0];
  Values inputs{x, weights, b.graph.add_constant(whole(by_filter, 1, 2, f32, unit)),
                b.graph.add_constant(whole(by_filter, -40, 40, f32, 0.5))};
  Expr value = in(0) * in(1) + in(2);
  if (residual) {
    const std::vector<ir::TensorType> factors{b.graph.type(x), b.graph.type(weights)};
    const Sizes shape = ir::to_sizes((is_conv ? spec.op().infer(factors) : ir::MatMul().infer(factors))[0].shape);
    inputs.insert(inputs.end(), {make_residual ? make_residual(shape) : b.input(codes(shape, kind.x)),
                                 b.graph.add_constant(whole(by_filter, 1, 2, f32, 0.25))});
    value = relu(value + in(3, kind.x).cast(f32) * in(4));
  }
  if (result != f32) value = value.quantize(result);
  if (is_conv) return b.add(spec.op(value), inputs);
  ir::MatMul op;
  op.epilogue = value;
  return b.add(op, inputs);
}

void add_products(Cases& cases, const Kind& kind) {
  struct Row {
    std::string name;
    Sizes input;
    ConvSpec spec;
  };
  const std::vector<Row> rows{
      {"conv_1x1", {2, 64, 7, 5}, {{96, 64, 1, 1}}},
      {"conv_1x1_strided", {2, 128, 9, 8}, {{32, 128, 1, 1}, {2, 2}}},
      {"conv_3x3", {2, 64, 9, 10}, same3x3(64, 64)},
      {"conv_3x3_strided_odd_channels", {1, 18, 11, 9}, {{36, 18, 3, 3}, {2, 2}, {1, 1}}},
      {"conv_padding_wider_than_window", {1, 16, 5, 5}, {{16, 16, 2, 2}, {}, {3, 2}, {2, 4}}},
      {"conv_1d_dilated", {2, 32, 19}, {{16, 32, 3}, {}, {2}, {}, {2}}},
      {"conv_grouped", {1, 32, 6, 6}, {.weights = {64, 16, 3, 3}, .before = {1, 1}, .groups = 2}},
      {"conv_depthwise", {2, 24, 7, 7}, {.weights = {24, 1, 3, 3}, .before = {1, 1}, .groups = 24}},
      {"conv_patches", {1, 3, 8, 12}, {{32, 3, 4, 4}, {4, 4}}},
      {"linear", {2, 37, 256}, {{80, 256}}},
      {"linear_odd", {3, 45}, {{10, 45}}},
  };
  for (const Row& row : rows) {
    const std::string name = kind.name + "_" + row.name;
    one(cases, name, [&](B& b) { return product(b, kind, row.input, row.spec, kind.x, false); });
    one(cases, name + "_residual", [&](B& b) { return product(b, kind, row.input, row.spec, kind.x, true); });
  }
  one(cases, kind.name + "_conv_to_floats",
      [&](B& b) { return product(b, kind, {1, 32, 6, 6}, same3x3(48, 32), f32, true); });
  one(cases, kind.name + "_conv_to_other_sign",
      [&](B& b) { return product(b, kind, {1, 32, 6, 6}, same3x3(48, 32), kind.x == i8 ? u8 : i8, true); });
  one(cases, kind.name + "_linear_to_floats", [&](B& b) { return product(b, kind, {5, 64}, {{48, 64}}, f32, false); });
  one(cases, kind.name + "_matmul_batched_bare", [&](B& b) {
    return b.matmul(b.input(codes({2, 3, 9, 32}, kind.x)), b.input(codes({2, 3, 7, 32}, kind.weights)));
  });
}

ValueId pooled_stem(B& b, const Kind& kind) {
  const ConvSpec spec{{32, 3, 7, 7}, {2, 2}, {3, 3}};
  const ValueId y =
      b.add(spec.op(relu(in(0) * in(1) + in(2)).quantize(kind.x)),
            {b.input(whole({2, 3, 21, 18}, -3, 3, f32)), b.graph.add_constant(whole(spec.weights, -2, 2, f32)),
             b.graph.add_constant(whole({}, 1, 1, f32, 0.5)), b.graph.add_constant(whole({32, 1, 1}, -9, 9, f32))});
  return b.add(pool(ir::PoolKind::max, {{3, 3}, {2, 2}, {1, 1}}), {y});
}

void add_makers(Cases& cases, const Kind& kind) {
  one(cases, kind.name + "_quantize_nonfinite", [&](B& b) {
    const std::vector<double> values{0.5,   1.5,   2.5,     -0.5,    -1.5, 17,  19,   126.5, 127.5, -128.5,
                                     254.5, 255.5, 0x1p-10, 0x3p-10, 464,  1e9, -1e9, kInf,  -kInf, kNaN};
    return b.add(ir::Elementwise(in(0).quantize(kind.x)), {b.input(tensor_of({20}, values))});
  });
  one(cases, kind.name + "_dequantize", [&](B& b) {
    return b.add(ir::Elementwise(in(0, kind.x).cast(f32) * in(1)),
                 {b.input(codes({2, 40, 3}, kind.x)), b.constant({40, 1})});
  });
  one(cases, kind.name + "_stem_and_max_pool", [&](B& b) { return pooled_stem(b, kind); });
  one(cases, kind.name + "_normalize", [&](B& b) {
    ir::Normalize op;
    op.epilogue = (in(0) * in(1) + in(2)).quantize(kind.x);
    return b.add(op, {b.input({3, 96}), b.constant({96}, f32, 60), b.constant({96}, f32, 20)});
  });
  one(cases, kind.name + "_resize_nearest", [&](B& b) {
    ir::Resize op;
    op.output = {8, 10}, op.origins = {0, 0}, op.steps = {1, 1}, op.divisors = {2, 2};
    return b.add(op, {product(b, kind, {1, 16, 4, 5}, {{24, 16, 1, 1}}, kind.x, false)});
  });
  one(cases, kind.name + "_concat_pad_transpose", [&](B& b) {
    const ValueId joined = b.add(ir::Concat(1), {product(b, kind, {1, 16, 4, 5}, {{24, 16, 1, 1}}, kind.x, false),
                                                 b.input(codes({1, 5, 4, 5}, kind.x))});
    ir::Pad pad;
    pad.before = {0, 0, 1, 2}, pad.after = {0, 0, 2, 0};
    return b.transpose(b.add(pad, {joined, b.graph.add_constant(whole({}, 3, 3, kind.x))}), {0, 2, 3, 1});
  });
}

}  // namespace

void add_quantized_tactic_cases(Cases& cases, DType factor) {
  std::vector<Kind> chosen;
  std::ranges::copy_if(kinds(), std::back_inserter(chosen), [&](const Kind& kind) { return kind.weights == factor; });
  const std::vector<std::pair<Sizes, ConvSpec>> rows{
      {{5, 64, 31, 29}, {{256, 64, 1, 1}}},
      {{3, 64, 23, 19}, same3x3(64, 64)},
      {{2, 200, 15, 14}, {{152, 200, 3, 3}, {2, 2}, {1, 1}}},
      {{2, 24, 19, 17}, same3x3(40, 24)},
      {{2, 40, 19, 17}, {.weights = {40, 1, 3, 3}, .before = {1, 1}, .groups = 40}}};
  for (size_t i = 0; i < rows.size() + 1; ++i)
    for (const Kind& kind : chosen)
      one(cases, kind.name + "_" + std::to_string(i), [&](B& b) {
        const auto residual = [&](Sizes shape) {
          const ConvSpec spec{{std::exchange(shape[1], 16), 16, 1, 1}};
          return product(b, kind, shape, spec, kind.x, false);
        };
        const ValueId y = i < rows.size()
                              ? product(b, kind, rows[i].first, rows[i].second, kind.x, i % 2 == 0, residual)
                              : pooled_stem(b, kind);
        return b.add(ir::Elementwise(in(0, kind.x).cast(f32)), {y});
      });
  for (const Kind& kind : chosen)
    for (const int64_t high : {59, 5})
      one(cases, kind.name + (high == 5 ? "_pair" : "_chain"), [&](B& b) {
        const int64_t filters = high == 5 ? 256 : 160;
        const auto residual = [&](const Sizes&) {
          return product(b, kind, {3, 16, high, 57}, {{filters, 16, 1, 1}}, kind.x, false);
        };
        const ValueId wide = product(b, kind, {3, 48, high, 57}, {{filters, 48, 1, 1}}, kind.x, true, residual);
        const ValueId weights = b.graph.add_constant(whole({64, filters, 1, 1}, -1, 1, kind.weights));

        const ValueId narrow =
            b.add(ConvSpec{{64, filters, 1, 1}}.op((in(0) * number(0.125)).quantize(kind.x)), {wide, weights});
        return b.add(ir::Elementwise(in(0, kind.x).cast(f32)), {narrow});
      });
  for (OpCase& test : cases)  // small whole numbers are exact in f16 too
    if (test.name.ends_with(std::to_string(rows.size()))) passes::lower_precision(test.graph, f16);
}

void add_quantized_cases(Cases& cases) {
  for (const Kind& kind : kinds()) {
    add_products(cases, kind);
    add_makers(cases, kind);
  }
}

}  // namespace burnish::testing::shorthand
