// After its first line, the file holds each cache entry as "NAME SIZE\n" and then its bytes. An entry has its own
// checksum, which the cache verifies when it is used.
#include "burnish/timings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/files.h"
#include "base/message.h"
#include "plan/cache.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFirstLine = "burnish timings 1\n";

fs::path timings_folder() {
  if (plan::cache_root().empty()) fail("there is no cache folder for timings; set BURNISH_CACHE_DIR");
  return plan::cache_root() / "timings";
}

std::optional<std::map<std::string_view, std::string_view>> parse_entries(std::string_view rest) {
  std::map<std::string_view, std::string_view> entries;
  while (!rest.empty()) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    if (!plan::is_entry_name(name) || name.size() == rest.size()) return std::nullopt;
    size_t size = 0;
    const auto [end, error] = std::from_chars(name.end() + 1, rest.end(), size);
    rest = {end, rest.end()};
    if (error != std::errc() || !rest.starts_with('\n') || size >= rest.size()) return std::nullopt;
    entries[name] = rest.substr(1, size);
    rest.remove_prefix(1 + size);
  }
  return entries;
}

}  // namespace

size_t export_timings(const fs::path& path) {
  const fs::path folder = timings_folder();
  std::vector<std::string> names;
  std::error_code not_made_yet;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, not_made_yet))
    if (std::string name = entry.path().filename(); plan::is_entry_name(name)) names.push_back(std::move(name));
  std::ranges::sort(names);

  std::string entries;
  size_t count = 0;
  for (const std::string& name : names) {
    try {
      const std::string bytes = read_file(folder / name);
      entries += fmt::format("{} {}\n{}", name, bytes.size(), bytes);
      ++count;
    } catch (const Error& error) {  // another build may have trimmed the cache meanwhile
      log_message(LogLevel::debug, "a timing is left out: {}", error.what());
    }
  }
  write_file_atomically(path, std::array<std::string_view, 2>{kFirstLine, entries});
  return count;
}

std::optional<size_t> import_timings(const fs::path& path) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) return 0;
  if (!bytes.starts_with(kFirstLine)) return std::nullopt;
  const auto entries = parse_entries(std::string_view(bytes).substr(kFirstLine.size()));
  if (!entries) fail("the timing file '{}' is damaged; delete it, and it is written afresh", path.string());

  const fs::path folder = timings_folder();
  if (std::error_code error; !fs::create_directories(folder, error) && error)
    fail("cannot keep timings in '{}': {}; set BURNISH_CACHE_DIR", folder.string(), error.message());
  for (const auto& [name, entry] : *entries) write_file_atomically(folder / name, {&entry, 1}, /*durable=*/false);
  return entries->size();
}

}  // namespace burnish
