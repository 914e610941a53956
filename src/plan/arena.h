// Packs buffers of known lifetimes into one allocation.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace burnish::plan {

/// A buffer that is alive from step `first` to step `last`, both included.
struct LiveRange {
  size_t bytes = 0;
  int first = 0, last = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
  /// The largest sum of buffers alive at once, which no layout can beat.
  size_t live_bytes = 0;
};

/// With `hurry` it tries only a few layouts, and may leave more gaps.
ArenaLayout pack_arena(std::span<const LiveRange> buffers, size_t alignment, bool hurry = false);

}  // namespace burnish::plan
