// Calibration caches: Burnish's own, and TensorRT's tables of scales.
#pragma once

#include "compress/compress.h"

namespace burnish::compress {

/// What the options' cache holds. Given `samples`, it is nothing if the file is missing or was made from other weights,
/// options or samples; without them that is an error. A file that is no cache always is.
std::optional<Calibration> read_cache(const Job& job, std::span<const Layer> layers, const SampleSet* samples);

void write_cache(const Job& job, std::span<const Layer> layers, const SampleSet& samples,
                 const Calibration& calibration);

}  // namespace burnish::compress
