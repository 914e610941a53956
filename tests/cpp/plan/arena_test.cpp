#include "plan/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "burnish/error.h"

namespace burnish::plan {
namespace {

ArenaLayout checked_layout(const std::vector<LiveRange>& buffers, size_t alignment) {
  ArenaLayout layout = pack_arena(buffers, alignment);
  size_t clashes = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const size_t begin = layout.offsets.at(i), end = begin + buffers[i].bytes;
    EXPECT_EQ(begin % alignment, 0);
    EXPECT_LE(end, layout.bytes);
    for (size_t j = 0; j < i; ++j)
      clashes += buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last &&
                 std::max(begin, layout.offsets[j]) < std::min(end, layout.offsets[j] + buffers[j].bytes);
  }
  EXPECT_EQ(clashes, 0);
  return layout;
}

/// As in a network, most buffers die at once and a few are read much later.
std::vector<LiveRange> random_buffers(int count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<LiveRange> buffers(count);
  for (int step = 0; step < count; ++step)
    buffers[step] = {random() % (1000 << random() % 8), step,
                     step + 1 + static_cast<int>(random() % 4 == 0 ? random() % 20 : 0)};
  return buffers;
}

TEST(Arena, NothingNeedsNoMemory) {
  EXPECT_EQ(pack_arena({}, 256).bytes, 0);
  EXPECT_EQ(checked_layout({{0, 0, 3}, {0, 1, 2}}, 256).bytes, 0);
}

TEST(Arena, BothEndsOfARangeAreAlive) {
  const ArenaLayout touching = checked_layout({{100, 0, 1}, {30, 1, 2}}, 64);
  EXPECT_EQ(touching.live_bytes, 130);
  EXPECT_EQ(touching.bytes, 192);
  EXPECT_EQ(checked_layout({{100, 0, 1}, {30, 2, 3}}, 64).bytes, 128);
}

TEST(Arena, ImprovesOnLargestFirst) {
  // Largest first puts both tens at offset 0, and the sixes then need 22.
  EXPECT_EQ(checked_layout({{10, 0, 1}, {6, 1, 2}, {6, 2, 3}, {10, 3, 4}}, 1).bytes, 16);
}

TEST(Arena, RandomLifetimesStayNearTheBound) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const ArenaLayout layout = checked_layout(random_buffers(seed == 0 ? 3000 : 3 + seed, seed), 64);
    EXPECT_GE(layout.bytes, layout.live_bytes);
    EXPECT_LE(layout.bytes, 1.15 * layout.live_bytes) << "seed " << seed;
  }
}

TEST(Arena, RefusesNonsense) {
  EXPECT_THROW(checked_layout({{8, 2, 1}}, 8), Error);
  EXPECT_THROW(checked_layout({{8, 1, 2}}, 0), Error);
}

}  // namespace
}  // namespace burnish::plan
