#pragma once

#include <filesystem>
#include <string_view>

#include "burnish/error.h"

namespace burnish {

/// Writes a file as Burnish writes its own: whatever happens, `path` holds the old file or the whole new one.
BURNISH_API void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace burnish
