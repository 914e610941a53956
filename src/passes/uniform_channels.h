#pragma once

#include <optional>
#include <vector>

#include "passes/channels.h"

namespace burnish::passes {

/// For each position of a value's layout, the one number that it holds all over for every finite input, if it does.
using Levels = std::vector<std::optional<double>>;

/// By value: what becomes of the results of filters that are all zeros.
std::vector<Levels> find_uniform_channels(const ir::Graph& graph, const Channels& channels);

/// Whether any window may reach past its input.
bool is_padded(const ir::Op& product);

}  // namespace burnish::passes
