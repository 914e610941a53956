#include "plan/arena.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "base/message.h"

namespace burnish::plan {
namespace {

using Order = std::vector<size_t>;

/// Placing n buffers takes n * n steps. Retries stop after this many steps, or `kMaxRetries` layouts.
constexpr size_t kRetrySteps = 20'000'000, kMaxRetries = 64;

size_t peak_bytes(std::span<const LiveRange> buffers) {
  std::map<int64_t, int64_t> changes;
  for (const LiveRange& buffer : buffers) {
    changes[buffer.first] += static_cast<int64_t>(buffer.bytes);
    changes[int64_t{buffer.last} + 1] -= static_cast<int64_t>(buffer.bytes);
  }
  int64_t live = 0, peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

/// Gives each buffer in turn the lowest offset that is free for its whole life.
ArenaLayout place(std::span<const LiveRange> buffers, const Order& order) {
  struct Block {
    size_t begin, end;
    int first, last;
  };
  std::vector<Block> blocks;  // by `begin`
  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  for (const size_t index : order) {
    const LiveRange& buffer = buffers[index];
    size_t offset = 0;
    for (const Block& block : blocks) {
      if (block.begin >= offset + buffer.bytes) break;
      if (block.first <= buffer.last && buffer.first <= block.last) offset = std::max(offset, block.end);
    }
    blocks.insert(std::ranges::upper_bound(blocks, offset, {}, &Block::begin),
                  {offset, offset + buffer.bytes, buffer.first, buffer.last});
    layout.offsets[index] = offset;
    layout.bytes = std::max(layout.bytes, offset + buffer.bytes);
  }
  return layout;
}

Order descending(std::span<const LiveRange> buffers, double (*key)(const LiveRange&)) {
  Order order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t index) { return key(buffers[index]); });
  return order;
}

double by_size(const LiveRange& buffer) { return static_cast<double>(buffer.bytes); }
double by_life(const LiveRange& buffer) { return 1.0 + buffer.last - buffer.first; }
double by_area(const LiveRange& buffer) { return by_size(buffer) * by_life(buffer); }
double by_birth(const LiveRange& buffer) { return -1.0 * buffer.first; }

/// Tries several orders. After each layout, the buffers that ended above the ideal size go first in the next.
ArenaLayout search(std::span<const LiveRange> buffers, bool hurry) {
  const size_t ideal = peak_bytes(buffers);
  const size_t retries = hurry ? 0 : std::min(kMaxRetries, kRetrySteps / (buffers.size() * buffers.size() + 1));
  ArenaLayout best{.bytes = std::numeric_limits<size_t>::max()};
  for (const auto key : {by_size, by_area, by_life, by_birth}) {
    Order order = descending(buffers, key);
    for (size_t retry = 0; retry <= retries; ++retry) {
      ArenaLayout layout = place(buffers, order);
      if (layout.bytes == ideal) return layout;
      std::ranges::stable_partition(order, [&](size_t i) { return layout.offsets[i] + buffers[i].bytes > ideal; });
      if (layout.bytes < best.bytes) best = std::move(layout);
    }
  }
  return best;
}

}  // namespace

ArenaLayout pack_arena(std::span<const LiveRange> buffers, size_t alignment, bool hurry) {
  if (alignment == 0) fail("an arena's alignment must be at least 1");
  std::vector<LiveRange> padded(buffers.begin(), buffers.end());
  for (LiveRange& buffer : padded) {
    if (buffer.last < buffer.first)
      fail("a buffer dies at step {}, before step {} makes it", buffer.last, buffer.first);
    buffer.bytes = (buffer.bytes + alignment - 1) / alignment * alignment;
  }
  ArenaLayout layout = search(padded, hurry);
  layout.live_bytes = peak_bytes(buffers);
  return layout;
}

}  // namespace burnish::plan
