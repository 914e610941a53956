#include "cuda/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <sstream>
#include <vector>

#include "base/message.h"
#include "burnish/device.h"

namespace burnish {
namespace {

std::mutex mutex;
std::vector<std::filesystem::path> directories;

}  // namespace

void add_library_directory(const std::string& path) {
  const std::lock_guard lock(mutex);
  directories.emplace_back(path);
}

namespace cuda {

void* open_library(std::initializer_list<std::string> sonames) {
  for (const std::string& soname : sonames)
    if (void* library = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return library;
  const std::lock_guard lock(mutex);
  std::vector<std::filesystem::path> search = directories;
  const char* listed = std::getenv("BURNISH_LIBRARY_PATH");
  std::istringstream list(listed ? listed : "");
  for (std::string directory; std::getline(list, directory, ':');)
    if (!directory.empty()) search.emplace_back(directory);
  // With no directory, the loader searches the system.
  for (const char* directory : {"", BURNISH_CUDA_LIBRARY_DIRS}) search.emplace_back(directory);
  for (const auto& directory : search)
    for (const std::string& soname : sonames)
      if (void* library = dlopen((directory / soname).c_str(), RTLD_LAZY)) return library;
  return nullptr;
}

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (!symbol) fail("an NVIDIA library here lacks {}: Burnish needs CUDA 12 or later", name);
  return symbol;
}

}  // namespace cuda
}  // namespace burnish
