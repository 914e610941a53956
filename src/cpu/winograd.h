#pragma once

#include "cpu/primitive.h"

namespace burnish::cpu {

/// A channels-last f32 3x3 convolution of stride 1 by Winograd's method, which takes up to four times fewer products.
/// Nothing for any other problem, or where a direct convolution should be quicker.
///
/// A NaN or an infinity in the input can spoil the whole tile of up to 4x4 outputs that reads it.
std::optional<Primitive> winograd(const Product& problem);

/// The same on a `Ladder`, and in 4x4 tiles whatever the size, so that every shape shares its code and packed weights.
std::optional<Primitive> winograd_by_rows(const Product& problem);

}  // namespace burnish::cpu
