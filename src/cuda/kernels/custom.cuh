// What a custom operator's source can count on, since it can include no header.
#pragma once

#include "chain.cuh"

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace burnish::kernel {

/// A 16-bit float that reads and writes as a float.
template <class Stored>
struct NarrowFloat {
  unsigned short bits;

  NarrowFloat() = default;
  NarrowFloat(float value) : bits(Stored::pack(value, 0)) {}
  operator float() const { return Stored::unpack(bits, 0); }
};

}  // namespace burnish::kernel

using half = burnish::kernel::NarrowFloat<burnish::kernel::half>;
using bfloat16 = burnish::kernel::NarrowFloat<burnish::kernel::bfloat16>;

// The user's kernel is called from one of ours, which takes its parameters as every kernel of a plan does.
#undef __global__
#define __global__ __device__ __forceinline__
#undef __launch_bounds__
#define __launch_bounds__(...)
