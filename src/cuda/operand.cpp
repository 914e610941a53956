#include "cuda/operand.h"

#include <fmt/compile.h>

#include <algorithm>
#include <numeric>

namespace burnish::cuda {
namespace {

int64_t fixed_extent(const Sizes& strides, Axes varying) {
  int64_t extent = INT64_MAX;
  for (int axis = 0; axis < strides.size(); ++axis)
    if (varying & axis_bit(axis)) extent = std::min(extent, std::max<int64_t>(1, strides[axis]));
  return extent;
}

}  // namespace

int64_t Operand::distinct_bytes() const {
  int64_t result = size_of(dtype);
  for (int axis = 0; axis < rank(); ++axis) result *= strides[axis] == 0 ? 1 : shape[axis];
  return result;
}

bool Operand::is_laid_out_as(const Operand& other) const {
  if (shape != other.shape || offset != other.offset || size_of(dtype) != size_of(other.dtype)) return false;
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  return true;
}

Operand Operand::viewed(ir::Strided layout, Axes varying_axes) const {
  return {std::move(layout), memory, dtype, -1, varying_axes};
}

Operand Operand::broadcast_to(const Sizes& to, Axes varying_axes) const {
  if (to == shape) return {*this, memory, dtype, padded_axis, varying_axes};
  return viewed({to, broadcast_strides(shape, strides, to), offset}, varying_axes);
}

Operand Operand::transposed(const Sizes& order) const {
  Operand result = viewed({permuted(shape, order), permuted(strides, order), offset});
  for (int axis = 0; axis < rank(); ++axis) {
    if (order[axis] == padded_axis) result.padded_axis = axis;
    if (varies(order[axis])) result.varying |= axis_bit(axis);
  }
  return result;
}

Operand Operand::moved_last(int axis) const {
  Sizes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return transposed(order);
}

std::string Operand::text() const {
  fmt::memory_buffer text;
  const auto out = std::back_inserter(text);
  fmt::format_to(out, FMT_COMPILE("{}:{}+{}p{}["), static_cast<int>(memory->kind), to_string(dtype),
                 std::gcd(offset, kVectorBytes), padded_axis);
  for (int axis = 0; axis < rank(); ++axis) {
    if (varies(axis)) {
      text.append(std::string_view("?,"));
    } else if (shape[axis] == 1 || stride_varies(strides[axis])) {
      fmt::format_to(out, FMT_COMPILE("{},"), shape[axis]);
    } else {
      fmt::format_to(out, FMT_COMPILE("{}*{},"), shape[axis], strides[axis]);
    }
  }
  text.push_back(']');
  return fmt::to_string(text);
}

std::string Operand::view_name() const {
  return fmt::format("{} {} {} {}", memory->packing, fmt::join(shape, ","), fmt::join(strides, ","), offset);
}

Operand dense_operand(MemoryPtr memory, DType dtype, Sizes shape, Axes varying) {
  Sizes strides = contiguous_strides(shape);
  return {{std::move(shape), std::move(strides)}, std::move(memory), dtype, -1, varying};
}

Operand callers_operand(Memory::Kind kind, int port, DType dtype, Sizes shape, Axes varying) {
  auto memory = std::make_shared<Memory>(Memory{.kind = kind,
                                                .bytes = element_count(shape) * size_of(dtype),
                                                .port = port,
                                                .fixed_extent = fixed_extent(contiguous_strides(shape), varying)});
  return dense_operand(std::move(memory), dtype, std::move(shape), varying);
}

Operand new_operand(DType dtype, Sizes shape, Axes varying, int inner_axis, bool padded) {
  const int64_t element = size_of(dtype), multiple = padded ? kVectorBytes / element : 1;
  Sizes strides(shape.size(), 1);
  int64_t count = shape.empty() ? 1 : round_up(shape[inner_axis], multiple);
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis == inner_axis) continue;
    strides[axis] = count;
    count *= shape[axis];
  }
  auto memory = std::make_shared<Memory>(Memory{.bytes = static_cast<size_t>(count * element),
                                                .fixed_extent = std::max(multiple, fixed_extent(strides, varying))});
  return {{std::move(shape), std::move(strides)}, std::move(memory), dtype, padded ? inner_axis : -1, varying};
}

Operand new_operand(DType dtype, Sizes shape, Axes varying) {
  const int last = static_cast<int>(shape.size()) - 1;
  return new_operand(dtype, std::move(shape), varying, last, false);
}

Operand new_rows(DType dtype, const Operand& like) {
  return new_operand(dtype, like.shape, like.varying, like.rank() - 1, true);
}

Operand fault_operand() {
  return dense_operand(std::make_shared<Memory>(Memory{Memory::Kind::fault, sizeof(int32_t)}), DType::i32, {});
}

Operand constant_operand(const Tensor& tensor) {
  return packed_operand(tensor, "plain", tensor.dtype(), tensor.shape(), [tensor] { return tensor; });
}

Operand packed_operand(const Tensor& source, std::string packing, DType dtype, Sizes shape,
                       std::function<Tensor()> pack) {
  auto memory = std::make_shared<Memory>(Memory{.kind = Memory::Kind::constant,
                                                .bytes = element_count(shape) * size_of(dtype),
                                                .source = source,
                                                .packing = std::move(packing),
                                                .pack = std::move(pack)});
  return dense_operand(std::move(memory), dtype, std::move(shape));
}

MatrixLayout::MatrixLayout(const Operand& operand, bool written) {
  const int last = operand.rank() - 1;
  if (last >= 0) {
    columns = operand.shape[last];
    column_stride = columns == 1 ? 1 : operand.strides[last];
  }
  for (int axis = last - 1; axis >= 0; --axis) {
    const int64_t size = operand.shape[axis], stride = operand.strides[axis];
    rows *= size;
    if (size == 1) continue;
    if (!sizes.empty() && stride == sizes.back() * strides.back()) {
      sizes.back() *= size;
    } else {
      sizes.push_back(size);
      strides.push_back(stride);
    }
    if (operand.varies(axis)) varying |= axis_bit(std::ssize(sizes) - 1);
  }
  if (column_stride != 1) return;
  int64_t common = std::gcd(kVectorBytes / static_cast<int64_t>(size_of(operand.dtype)), operand.offset);
  // What varies is aligned only as far as it is at every shape.
  const int64_t unit = operand.memory->fixed_extent;
  for (const int64_t stride : strides)
    common = std::gcd(common, operand.stride_varies(stride) ? std::gcd(stride, unit) : stride);
  // Our own memory ends on a whole vector, so reading past the last column is harmless there.
  const bool may_overrun = written ? operand.padded_axis == last : !operand.is_callers();
  width =
      static_cast<int>(may_overrun ? common : std::gcd(common, operand.varies(-1) ? std::gcd(columns, unit) : columns));
}

bool MatrixLayout::is_vector_rows(DType dtype) const {
  return sizes.size() <= 1 && width * size_of(dtype) == kVectorBytes && pitch() >= columns;
}

}  // namespace burnish::cuda
