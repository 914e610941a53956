// Between a Program and the protobuf header of an engine file.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/program.h"

namespace burnish::engine {

/// The weights start at a multiple of this in the file, and so does each constant.
constexpr size_t kWeightAlignment = 64;

/// The zeros that take `size` to a multiple of `kWeightAlignment`.
std::string_view padding(size_t size);

struct Encoded {
  std::string header;
  /// Pieces that follow one another. They point into the program's constants.
  std::vector<std::string_view> weights;
};

Encoded encode(const Program& program);

/// Constants are views into `weights`, which `owner` keeps alive. Throws unless the result is a valid program.
Program decode(std::string_view header, std::string_view weights, const std::shared_ptr<void>& owner);

}  // namespace burnish::engine
