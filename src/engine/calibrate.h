// The engine's side of choosing precision from samples.
#pragma once

#include "compress/measure.h"
#include "engine/program.h"
#include "passes/pipeline.h"

namespace burnish::engine {

/// Whether the options' precision depends on samples, or on the model's own quantisation.
bool needs_calibrating(const BuildOptions& options);

/// Lowers the precision of an optimised f32 program, and gives the layers that stay wider.
std::vector<passes::KeptWide> calibrate(Program& program, const BuildOptions& options);

/// Says how much of an engine became 8-bit, and what that cost.
void report_calibration(const Engine& engine);
/// Says what became of weights that are 2:4 sparse, if there are any.
void report_sparsity(const Engine& engine);

/// Loads graphs that have these symbols.
compress::Load loader(const Symbols& symbols, Device device, std::optional<size_t> workspace = {});

}  // namespace burnish::engine
