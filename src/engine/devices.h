#pragma once

#include <memory>
#include <optional>

#include "burnish/engine.h"
#include "plan/backend.h"

namespace burnish::engine {

/// Unset is `auto`.
std::unique_ptr<plan::Backend> open_backend(std::optional<Device> device);

/// Otherwise the backend computes in fp32.
bool computes_in(const plan::Backend& backend, Precision precision);

/// The type that values are stored in under `precision`.
DType storage_type(Precision precision);

}  // namespace burnish::engine
