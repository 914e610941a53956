#include "files.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <sstream>

#include "burnish/files.h"
#include "messages.h"

namespace burnish::cli {
namespace {

namespace fs = std::filesystem;

void check_can_create_in(const fs::path& folder, const fs::path& target) {
  // The trailing dot makes a plain file fail as "Not a directory".
  if (access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    fail("cannot write '{}': {}: {}", target.string(), folder.empty() ? "." : folder.string(), std::strerror(errno));
  }
}

}  // namespace

std::ifstream open_for_reading(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read '{}': {}", path.string(), std::strerror(errno));
  if (fs::is_directory(path)) fail("cannot read '{}': it is a folder", path.string());
  return file;
}

std::string read_bytes(const fs::path& path) { return (std::ostringstream() << open_for_reading(path).rdbuf()).str(); }

void write_text(const fs::path& path, std::string_view text) { write_file(path, std::string(text) + '\n'); }

void check_can_write_file(const fs::path& path) {
  check_can_create_in(path.parent_path(), path);
  if (fs::is_directory(path)) fail("cannot write '{}': it is a folder", path.string());
  if (fs::is_other(path)) fail("cannot write '{}': it is not a regular file", path.string());
}

void check_can_write_result(const fs::path& path, const ModelArguments& model) {
  check_can_write_file(path);
  std::error_code absent;
  if (fs::equivalent(path, model.path, absent) || (model.weights && fs::equivalent(path, *model.weights, absent)))
    fail<UsageError>("writing {} would replace the model; give another name", path.string());
}

void check_can_write_folder(const fs::path& path) {
  fs::path existing = path;
  while (existing.has_relative_path() && access(existing.c_str(), F_OK) != 0) existing = existing.parent_path();
  check_can_create_in(existing, path);
}

}  // namespace burnish::cli
