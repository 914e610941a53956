#pragma once

#include <string>

#include "burnish/tensor.h"

namespace burnish::cuda {

enum class WgmmaForm {
  /// `(sums, a, b, add)`, with both tiles described in shared memory and summed along their rows' length.
  shared_by_shared,
  /// `(sums, a, b, add)`, with a fragment in registers and a tile that is summed down its rows.
  registers_by_transposed,
  /// The same with a tile that is summed along its rows.
  registers_by_shared,
  /// `<Lanes>(sums, a, b, add, positions)`: the same for 64 bytes, of which the fragment holds the half that
  /// `positions`
  /// give. With factors of 16 bits, `Lanes` says which two of each four lanes' positions count.
  sparse_registers_by_shared,
};

/// A static function `name` for one wgmma of 64 x `columns` x 32 bytes, with f32 as TF32. The instruction lists each of
/// its accumulators, so no template can cover all its widths.
const std::string& wgmma_source(std::string_view name, int columns, DType a_type, DType b_type,
                                WgmmaForm form = WgmmaForm::shared_by_shared);

}  // namespace burnish::cuda
