#pragma once

#include <string>
#include <string_view>

#include "cuda/tactic.h"
#include "cuda/tactics/problems.h"

namespace burnish::cuda {

/// Every kernel's parameters begin with this, the `Errands` of kernels/chain.cuh.
struct Errands {
  const void* prefetch = nullptr;
  uint32_t bytes = 0, share = 0;
  void* end_time = nullptr;
  int64_t goes_backwards = 0;
};

/// Instantiates the function `name` of kernels/`name`.cuh, by writing the one struct that is both its configuration and
/// its parameters. A kernel reads a size in the same way whether that is a constant or an argument.
class KernelBuilder {
 public:
  KernelBuilder(const Target& target, std::string name);

  KernelBuilder& constant(std::string_view name, int64_t value);
  KernelBuilder& flag(std::string_view name, bool value);
  KernelBuilder& alias(std::string_view name, std::string_view type);
  /// Any declaration that takes no room.
  KernelBuilder& declare(std::string_view source);
  /// A size that is an argument if it `varies`, and otherwise a constant.
  KernelBuilder& size(std::string_view name, int64_t value, bool varies);
  /// One that grows with the batch.
  KernelBuilder& size(std::string_view name, int64_t value) { return size(name, value, target_.sizes_as_arguments); }
  /// Such a size as a template argument, for `size<>()` of kernels/sizes.cuh.
  std::string size_source(int64_t value, bool varies);
  /// The type in kernels/window.cuh that describes it.
  std::string window_source(const Window& window);
  KernelBuilder& window(std::string_view name, const Window& window) { return alias(name, window_source(window)); }
  /// An array of 64-bit integers that the launcher fills in.
  void integers(std::string_view name, int count);

  /// A `Matrix` of kernels/matrix.cuh.
  KernelBuilder& input(std::string_view name, const Operand& operand);
  KernelBuilder& output(std::string_view name, const Operand& operand);
  KernelBuilder& tensor_map(std::string_view name, const Operand& operand, TensorMap map);
  /// Adds the matrix `y`, `Extras`, `fetch_constants`, `fetch_activations`, `compute`, and `kExtrasByFilter`, which
  /// says that the extras are constants that depend on the column alone. The kernel itself supplies operand `staged`.
  KernelBuilder& epilogue(const Epilogue& epilogue, int staged = -1);

  /// Says that each element of `x` is read only by whoever then writes that of `y`. An epilogue says so itself.
  KernelBuilder& may_overwrite(const Operand& x, const Operand& y);

  /// The same without `y`, as a member `name`, for a result that stays inside the kernel.
  KernelBuilder& inner_epilogue(std::string_view name, const Epilogue& epilogue, int staged = -1);

  struct Shape {
    std::array<int64_t, 3> grid{1, 1, 1};
    int threads = 256;
    /// Limits registers so that this many fit on a multiprocessor.
    int resident_blocks = 1;
    int64_t shared_bytes = 0;
    int cluster = 1;
  };
  Launch finish(const Shape& shape);
  /// For a kernel with one item a thread.
  Launch finish_flat(int64_t items, int threads = 256);

 private:
  size_t reserve(size_t bytes, size_t alignment);
  std::string rows_source(const Operand& operand, const MatrixLayout& layout);
  KernelBuilder& matrix(std::string_view name, const Operand& operand, bool written);

  KernelBuilder& computation(const Epilogue& epilogue, int staged);

  const Target& target_;
  Launch launch_;
  std::string members_;
  /// The sizes that are arguments. They lie together, so that they may be asked for in the middle of a declaration.
  Sizes given_;
  int64_t largest_index_ = 0;
};

}  // namespace burnish::cuda
