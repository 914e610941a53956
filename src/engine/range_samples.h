#pragma once

#include <vector>

#include "engine/shapes.h"

namespace burnish::engine {

/// Sizes spread over the declared ranges, at which a backend gets ready for all of them: the ends, the powers of two,
/// and a few awkward ones. The model need not be valid at each. Empty if no range is declared. Always the same.
std::vector<ir::Bindings> sample_ranges(const Symbols& symbols);

}  // namespace burnish::engine
