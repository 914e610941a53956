// The one pass over all the samples, and what follows from it without running anything more.
#pragma once

#include "compress/compress.h"

namespace burnish::compress {

/// A calibration for each of `methods`. They differ only in their encodings, and have every layer in 8 bits whose
/// shape suits that.
std::vector<Calibration> survey(const Job& job, std::span<const Layer> layers, const SampleSet& samples,
                                std::span<const CalibrationMethod> methods);

/// Why the layers that are never worth 8 bits are not, by their results.
std::map<ir::ValueId, std::string> find_unsuited(const Job& job, std::span<const Layer> layers);

}  // namespace burnish::compress
