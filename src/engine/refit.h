#pragma once

#include <memory>

#include "burnish/refit.h"
#include "engine/engine.h"

namespace burnish::engine {

/// `refit`, on a backend of the caller's choice.
Engine refit_on(std::unique_ptr<plan::Backend> backend, const Program& old, const Weights& weights,
                const RefitOptions& options = {});

}  // namespace burnish::engine
