#pragma once

#include "burnish/prune.h"
#include "compress/prune_onnx.h"

namespace burnish::compress {

/// Throws if the options ask for nothing, or for what cannot be.
void check_options(const PruneOptions& options);

struct PrunedModel {
  std::string onnx;
  PruneReport report;
};

/// `load` takes graphs that are not optimised.
PrunedModel prune(const EditableModel& model, const SampleSet& samples, const PruneOptions& options, const Load& load);

}  // namespace burnish::compress
