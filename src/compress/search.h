// Decides by measurement which layers are 8-bit.
#pragma once

#include "compress/compress.h"

namespace burnish::compress {

/// Calibrates on `samples`, and keeps to the job's tolerance.
Calibration search(const Job& job, std::span<const Layer> layers, const SampleSet& samples);

}  // namespace burnish::compress
