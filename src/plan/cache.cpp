// An entry is a file named after the digest of its key. It holds a checksum of the key and the value, then the value.
// Its modification time is when it was last used.
#include "plan/cache.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <vector>

#include "base/files.h"
#include "base/indexing.h"
#include "base/message.h"

namespace burnish::plan {
namespace {

std::filesystem::path path_from_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? value : "";
}

std::string checksum(std::string_view key, std::string_view value) { return digest(digest(key) + digest(value)); }

using FileClock = std::filesystem::file_time_type::clock;

/// Listing a folder is slow, so the processes that share it do so once a minute between them.
bool take_turn_to_trim(const std::filesystem::path& folder) {
  const std::filesystem::path stamp = folder.string() + ".trimmed";
  std::error_code missing;
  const auto last = std::filesystem::last_write_time(stamp, missing);
  if (!missing && std::chrono::abs(FileClock::now() - last) < std::chrono::minutes(1)) return false;
  write_file_atomically(stamp, {}, /*durable=*/false);
  return true;
}

void trim(const std::filesystem::path& folder, int64_t max_bytes) {
  constexpr int64_t block_bytes = 4096;
  struct Entry {
    std::filesystem::path path;
    std::filesystem::file_time_type used;
    int64_t bytes;
  };
  std::vector<Entry> entries;
  std::error_code gone;  // another process may remove an entry at any time
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (!is_entry_name(file.path().filename().string())) continue;
    const auto used = file.last_write_time(gone);
    const auto bytes = static_cast<int64_t>(file.file_size(gone));
    if (!gone) entries.push_back({file.path(), used, round_up(bytes, block_bytes)});
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes) std::filesystem::remove(entry.path, gone);
  }
}

}  // namespace

// A shared folder such as /tmp would not do, since entries hold code that is run.
std::filesystem::path cache_root() {
  if (auto root = path_from_environment("BURNISH_CACHE_DIR"); !root.empty()) return root;
  if (const auto caches = path_from_environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "burnish";
  if (const auto home = path_from_environment("HOME"); !home.empty()) return home / ".cache" / "burnish";
  return {};
}

bool is_entry_name(std::string_view name) {
  static const size_t length = digest("").size();
  return name.size() == length && name.find_first_not_of("0123456789abcdef") == name.npos;
}

DiskCache::DiskCache(std::string_view name, int64_t max_bytes) : folder_(cache_root()), max_bytes_(max_bytes) {
  if (!folder_.empty()) folder_ /= name;
}

std::optional<std::string> DiskCache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = digest(key);
  try {
    std::string value = read_file(folder_ / name);
    const std::string stored = value.substr(0, name.size());
    value.erase(0, name.size());
    if (stored == checksum(key, value)) {
      std::error_code read_only;
      std::filesystem::last_write_time(folder_ / name, FileClock::now(), read_only);
      return value;
    }
    log_message(LogLevel::debug, "the cache entry {} is damaged", (folder_ / name).string());
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  try {
    std::filesystem::create_directories(folder_);
    const std::string sum = checksum(key, value);
    write_file_atomically(folder_ / digest(key), std::array<std::string_view, 2>{sum, value}, /*durable=*/false);
    if (take_turn_to_trim(folder_)) trim(folder_, max_bytes_);
  } catch (const std::runtime_error& error) {
    log_message(LogLevel::debug, "the cache could not be written: {}", error.what());
  }
}

}  // namespace burnish::plan
