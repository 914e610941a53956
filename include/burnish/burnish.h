// Everything needed to build, save, load and run an engine.
#pragma once

#include "burnish/device.h"
#include "burnish/engine.h"
#include "burnish/error.h"
#include "burnish/frames.h"
#include "burnish/inspect.h"
#include "burnish/interrupt.h"
#include "burnish/log.h"
#include "burnish/network.h"
#include "burnish/operators.h"
#include "burnish/precision.h"
#include "burnish/profile.h"
#include "burnish/prune.h"
#include "burnish/refit.h"
#include "burnish/samples.h"
#include "burnish/tensor.h"
#include "burnish/weights.h"

namespace burnish {

/// The library's release: "0.1.0".
BURNISH_API std::string_view version();

}  // namespace burnish
