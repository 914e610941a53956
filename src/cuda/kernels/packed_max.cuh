// Max pooling of elements that stay packed in words.
#pragma once

#include "ir/scalar.h"
#include "vec.cuh"

namespace burnish::kernel {

/// The larger of each pair of elements in two words.
template <class T>
INLINE unsigned packed_max(unsigned a, unsigned b) {
  if constexpr (kByte<T>) {
    return kSame<T, signed char> ? __vmaxs4(a, b) : __vmaxu4(a, b);
  } else if constexpr (BURNISH_FEATURES < 80) {
    return T::pack(scalar::max(T::unpack(a, 0), T::unpack(b, 0)), scalar::max(T::unpack(a, 1), T::unpack(b, 1)));
  } else {
    if constexpr (kSame<T, half>)
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
      asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }
}

/// A word of elements that `packed_max` never prefers.
template <class T>
constexpr unsigned kLowest = kSame<T, half>          ? 0xfc00fc00u
                             : kSame<T, bfloat16>    ? 0xff80ff80u
                             : kSame<T, signed char> ? 0x80808080u
                                                     : 0;

}  // namespace burnish::kernel
