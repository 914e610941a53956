#pragma once

#include "burnish/tensor.h"

namespace burnish::cpu {

/// Uninitialised bytes, in huge pages as far as they fill them and the system allows. Those are quicker both to touch
/// for the first time and to read through.
Tensor allocate_pages(size_t bytes);

}  // namespace burnish::cpu
