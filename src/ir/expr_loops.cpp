#include "ir/expr_loops.h"

#include <cmath>
#include <type_traits>

#include "base/dtype.h"
#include "ir/scalar.h"

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define BURNISH_FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "avx2", "default"), flatten))
// glibc has vector versions of these, but declares so only under -ffast-math, which would lose NaN and infinity.
#if __GLIBC_PREREQ(2, 35)
extern "C" {
#define BURNISH_HAS_VECTOR_VERSION(name) __attribute__((simd("notinbranch"))) float name(float) noexcept;
BURNISH_HAS_VECTOR_VERSION(expf)
BURNISH_HAS_VECTOR_VERSION(logf)
BURNISH_HAS_VECTOR_VERSION(log1pf)
BURNISH_HAS_VECTOR_VERSION(sinf)
BURNISH_HAS_VECTOR_VERSION(cosf)
BURNISH_HAS_VECTOR_VERSION(tanhf)
BURNISH_HAS_VECTOR_VERSION(erff)
BURNISH_HAS_VECTOR_VERSION(expm1f)
BURNISH_HAS_VECTOR_VERSION(tanf)
BURNISH_HAS_VECTOR_VERSION(asinf)
BURNISH_HAS_VECTOR_VERSION(acosf)
BURNISH_HAS_VECTOR_VERSION(atanf)
BURNISH_HAS_VECTOR_VERSION(sinhf)
BURNISH_HAS_VECTOR_VERSION(coshf)
BURNISH_HAS_VECTOR_VERSION(asinhf)
BURNISH_HAS_VECTOR_VERSION(acoshf)
BURNISH_HAS_VECTOR_VERSION(atanhf)
__attribute__((simd("notinbranch"))) float powf(float, float) noexcept;
}
#endif
#else
#define BURNISH_FOR_EACH_VECTOR_WIDTH
#endif

namespace burnish::ir {
namespace {

using Args = std::array<const void*, 3>;

template <class T>
constexpr bool is_defined_for(Fn fn) {
  if (fn == Fn::to_bits) return std::is_same_v<T, double>;
  if (fn == Fn::from_bits) return std::is_same_v<T, uint64_t>;
  return std::is_floating_point_v<T> || !needs_floats(fn);
}

template <class T, Fn Function>
using Result = std::conditional_t<gives_boolean(Function), uint8_t,
                                  std::conditional_t<Function == Fn::to_bits, uint64_t,
                                                     std::conditional_t<Function == Fn::from_bits, double, Stored<T>>>>;

template <class T, Fn Function, int Arity, class Call>
void loop(const Args& args, void* result, int64_t count, Call call) {
  if constexpr (is_defined_for<T>(Function)) {
    using First = std::conditional_t<Function == Fn::select, bool, T>;
    const auto* a = static_cast<const Stored<First>*>(args[0]);
    [[maybe_unused]] const auto* b = static_cast<const Stored<T>*>(args[1]);
    [[maybe_unused]] const auto* c = static_cast<const Stored<T>*>(args[2]);
    auto* out = static_cast<Result<T, Function>*>(result);
    const int64_t whole_groups = count & -kLanes;  // the same number, but now the compiler knows that no tail is left
#pragma omp simd if (simd : std::is_same_v<T, float>)
    for (int64_t i = 0; i < whole_groups; ++i) {
      if constexpr (Arity == 1) out[i] = call(static_cast<First>(a[i]));
      if constexpr (Arity == 2) out[i] = call(static_cast<First>(a[i]), static_cast<T>(b[i]));
      if constexpr (Arity == 3) out[i] = call(static_cast<First>(a[i]), static_cast<T>(b[i]), static_cast<T>(c[i]));
    }
  }
}

template <class T>
void apply_as(Fn fn, const Args& args, void* result, int64_t count) {
  switch (fn) {
#define BURNISH_CASE(name, arity) \
  case Fn::name:                  \
    return loop<T, Fn::name, arity>(args, result, count, [](auto... x) { return scalar::name(x...); });
    BURNISH_FUNCTIONS(BURNISH_CASE)
#undef BURNISH_CASE
    default:
      return;
  }
}

BURNISH_FOR_EACH_VECTOR_WIDTH void apply_to_floats(Fn fn, const Args& args, void* result, int64_t count) {
  apply_as<float>(fn, args, result, count);
}

template <class From>
void quantize_as(const From* values, DType to, void* result, int64_t count) {
  const auto loop = [&]<class To>(To* out) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = scalar::quantize<To>(values[i]);
  };
  to == DType::i8 ? loop(static_cast<int8_t*>(result)) : loop(static_cast<uint8_t*>(result));
}

BURNISH_FOR_EACH_VECTOR_WIDTH void quantize_floats(const float* values, DType to, void* result, int64_t count) {
  quantize_as(values, to, result, count);
}

}  // namespace

void quantize_integers(DType from, const void* values, DType to, void* result, int64_t count) {
  if (from == DType::f32) return quantize_floats(static_cast<const float*>(values), to, result, count);
  quantize_as(static_cast<const double*>(values), to, result, count);
}

void apply_function(Fn fn, DType dtype, const Args& args, void* result, int64_t count) {
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      apply_to_floats(fn, args, result, count);
    } else {
      apply_as<T>(fn, args, result, count);
    }
  });
}

}  // namespace burnish::ir
