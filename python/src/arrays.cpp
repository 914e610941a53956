#include "arrays.h"

#include <algorithm>
#include <array>
#include <string>

namespace burnish::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypePair {
  DType ours;
  nb::dlpack::dtype theirs;

  constexpr TypePair(DType dtype, Code code, uint8_t bits) : ours(dtype), theirs{static_cast<uint8_t>(code), bits, 1} {}
};

constexpr std::array<TypePair, 14> types{{
    {DType::f32, Code::Float, 32},
    {DType::f16, Code::Float, 16},
    {DType::bf16, Code::Bfloat, 16},
    {DType::f64, Code::Float, 64},
    {DType::f8e4m3, Code::Float8_E4M3FN, 8},
    {DType::i8, Code::Int, 8},
    {DType::i16, Code::Int, 16},
    {DType::i32, Code::Int, 32},
    {DType::i64, Code::Int, 64},
    {DType::u8, Code::UInt, 8},
    {DType::u16, Code::UInt, 16},
    {DType::u32, Code::UInt, 32},
    {DType::u64, Code::UInt, 64},
    {DType::boolean, Code::Bool, 8},
}};

DType from_dlpack(nb::dlpack::dtype dtype) {
  const auto* found = std::ranges::find(types, dtype, &TypePair::theirs);
  if (found == types.end()) throw Error("its element type is not supported; use a float, integer or boolean type");
  return found->ours;
}

Device from_dlpack(nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::cuda(device.device_id);
    default:
      throw Error("it is neither in host memory nor on an NVIDIA GPU");
  }
}

template <class Framework>
nb::object wrap(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const Device device = tensor.device();
  return nb::cast(nb::ndarray<Framework>(tensor.data(), shape.size(), shape.data(), owner, tensor.strides().data(),
                                         std::ranges::find(types, tensor.dtype(), &TypePair::ours)->theirs,
                                         device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value,
                                         device.index));
}

/// NumPy gets its bfloat16 and FP8 from the ml_dtypes package, and cannot take those through a buffer.
nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() != DType::bf16 && tensor.dtype() != DType::f8e4m3) return wrap<nb::numpy>(tensor);
  const Tensor bits = Tensor::view(tensor.data(), tensor.dtype() == DType::bf16 ? DType::u16 : DType::u8,
                                   tensor.shape(), tensor.device(), tensor.strides(), tensor.owner());
  return wrap<nb::numpy>(bits).attr("view")(
      nb::module_::import_("ml_dtypes").attr(std::string(to_string(tensor.dtype())).c_str()));
}

/// The module that holds `from_dlpack` for the library that `array` belongs to, or None.
nb::object library_of(nb::handle array) {
  if (nb::hasattr(array, "__array_namespace__")) return array.attr("__array_namespace__")();
  const nb::object package = array.type().attr("__module__").attr("partition")(".")[0];
  return nb::module_::import_("sys").attr("modules").attr("get")(package);
}

}  // namespace

Tensor view_of(const nb::dlpack::dltensor& tensor, std::shared_ptr<void> owner) {
  return Tensor::view(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, from_dlpack(tensor.dtype),
                      Sizes(tensor.shape, tensor.shape + tensor.ndim), from_dlpack(tensor.device),
                      tensor.strides ? Sizes(tensor.strides, tensor.strides + tensor.ndim) : Sizes(), std::move(owner));
}

Tensor from_array(nb::handle array) {
  auto view = std::make_shared<nb::ndarray<nb::ro>>();
  if (!nb::try_cast(array, *view, /*convert=*/false)) {
    // Older NumPy cannot export the types of ml_dtypes.
    for (const DType dtype : {DType::bf16, DType::f8e4m3}) {
      if (nb::isinstance(array, nb::module_::import_("numpy").attr("ndarray")) &&
          nb::cast<nb::str>(array.attr("dtype").attr("name")).c_str() == to_string(dtype)) {
        const Tensor bits = from_array(array.attr("view")(dtype == DType::bf16 ? "uint16" : "uint8"));
        return Tensor::view(bits.data(), dtype, bits.shape(), bits.device(), bits.strides(), bits.owner());
      }
    }
    throw Error(std::string("expected a NumPy array, PyTorch tensor or DLPack tensor of numbers in native byte order, "
                            "but found this ") +
                nb::inst_name(array).c_str());
  }
  return view_of({.data = const_cast<void*>(view->data()),
                  .device = {view->device_type(), view->device_id()},
                  .ndim = static_cast<int32_t>(view->ndim()),
                  .dtype = view->dtype(),
                  .shape = const_cast<int64_t*>(view->shape_ptr()),
                  .strides = const_cast<int64_t*>(view->stride_ptr())},
                 view);
}

nb::object to_array(const Tensor& tensor, nb::handle like) {
  static const nb::handle numpy_array = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  if (!like.is_valid() || nb::isinstance(like, numpy_array)) return to_numpy(tensor);
  const nb::object convert = nb::getattr(library_of(like), "from_dlpack", nb::none());
  if (!convert.is_none()) return convert(wrap<nb::array_api>(tensor));
  return tensor.device().is_cuda() ? wrap<nb::array_api>(tensor) : to_numpy(tensor);
}

}  // namespace burnish::python
