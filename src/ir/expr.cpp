// Building expressions, and writing and reading them as text.
#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <map>
#include <tuple>

#include "base/dtype.h"
#include "base/message.h"
#include "ir/scalar.h"

namespace burnish::ir {
namespace {

struct Signature {
  std::string_view name;
  int arity;
};

// In the order of Fn.
#define BURNISH_SIGNATURE(name, arity) {#name, arity},
constexpr Signature kSignatures[] = {
    {"input", 0}, {"literal", 0}, {"quantize", 1}, {"cast", 1}, BURNISH_FUNCTIONS(BURNISH_SIGNATURE)};
#undef BURNISH_SIGNATURE

std::span<int> args_of(Term& term) { return std::span(term.args).first(arity(term.fn)); }

/// The type of a call to one of BURNISH_FUNCTIONS.
DType result_type(Term call, const std::vector<Term>& earlier) {
  std::span<const int> args = args_of(call);
  if (call.fn == Fn::select) {
    if (earlier[args[0]].dtype != DType::boolean)
      fail("select needs a bool condition, but got {}", to_string(earlier[args[0]].dtype));
    args = args.subspan(1);
  }
  const DType dtype = earlier[args[0]].dtype;
  for (const int arg : args)
    if (earlier[arg].dtype != dtype)
      fail("{} needs arguments of one type, but got {} and {}", to_string(call.fn), to_string(dtype),
           to_string(earlier[arg].dtype));
  if (needs_floats(call.fn) && !is_float(dtype))
    fail("{} needs floats, but got {}", to_string(call.fn), to_string(dtype));
  if (call.fn == Fn::to_bits || call.fn == Fn::from_bits) {
    const DType expected = call.fn == Fn::to_bits ? DType::f64 : DType::u64;
    if (dtype != expected) fail("{} needs {}, but got {}", to_string(call.fn), to_string(expected), to_string(dtype));
    return call.fn == Fn::to_bits ? DType::u64 : DType::f64;
  }
  return gives_boolean(call.fn) ? DType::boolean : dtype;
}

void require_quantizable(DType from, DType to) {
  if (!is_float(from) || !is_8bit(to)) fail("cannot quantize {} to {}", to_string(from), to_string(to));
}

template <class T>
Term literal(T value, DType dtype) {
  Term term{Fn::literal, dtype};
  if (is_float(dtype)) {
    // Text cannot tell one NaN from another.
    term.real = scalar::is_nan(value) ? std::numeric_limits<double>::quiet_NaN() : static_cast<double>(value);
  } else {
    term.integer = visit_dtype(dtype, [&]<class To>(To) { return scalar::cast<int64_t>(scalar::cast<To>(value)); });
  }
  return term;
}

std::string term_text(Term term) {
  std::string inside = join(args_of(term), ",", [](int arg) { return fmt::format("%{}", arg); });
  if (arity(term.fn) == 0)
    inside =
        term.fn == Fn::literal && is_float(term.dtype) ? fmt::format("{}", term.real) : std::to_string(term.integer);
  return fmt::format("{}<{}>({})", to_string(term.fn), to_string(term.dtype), inside);
}

/// Reads what `term_text` wrote, skipping the punctuation.
class TermReader {
 public:
  explicit TermReader(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.find_first_not_of(kPunctuation) == std::string_view::npos; }

  /// Its arguments must be among the first `earlier` terms.
  Term next(size_t earlier) {
    const std::string_view name = word();
    const auto* found = std::ranges::find(kSignatures, name, &Signature::name);
    if (found == std::end(kSignatures)) fail("there is no function named '{:.40}'", name);
    Term term{static_cast<Fn>(found - kSignatures), parse_dtype(word())};
    if (term.fn == Fn::input) return Expr::input(number<int>(), term.dtype).terms()[0];
    if (term.fn == Fn::literal)
      return is_float(term.dtype) ? literal(number<double>(), term.dtype) : literal(number<int64_t>(), term.dtype);
    for (int& arg : args_of(term)) {
      arg = number<int>();
      if (arg < 0 || arg >= earlier) fail("term {} is used before it is defined", arg);
    }
    return term;
  }

 private:
  static constexpr std::string_view kPunctuation = "<>(),%; ";

  std::string_view word() {
    if (done()) fail("it ends too soon");
    rest_.remove_prefix(rest_.find_first_not_of(kPunctuation));
    const std::string_view result = rest_.substr(0, rest_.find_first_of(kPunctuation));
    rest_.remove_prefix(result.size());
    return result;
  }

  template <class T>
  T number() {
    const std::string_view digits = word();
    T value{};
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
      fail("'{:.40}' is not a number", digits);
    return value;
  }

  std::string_view rest_;
};

}  // namespace

std::string_view to_string(Fn fn) { return kSignatures[static_cast<int>(fn)].name; }

int arity(Fn fn) { return kSignatures[static_cast<int>(fn)].arity; }

/// Collects terms, typing the calls and merging repeats.
class Expr::Builder {
 public:
  static Expr leaf(const Term& term) {
    Expr expr;
    expr.terms_ = {term};
    return expr;
  }

  int size() const { return static_cast<int>(expr_.terms_.size()); }

  int add(Term term) {
    if (term.fn > Fn::cast) term.dtype = result_type(term, expr_.terms_);
    if (term.fn == Fn::quantize) require_quantizable(expr_.terms_[term.args[0]].dtype, term.dtype);
    const auto [place, is_new] = indices_.try_emplace(
        {term.fn, term.dtype, term.args, term.integer, std::bit_cast<uint64_t>(term.real)}, size());
    if (is_new) expr_.terms_.push_back(term);
    return place->second;
  }

  /// Adds every term of `expr`, with its inputs replaced by `inputs` if given, and returns the last.
  int add(const Expr& expr, const std::vector<Expr>* inputs = nullptr) {
    if (expr.empty()) fail("an empty expression has no value");
    std::vector<int> moved;
    for (Term term : expr.terms_) {
      for (int& arg : args_of(term)) arg = moved[arg];
      moved.push_back(inputs && term.fn == Fn::input ? add(replacement(term, *inputs)) : add(term));
    }
    return moved.back();
  }

  Expr finish() { return std::move(expr_); }

 private:
  static const Expr& replacement(const Term& input, const std::vector<Expr>& inputs) {
    if (input.integer >= inputs.size() || inputs[input.integer].empty())
      fail("nothing replaces input {} of an expression", input.integer);
    const Expr& expr = inputs[input.integer];
    if (expr.dtype() != input.dtype)
      fail("input {} of an expression is {}, so {} cannot replace it", input.integer, to_string(input.dtype),
           to_string(expr.dtype()));
    return expr;
  }

  Expr expr_;
  std::map<std::tuple<Fn, DType, std::array<int, 3>, int64_t, uint64_t>, int> indices_;
};

Expr Expr::input(int index, DType dtype) {
  if (index < 0) fail("an expression has no input {}", index);
  return Builder::leaf({Fn::input, dtype, {}, index});
}

Expr Expr::real(double value, DType dtype) { return Builder::leaf(literal(value, dtype)); }

Expr Expr::integer(int64_t value, DType dtype) { return Builder::leaf(literal(value, dtype)); }

Expr Expr::call(Fn fn, const std::vector<Expr>& args) {
  if (fn <= Fn::cast) fail("{} is not a function to call", to_string(fn));
  if (args.size() != arity(fn)) fail("{} takes {} arguments, but got {}", to_string(fn), arity(fn), args.size());
  Builder builder;
  Term term{fn};
  for (size_t i = 0; i < args.size(); ++i) term.args[i] = builder.add(args[i]);
  builder.add(term);
  return builder.finish();
}

Expr Expr::cast(DType dtype) const {
  if (empty()) fail("an empty expression has no value");
  Expr result = *this;
  if (dtype != this->dtype()) result.terms_.push_back({Fn::cast, dtype, {static_cast<int>(terms_.size()) - 1}});
  return result;
}

Expr Expr::quantize(DType dtype) const {
  Builder builder;
  builder.add(Term{Fn::quantize, dtype, {builder.add(*this)}});
  return builder.finish();
}

Expr Expr::substitute(const std::vector<Expr>& inputs) const {
  Builder builder;
  if (!empty()) builder.add(*this, &inputs);
  return builder.finish();
}

std::string Expr::text() const { return join(terms_, "; ", term_text); }

Expr Expr::parse(std::string_view text) {
  try {
    Builder builder;
    std::vector<bool> is_used;
    for (TermReader reader(text); !reader.done(); is_used.push_back(false)) {
      Term term = reader.next(is_used.size());
      if (builder.add(term) != is_used.size()) fail("term {} repeats an earlier one", is_used.size());
      for (const int arg : args_of(term)) is_used[arg] = true;
    }
    if (std::count(is_used.begin(), is_used.end(), false) > 1) fail("a term is never used");
    Expr expr = builder.finish();
    // This checks the punctuation and the stated types at once.
    if (expr.text() != text) fail("it is malformed");
    return expr;
  } catch (const Error& error) {
    fail("cannot read the expression '{:.200}': {}", text, error.what());
  }
}

}  // namespace burnish::ir
