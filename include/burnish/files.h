#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "burnish/error.h"

namespace burnish {

/// Writes a file as Burnish writes its own: whatever happens, `path` holds the old file or the whole new one.
BURNISH_API void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Reads UTF-8 text as any editor saves it: a byte-order mark is dropped, and every line ends in "\n".
BURNISH_API std::string read_text(const std::filesystem::path& path);

}  // namespace burnish
