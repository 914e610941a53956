#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

namespace burnish::testing {

/// A new, empty folder, which goes with all that it holds.
struct TempFolder {
  std::filesystem::path path;

  TempFolder() {
    std::string name = ::testing::TempDir() + "burnish-test-XXXXXX";
    if (!mkdtemp(name.data())) throw std::runtime_error("cannot make " + name);
    path = name;
  }
  ~TempFolder() { std::filesystem::remove_all(path); }
};

}  // namespace burnish::testing
