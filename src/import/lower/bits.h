// The bits that store a value, as arithmetic.
#pragma once

#include "import/lower/formula.h"

namespace burnish::lower {

/// As u64, with zeros above those of the type. A NaN stays one, but need not keep its payload.
Formula bits_of(const Formula& x);
/// The inverse of `bits_of`, for `bits` of any integer type that are not negative.
Formula from_bits(const Formula& bits, DType dtype);

/// The last axis, with each element replaced by its `count` lowest digits, least significant first. Gives i64.
Value split_digits(Value x, int64_t radix, int64_t count);
/// The inverse of `split_digits`. Zeros fill the last group.
Value join_digits(Value x, int64_t radix, int64_t count);

}  // namespace burnish::lower
