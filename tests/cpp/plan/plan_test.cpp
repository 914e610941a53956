#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "base/files.h"
#include "burnish/error.h"
#include "plan/arena.h"
#include "plan/cache.h"

namespace burnish::plan {
namespace {

namespace fs = std::filesystem;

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

class Cache : public ::testing::Test {
 protected:
  Cache() { setenv("BURNISH_CACHE_DIR", root_.c_str(), 1); }
  ~Cache() override { fs::remove_all(root_); }

  const fs::path root_ = fs::path(::testing::TempDir()) / ("burnish-cache-" + std::to_string(getpid()));
};

TEST_F(Cache, KeepsAnyBytesUnderAnyKey) {
  const std::string value("a\0\n\xff", 4);
  EXPECT_FALSE(DiskCache("a").get("../key"));
  DiskCache("a").put("../key", "old");
  DiskCache("a").put("../key", value);
  DiskCache("a").put("", "");
  EXPECT_EQ(DiskCache("a").get("../key"), value);
  EXPECT_EQ(DiskCache("a").get(""), "");
  EXPECT_FALSE(DiskCache("b").get("../key"));
}

TEST_F(Cache, DamageIsAMiss) {
  const DiskCache cache("a");
  cache.put("key", "value");
  const fs::path file = *fs::directory_iterator(root_ / "a");
  const std::string whole = read_file(file), cut = whole.substr(0, whole.size() - 1);
  for (const std::string& damaged : {std::string(), whole.substr(0, 5), cut, cut + "x", whole + "x"}) {
    std::ofstream(file, std::ios::binary) << damaged;
    EXPECT_FALSE(cache.get("key"));
  }
  cache.put("key", "value");
  EXPECT_EQ(cache.get("key"), "value");
}

TEST_F(Cache, AnUnusableFolderDropsEntries) {
  std::ofstream(root_) << "a file";
  DiskCache("a").put("key", "value");
  EXPECT_FALSE(DiskCache("a").get("key"));
}

TEST_F(Cache, DropsWhatWasUsedLongestAgoAndNothingOfTheUsers) {
  const DiskCache cache("a", 3 * 4096);
  for (const char* key : {"0", "1", "2", "3"}) cache.put(key, "value");
  std::ofstream(root_ / "a" / "notes.txt") << "mine";
  const auto make_old = [](const fs::path& file, int hours) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  };
  for (int key = 0; key < 4; ++key) make_old(root_ / "a" / digest(std::to_string(key)), 9 - key);
  make_old(root_ / "a" / "notes.txt", 20);
  make_old(root_ / "a.trimmed", 1);

  EXPECT_TRUE(cache.get("0"));
  cache.put("4", "value");

  for (const char* key : {"0", "3", "4"}) EXPECT_EQ(cache.get(key), "value") << key;
  for (const char* key : {"1", "2"}) EXPECT_FALSE(cache.get(key)) << key;
  EXPECT_EQ(read_file(root_ / "a" / "notes.txt"), "mine");
}

TEST_F(Cache, ReadersSeeWholeValuesWhileOthersWrite) {
  const DiskCache cache("a");
  std::atomic<int> torn = 0;
  std::vector<std::jthread> threads;
  for (const char letter : {'a', 'b', 'c'})
    threads.emplace_back([&, letter] {
      for (int i = 0; i < 30; ++i) {
        cache.put("key", std::string(10000, letter));
        const std::string value = cache.get("key").value_or("?");
        torn += value != std::string(10000, value[0]);
      }
    });
  threads.clear();
  EXPECT_EQ(torn, 0);
}

}  // namespace
}  // namespace burnish::plan
