// A convolution's weights, packed as kernels read them.
#pragma once

#include "cuda/operand.h"

namespace burnish::cuda {

/// A constant's elements.
Tensor host_view(const Operand& constant);

/// Weights [K, window..., C] as a contiguous matrix [K, taps * round_up(C, channel_multiple)], zero in the added
/// channels. Weights that are not constant arrive contiguous, and cannot have channels added.
Operand filter_matrix(const Operand& w, int64_t channel_multiple = 1);

/// Whether `filter_matrix` can give that multiple.
bool has_filter_matrix(const Operand& w, int64_t channel_multiple);

/// Constant depthwise weights [C, window..., 1] as [taps, round_up(C, 16)].
Operand depthwise_filters(const Operand& w);

/// Constant f32 weights, rounded to nearest with TF32's ten bits of fraction.
Operand rounded_to_tf32(const Operand& w);

/// A constant filter matrix, with rows added up to a multiple of 16 and dealt so that the two columns in each 8 that a
/// lane gets from wgmma make up runs of `run` neighbouring filters.
Operand dealt_filters(const Operand& matrix, int run);

/// Constant weights as mma.sync A fragments, for `load_filters` in kernels/mma.cuh. A warp covers `tiles` x 16 filters,
/// and in its i-th multiplication the lanes with `lane % 4 == t` take the 8 bytes at `offsets[4 * i + t]` in the rows
/// of `filter_matrix(w, channel_multiple)`, or zeros if that is -1. `filters` may exceed K.
Operand filter_fragments(const Operand& w, int64_t channel_multiple, int64_t filters, int tiles, const Sizes& offsets);

}  // namespace burnish::cuda
