#include "cuda/expr_source.h"

#include <fmt/compile.h>

#include <algorithm>
#include <bit>

#include "base/dtype.h"
#include "base/message.h"

namespace burnish::cuda {
namespace {

std::string wide_source(DType dtype) { return type_source(is_narrow_float(dtype) ? DType::f32 : dtype); }

std::string literal_source(const ir::Term& term) {
  if (!is_float(term.dtype)) return fmt::format(FMT_COMPILE("{}ull"), static_cast<uint64_t>(term.integer));
  if (term.dtype == DType::f64)
    return fmt::format(FMT_COMPILE("__longlong_as_double({:#x}ull)"), std::bit_cast<uint64_t>(term.real));
  return fmt::format(FMT_COMPILE("__uint_as_float({:#x}u)"), std::bit_cast<uint32_t>(static_cast<float>(term.real)));
}

/// Storing quantizes by itself, several elements at a time. But the assembler of CUDA 13.0 would merge that with a
/// maximum before it, for u8, into an instruction that Hopper refuses to run.
bool store_quantizes(const ir::Expr& expr, DType stored) {
  const ir::Term &last = expr.terms().back(), &argument = expr.terms()[last.args[0]];
  const auto is_plain = [](ir::Fn fn) {
    return fn == ir::Fn::input || fn == ir::Fn::add || fn == ir::Fn::sub || fn == ir::Fn::mul || fn == ir::Fn::min;
  };
  return last.fn == ir::Fn::quantize && last.dtype == stored && wide_source(argument.dtype) == "float" &&
         (stored != DType::u8 || is_plain(argument.fn));
}

std::string term_source(const ir::Term& term, const std::vector<std::string>& inputs, bool is_rounded_soon) {
  if (term.fn == ir::Fn::gelu && is_rounded_soon && term.dtype != DType::f64)
    return fmt::format(FMT_COMPILE("scalar::gelu_for_narrow(t{})"), term.args[0]);
  if (term.fn == ir::Fn::input) return inputs.at(term.integer);
  if (term.fn == ir::Fn::literal) return literal_source(term);
  if (term.fn == ir::Fn::quantize && !is_float(term.dtype))
    return fmt::format(FMT_COMPILE("scalar::quantize<{}>(t{})"), type_source(term.dtype), term.args[0]);
  if (term.fn == ir::Fn::cast && term.dtype == DType::f32)
    return fmt::format(FMT_COMPILE("as_float(t{})"), term.args[0]);
  if (term.fn == ir::Fn::cast || term.fn == ir::Fn::quantize) {
    const std::string cast = fmt::format(FMT_COMPILE("scalar::cast<{}>(t{})"), wide_source(term.dtype), term.args[0]);
    return is_narrow_float(term.dtype) ? fmt::format(FMT_COMPILE("rounded<{}>({})"), type_source(term.dtype), cast)
                                       : cast;
  }
  const auto name = [](int index) { return fmt::format(FMT_COMPILE("t{}"), index); };
  return fmt::format(FMT_COMPILE("scalar::{}({})"), to_string(term.fn),
                     join(std::span(term.args).first(arity(term.fn)), ", ", name));
}

}  // namespace

std::string type_source(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::f32: return "float";
    case DType::f16: return "half";
    case DType::bf16: return "bfloat16";
    case DType::f64: return "double";
    case DType::f8e4m3: return "float8";
    case DType::i8: return "signed char";
    case DType::i16: return "short";
    case DType::i32: return "int";
    case DType::i64: return "long long";
    case DType::u8: return "unsigned char";
    case DType::u16: return "unsigned short";
    case DType::u32: return "unsigned";
    case DType::u64: return "unsigned long long";
    case DType::boolean: return "bool";
    default: fail("{} is not supported on the GPU", to_string(dtype));
  }
  // clang-format on
}

std::string result_source(const ir::Expr& expr, DType stored) {
  return store_quantizes(expr, stored) ? "float" : wide_source(stored);
}

std::string expr_source(const ir::Expr& expr, const std::vector<std::string>& inputs, std::string_view result,
                        DType stored) {
  std::span<const ir::Term> terms = expr.terms();
  if (store_quantizes(expr, stored)) terms = terms.first(terms.size() - 1);  // its argument is the term before it
  // Only a product's epilogue is short of time. Other kernels wait for memory.
  const bool is_rounded_soon =
      size_of(stored) < 4 &&
      std::ranges::any_of(terms, [](const ir::Term& term) { return term.fn == ir::Fn::input && term.integer == 0; });
  std::string source;
  for (size_t i = 0; i < terms.size(); ++i)
    source += fmt::format(FMT_COMPILE("      const {} t{} = {};\n"), wide_source(terms[i].dtype), i,
                          term_source(terms[i], inputs, is_rounded_soon));
  return source + fmt::format(FMT_COMPILE("      {} = t{};\n"), result, terms.size() - 1);
}

}  // namespace burnish::cuda
