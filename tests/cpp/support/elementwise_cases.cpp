#include "support/case_shorthand.h"

namespace burnish::testing::shorthand {
namespace {

/// `fn` on inputs of `dtype`, moved into its domain.
Expr in_domain(Fn fn, DType dtype) {
  const Expr x = is_float(dtype) ? in(0, dtype) : in(0, dtype) - number(4, dtype), y = in(1, dtype);
  const auto positive = [&](const Expr& value) { return call(Fn::abs, value) + number(1, dtype); };
  const auto is_large = [&](const Expr& value) { return call(Fn::less, number(1, dtype), value); };
  switch (fn) {
    case Fn::sqrt:
    case Fn::log:
    case Fn::log1p:
    case Fn::acosh:
      return call(fn, positive(x));
    case Fn::tan:
    case Fn::asin:
    case Fn::acos:
    case Fn::atanh:
      return call(fn, call(Fn::div, x, positive(x)));
    case Fn::to_bits:
      return call(fn, x.cast(f64));
    case Fn::from_bits:
      return call(fn, call(Fn::to_bits, x.cast(f64))).cast(dtype);
    case Fn::div:
    case Fn::mod:
    case Fn::fmod:
      return call(fn, x, call(Fn::select, is_large(y), number(-2, dtype), number(3, dtype)));
    case Fn::pow:
      return call(fn, positive(x), y);
    case Fn::logical_not:
      return call(fn, is_large(x));
    case Fn::logical_and:
    case Fn::logical_or:
    case Fn::logical_xor:
      return call(fn, is_large(x), is_large(y));
    case Fn::select:
      return call(fn, is_large(y), x, y);
    default:
      return ir::arity(fn) == 1 ? call(fn, x) : call(fn, x, y);
  }
}

void add_functions(Cases& cases) {
  const auto add = [&](Fn fn, const std::string& suffix, DType dtype) {
    one(cases, "fn_" + std::string(ir::to_string(fn)) + suffix, [&](B& b) {
      Values inputs{b.input({3, 37}, dtype, is_float(dtype) ? 4 : 8)};
      if (ir::arity(fn) > 1) inputs.push_back(b.input({3, 37}, dtype, 3));
      return b.add(ir::Elementwise(in_domain(fn, dtype)), inputs);
    });
  };
#define BURNISH_ADD_CASE(name, arity) add(Fn::name, "", f32);
  BURNISH_FUNCTIONS(BURNISH_ADD_CASE)
#undef BURNISH_ADD_CASE
  for (const Fn fn : {Fn::neg, Fn::abs, Fn::sign, Fn::add, Fn::sub, Fn::mul, Fn::div, Fn::mod, Fn::fmod, Fn::min,
                      Fn::max, Fn::equal, Fn::less, Fn::less_equal, Fn::select})
    add(fn, "_i64", i64);
  for (const auto& [name, dtype] : typed_names())
    if (dtype != i64) add(is_float(dtype) ? Fn::gelu : Fn::mod, "_" + name, dtype);
  for (const Fn fn : {Fn::is_nan, Fn::is_inf, Fn::relu, Fn::sigmoid, Fn::tanh, Fn::exp, Fn::softplus}) {
    one(cases, "fn_" + std::string(ir::to_string(fn)) + "_nonfinite",
        [&](B& b) { return b.graph.call(fn, {b.input(tensor_of({6}, {kNaN, kInf, -kInf, 0, 1, -2}))}); });
  }
  one(cases, "fn_round_ties",
      [](B& b) { return b.graph.call(Fn::round, {b.input(tensor_of({6}, {0.5, 1.5, 2.5, -0.5, -1.5, -2.5}))}); });
}

void add_elementwise(Cases& cases) {
  const std::vector<std::tuple<std::string, Sizes, Sizes>> shapes{
      {"scalars", {}, {}},           {"with_scalar", {5, 3}, {}},  {"per_channel", {2, 17, 3, 5}, {17, 1, 1}},
      {"outer", {7, 1}, {1, 9}},     {"empty", {3, 0, 2}, {1, 2}}, {"rank_six", {2, 1, 3, 1, 2, 3}, {3, 1, 2, 1, 3}},
      {"large", {3, 11003}, {11003}}};
  for (const auto& [name, left, right] : shapes) {
    one(cases, "broadcast_" + name, [&left = left, &right = right](B& b) {
      return b.add(ir::Elementwise(in(0) * in(1) + in(0)), {b.input(left), b.input(right)});
    });
  }
  const std::vector<std::tuple<std::string, DType, DType>> casts{
      {"f32_to_i32", f32, i32},      {"f32_to_f16", f32, f16}, {"f32_to_bf16", f32, bf16},
      {"f32_to_f64", f32, f64},      {"f16_to_f32", f16, f32}, {"f64_to_f32", f64, f32},
      {"i64_to_f32", i64, f32},      {"u8_to_f32", u8, f32},   {"i32_to_bool", i32, boolean},
      {"bool_to_f32", boolean, f32}, {"i64_to_i8", i64, i8},   {"i16_to_u64", i16, u64},
      {"u16_to_u32", u16, u32}};
  for (const auto& [name, from, to] : casts) {
    one(cases, "cast_" + name, [from = from, to = to](B& b) {
      return b.add(ir::Elementwise(in(0, from).cast(to)), {b.input({4, 9}, from, 9)});
    });
  }
  one(cases, "integers_beyond_float_precision_i64", [](B& b) {
    const Expr large = Expr::integer((int64_t{1} << 60) + 1, i64);
    return b.add(ir::Elementwise(call(Fn::mod, in(0, i64) + large, number(7, i64))), {b.input({20}, i64, 100)});
  });
  one(cases, "value_with_its_own_transpose", [](B& b) {
    const ValueId x = b.graph.call(Fn::neg, {b.input({40, 40})});
    return b.graph.call(Fn::sub, {x, b.transpose(x, {1, 0})});
  });
  one(cases, "channel_scaling", [](B& b) {
    const ValueId x = features(b, {2, 24, 6, 5}), squeezed = b.add(ir::Reduce(ir::ReduceKind::mean, {2, 3}), {x});
    const ValueId gate = b.conv(squeezed, {{24, 24, 1, 1}}, call(Fn::sigmoid, in(0)));
    return b.conv(b.graph.call(Fn::mul, {gate, x}), {{8, 24, 1, 1}});
  });
  one(cases, "mixed_layouts",
      [](B& b) { return b.graph.call(Fn::sub, {features(b, {2, 17, 5, 6}), b.input({2, 17, 5, 6})}); });
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  add_functions(cases);
  add_elementwise(cases);
}

}  // namespace burnish::testing::shorthand
