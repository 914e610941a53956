#pragma once

#include "cpu/primitive.h"

namespace burnish::cpu {

/// A channels-last 3x3 convolution of stride 1 by Winograd's method, which takes up to four times fewer products.
/// Nothing for any other problem, or where a direct convolution should be quicker.
///
/// A NaN or an infinity in the input can spoil the whole tile of up to 4x4 outputs that reads it.
std::optional<Primitive> winograd(const Product& problem);

}  // namespace burnish::cpu
