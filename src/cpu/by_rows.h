#pragma once

#include "cpu/primitive.h"

namespace burnish::cpu {

/// An inner product, or a channels-last convolution without groups, on a `Ladder`: neither its code nor its packed
/// weights depend on the batch or the image size. Nothing for any other problem.
std::optional<Primitive> by_rows(const Product& problem);

}  // namespace burnish::cpu
