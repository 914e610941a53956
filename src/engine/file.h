// Engine files, as docs/engine-files.md lays them out.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "engine/header.h"
#include "engine/program.h"

namespace burnish::engine {

constexpr uint64_t kFormatVersion = 1;

/// A whole file around any header and weights.
std::string frame(const Encoded& encoded, uint64_t version = kFormatVersion);

void save_program(const Program& program, const std::filesystem::path& path);
Program load_program(const std::filesystem::path& path);
Program deserialize_program(std::string_view bytes);

}  // namespace burnish::engine
