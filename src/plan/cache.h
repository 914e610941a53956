#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace burnish::plan {

/// BURNISH_CACHE_DIR, or else the user's cache folder. Empty for a user with no home.
std::filesystem::path cache_root();

/// Whether an entry's file could be called this. No such name leads out of a folder.
bool is_entry_name(std::string_view name);

/// A store on disk that processes share, in a folder `name` under `cache_root()`.
/// It never fails: a damaged entry is a miss, and one that cannot be written is dropped. Safe from any thread.
class DiskCache {
 public:
  /// At most once a minute, a write removes the entries used longest ago until the rest take `max_bytes` of disk.
  explicit DiskCache(std::string_view name, int64_t max_bytes = int64_t{2} << 30);

  std::optional<std::string> get(std::string_view key) const;
  void put(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
  int64_t max_bytes_;
};

}  // namespace burnish::plan
