// Copies between the host and a GPU. The driver moves ordinary memory on one thread, at a fraction of the bus's speed.
// Here all cores copy it through pinned buffers, one of which crosses the bus while the other is filled or emptied.
#pragma once

#include "cuda/gpu.h"

namespace burnish::cuda {

// Both may return before the stream has done the work, as `enqueue_copy` may.
void upload(const Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream);
void download(const Gpu& gpu, char* to, const char* from, size_t bytes, CUstream stream);

}  // namespace burnish::cuda
