#pragma once

#include "cuda/kernel_builder.h"

namespace burnish::cuda {

inline int64_t rows_of(const Operand& matrix) { return matrix.shape[matrix.rank() - 2]; }
inline int64_t padded_columns(const Operand& matrix) { return round_up(matrix.shape.back(), 16); }

/// Adds the queries, keys and values, for a kernel that reads them from memory.
void describe_attention_inputs(KernelBuilder& kernel, const AttentionProblem& a);

/// The constants of the same names in kernels/attention.cuh.
struct AttentionTiles {
  int64_t query_tiles = 1, keys, rounds = 1, stages = 1;
  bool wgmma = false;
  /// For kernels/product_attention.cuh: where in shared memory it works.
  std::optional<int64_t> shared_offset;
};

/// Adds all that kernels/attention.cuh needs but the queries, keys and values.
void describe_attention(KernelBuilder& kernel, const AttentionProblem& problem, const AttentionTiles& tiles);

}  // namespace burnish::cuda
