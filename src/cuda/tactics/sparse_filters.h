// Weights that are 2:4 sparse, packed for kernels/conv_wgmma_sparse.cuh.
#pragma once

#include "cuda/operand.h"

namespace burnish::cuda {

/// How the weights of a tile are packed for each stage, which covers 128 bytes of one tap's channels.
struct SparseTile {
  int warps, slabs;
  DType dtype;

  int filters() const { return warps * slabs * 16; }
  /// For one slab of a warp, the rows of 128 bytes that say where its weights are.
  int position_rows() const { return 2 / static_cast<int>(size_of(dtype)); }
  int rows() const { return round_up(warps * slabs * (8 + position_rows()), 8); }
};

/// Constant weights [K, window..., C] as a matrix with `tile.rows()` for each tile, and 128 bytes for each stage.
Operand sparse_filters(const Operand& w, const SparseTile& tile);

}  // namespace burnish::cuda
