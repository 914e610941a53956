#include "plan/cache.h"

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "base/files.h"
#include "support/temp_folder.h"

namespace burnish::plan {
namespace {

namespace fs = std::filesystem;

class Cache : public ::testing::Test {
 protected:
  Cache() { setenv("BURNISH_CACHE_DIR", root_.c_str(), 1); }

  const testing::TempFolder temporary_;
  const fs::path root_ = temporary_.path / "cache";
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
