#pragma once

#include "model.h"

namespace burnish::cli {

struct ImageFile {
  std::filesystem::path path;
  /// Its path within the folder that was given, or else its file name.
  std::filesystem::path name;
};

/// What the `[NAME=]FILE` arguments give. Files without a name go to the remaining inputs, in the model's order.
struct Inputs {
  NamedTensors tensors;
  /// One input may take a series of images, a call each: from folders, or from files left over after its own. It is not
  /// among `tensors`.
  std::vector<ImageFile> series;
  TensorInfo series_input;
  ImageConverter series_converter;
};

Inputs read_inputs(const std::vector<std::string>& arguments, const RecipeArguments& recipe, const Model& model);

}  // namespace burnish::cli
