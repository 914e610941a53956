#include "burnish/batching.h"

#include "compress/batch_axis.h"
#include "engine/engine.h"

namespace burnish {

bool can_join_calls(const Engine& engine) {
  return !engine.impl().segments && compress::can_join_calls(engine.impl().program.graph);
}

}  // namespace burnish
