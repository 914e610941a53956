// Sources of real inputs, for calibrating, comparing and pruning. Any other source is a `Samples` function.
//
// A batch may have any number of rows, whatever the model's batch size, and a lone row needs no batch axis.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "burnish/engine.h"
#include "burnish/image.h"

namespace burnish {

/// Batches that are in memory, each with a tensor for every input.
BURNISH_API Samples samples_of(std::vector<std::vector<Tensor>> batches);

/// The files in a folder and those below it, or one file, read one at a time: JPEG and PNG images, which need a
/// `recipe`, and .npy arrays. For a model of several inputs, the folder holds a folder or a .npy file of each input's
/// name, and their files are paired in sorted order.
BURNISH_API Samples samples_in(std::filesystem::path path, std::optional<ImageRecipe> recipe = {});
/// The same for an engine that takes `frames`. Images are stretched to the size of frame that it is tuned for.
BURNISH_API Samples samples_in(std::filesystem::path path, const Frames& frames);

/// Normally distributed floats, and zeros and ones for any other type. They serve only for timing an 8-bit engine.
BURNISH_API Samples random_samples();

}  // namespace burnish
