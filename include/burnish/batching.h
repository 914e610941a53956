// What a server must know before it runs several callers' inputs as one batch.
#pragma once

#include "burnish/engine.h"

namespace burnish {

/// Whether the inputs of several calls may be joined along their first axis, and each output cut apart along its own.
/// It is true only where the graph shows that no row's result depends on the other rows, or on how many there are.
BURNISH_API bool can_join_calls(const Engine& engine);

}  // namespace burnish
