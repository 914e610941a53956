// Tensors as a plan sees them, before any memory exists.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <string>

#include "base/indexing.h"
#include "burnish/tensor.h"
#include "ir/ops/view.h"

namespace burnish::cuda {

/// The widest load or store. All memory is aligned to it.
constexpr int64_t kVectorBytes = 16;

/// The elements in a vector.
inline int64_t vector_width(DType dtype) { return kVectorBytes / static_cast<int64_t>(size_of(dtype)); }

/// A set of a tensor's axes, with axis i as bit i.
using Axes = uint64_t;
constexpr Axes axis_bit(int64_t axis) { return axis >= 0 && axis < 64 ? Axes{1} << axis : 0; }

/// A block of device memory, identified by its own address.
struct Memory {
  enum class Kind {
    arena,
    constant,
    input,
    output,
    fault,  // an int that the host can read, which a kernel sets to report an index out of range
  };
  Kind kind = Kind::arena;
  size_t bytes = 0;
  /// Which input or output.
  int port = 0;
  /// A constant holds `pack()`, a contiguous host tensor. Plans share it by the address of `source` and `packing`.
  Tensor source;
  std::string packing;
  std::function<Tensor()> pack;
  /// How many elements lie inside its innermost varying axis. Longer strides vary too, and are multiples of this.
  int64_t fixed_extent = INT64_MAX;

  bool is_callers() const { return kind == Kind::input || kind == Kind::output; }
};

using MemoryPtr = std::shared_ptr<const Memory>;

struct Operand : ir::Strided {
  MemoryPtr memory;
  DType dtype = DType::f32;
  /// An axis of stride 1 that has room up to a whole vector, or -1. Writers may leave anything in that room, NaN
  /// included, so a reader that sums along the axis must mask it.
  int padded_axis = -1;
  /// The axes whose sizes change with the shapes of a call. Kernels take those as arguments, and no choice depends on
  /// them. This only decides which shapes share a kernel: whatever it holds, results are right.
  Axes varying = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end.
  bool varies(int64_t axis) const { return (varying & axis_bit(axis < 0 ? axis + rank() : axis)) != 0; }
  /// Whether any axis from `first` on does.
  bool varies_from(int64_t first) const { return first < 64 && varying >> first != 0; }
  bool stride_varies(int64_t stride) const { return std::abs(stride) > memory->fixed_extent; }
  /// Whether the axis has size 1 at every shape.
  bool is_unit(int64_t axis) const { return shape[axis] == 1 && !varies(axis); }
  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * size_of(dtype); }
  /// Not counting repeats along a broadcast axis.
  int64_t distinct_bytes() const;
  bool is_constant() const { return memory->kind == Memory::Kind::constant; }
  bool is_callers() const { return memory->is_callers(); }

  /// Whether the two have each element at the same offset, and for `is_same_as` in the same memory.
  bool is_laid_out_as(const Operand& other) const;
  bool is_same_as(const Operand& other) const { return memory == other.memory && is_laid_out_as(other); }

  /// The same memory, indexed another way.
  Operand viewed(ir::Strided layout, Axes varying_axes = 0) const;
  Operand broadcast_to(const Sizes& to, Axes varying_axes) const;
  Operand broadcast_like(const Operand& other) const { return broadcast_to(other.shape, other.varying); }
  Operand transposed(const Sizes& order) const;
  /// Moves `axis` to the end: `moved_last(1)` lists an [N, C, H, W] tensor's axes as [N, H, W, C].
  Operand moved_last(int axis) const;
  /// Its last axis, at the start of the others.
  Operand first_row() const { return viewed({{shape.back()}, {strides.back()}, offset}); }
  /// Everything that a kernel's speed depends on, but for the sizes that vary.
  std::string text() const;
  /// Tells one view of a constant from every other.
  std::string view_name() const;
};

/// A contiguous tensor in `memory`.
Operand dense_operand(MemoryPtr memory, DType dtype, Sizes shape, Axes varying = 0);
/// The contiguous input or output at `port`.
Operand callers_operand(Memory::Kind kind, int port, DType dtype, Sizes shape, Axes varying);
/// A new tensor in the arena, contiguous but that `inner_axis` varies fastest and, if `padded`, fills whole vectors.
Operand new_operand(DType dtype, Sizes shape, Axes varying, int inner_axis, bool padded);
Operand new_operand(DType dtype, Sizes shape, Axes varying);
/// A new tensor of the same shape as `like`, whose rows fill whole vectors.
Operand new_rows(DType dtype, const Operand& like);
/// The flag that a kernel sets to report an index out of range.
Operand fault_operand();
Operand constant_operand(const Tensor& tensor);
/// A constant that `pack` derives from `source`, only if a plan comes to use it. `packing` names the derivation.
Operand packed_operand(const Tensor& source, std::string packing, DType dtype, Sizes shape,
                       std::function<Tensor()> pack);

/// An operand seen as rows and columns: its last axis gives the columns, and the others, flattened, the rows.
struct MatrixLayout {
  int64_t rows = 1, columns = 1, column_stride = 0;
  /// The row axes, innermost first, merged where they can be.
  Sizes sizes, strides;
  /// Which of `sizes` vary.
  Axes varying = 0;
  /// The most elements of a row that one aligned access may cover.
  int width = 1;

  MatrixLayout(const Operand& operand, bool written);
  /// Whether rows are evenly spaced and can be accessed in whole vectors, as tensor-core kernels want.
  bool is_vector_rows(DType dtype) const;
  /// The distance between evenly spaced rows.
  int64_t pitch() const { return strides.empty() ? round_up(columns, width) : strides.front(); }
};

}  // namespace burnish::cuda
