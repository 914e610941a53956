#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace burnish {

/// `find_images` for any kind of file. `kinds` names those that are wanted, in messages.
std::vector<std::filesystem::path> find_files(const std::filesystem::path& folder,
                                              bool (*is_wanted)(const std::filesystem::path&), std::string_view kinds);

}  // namespace burnish
