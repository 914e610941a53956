#include <algorithm>
#include <cctype>

#include "base/message.h"
#include "burnish/image.h"
#include "image/folder.h"

namespace burnish {

namespace fs = std::filesystem;

bool is_named_as_image(const fs::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::vector<fs::path> find_files(const fs::path& folder, bool (*is_wanted)(const fs::path&), std::string_view kinds) {
  std::vector<fs::path> files;
  size_t others = 0;
  try {
    for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
      // Hidden ones are other programs' thumbnails and metadata.
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory() && is_wanted(entry->path())) {
        files.push_back(entry->path());
      } else {
        others += !entry->is_directory() || entry->is_symlink();
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail("cannot read the folder '{}': {}", folder.string(), error.code().message());
  }
  if (files.empty()) fail("the folder '{}' holds no {} file", folder.string(), kinds);
  if (others > 0)
    log_message(LogLevel::info, "{}: skipping {} of its entries, which are not {} files", folder.string(), others,
                kinds);
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> find_images(const fs::path& folder) {
  return find_files(folder, is_named_as_image, ".jpg, .jpeg or .png");
}

}  // namespace burnish
