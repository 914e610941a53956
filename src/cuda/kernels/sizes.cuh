// Sizes that are constants in a kernel made for one shape, and arguments in one that serves many.
// The generated source defines Index, and BURNISH_PARAMETERS as the assembler's name for the kernel's parameters.
#pragma once

#include "vec.cuh"

namespace burnish::kernel {

using Unsigned = If<sizeof(Index) == 4, unsigned, unsigned long long>;

/// A template argument above this stands for the size at that offset among the kernel's parameters.
constexpr long long kGiven = 1ll << 62;

/// Reads its value wherever it is used, so that code need not carry the parameters around to know a size.
template <class T, int Offset>
struct Given {
  INLINE operator T() const {
    T value;
    if constexpr (sizeof(T) == 4)
      asm("ld.param.s32 %0, [" BURNISH_PARAMETERS "+%1];" : "=r"(value) : "n"(Offset));
    else
      asm("ld.param.s64 %0, [" BURNISH_PARAMETERS "+%1];" : "=l"(value) : "n"(Offset));
    return value;
  }
};

/// A constant T, or something that converts to one.
template <long long Size, class T = Index>
constexpr auto size() {
  if constexpr (Size > kGiven)
    return Given<T, Size - kGiven>{};
  else
    return T(Size);
}

/// The size if it is a constant, and `otherwise` if it is an argument.
constexpr Index constant_or(Index size, Index) { return size; }
template <class T, int Offset>
constexpr Index constant_or(Given<T, Offset>, Index otherwise) {
  return otherwise;
}

}  // namespace burnish::kernel
