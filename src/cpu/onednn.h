// All that the backend uses of oneDNN, alike for versions 2 and 3. A tensor with no type named is f32.
#pragma once

#include "cpu/primitive.h"

namespace burnish::cpu::onednn {

constexpr int kMaxRank = 12;

/// Whether the processor multiplies in bf16. oneDNN can also emulate that, but more slowly than f32.
bool has_bf16();
/// Whether it has VNNI. Without that, oneDNN adds pairs of 8-bit products in 16 bits, where they saturate.
bool has_int8();

/// Nothing, if oneDNN has no way.
std::optional<Primitive> product(const Product& problem);

/// Along the middle axis of a row-major [outer, size, inner]. Its kernel is on {source, output, scratch}.
Primitive softmax(const Sizes& shape);

/// A matrix whose rows lie `pitch` elements apart.
struct Rows {
  float* data;
  int64_t pitch;
};

/// c [m, n] = scale * a [m, k] times b, which is [k, n], or [n, k] if `b_is_transposed`. Inside a parallel region it
/// runs on the calling thread alone. It needs `SignalsHeld`.
void multiply(Rows a, Rows b, bool b_is_transposed, Rows c, int64_t m, int64_t n, int64_t k, float scale);

bool can_reorder(DType dtype);
/// A kernel on {from, to} that copies between two layouts without gaps.
Kernel reorder(const Place& from, const Place& to);

}  // namespace burnish::cpu::onednn
