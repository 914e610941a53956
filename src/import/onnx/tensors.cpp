// Decodes stored tensors. ONNX's bytes are little-endian, as are all the hosts that Burnish runs on.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <set>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "import/onnx/context.h"
#include "import/onnx/source.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
using proto::TensorProto;

/// What a tensor says it holds. Its data is measured against this before any memory is taken.
struct Declared {
  DType dtype;
  Sizes shape;

  void check_bytes(uint64_t bytes) const {
    const uint64_t count = element_count(shape);
    if (bytes % size_of(dtype) != 0 || bytes / size_of(dtype) != count) {
      fail("it has {} bytes of data, but its shape {} needs {} values of {}", bytes, shape_text(shape), count,
           to_string(dtype));
    }
  }
};

/// Narrow types are listed in wider integers, 16-bit floats as their bits, so the low bytes of each are its value.
template <class T>
Tensor from_list(const google::protobuf::RepeatedField<T>& list, const Declared& declared) {
  const size_t width = size_of(declared.dtype);
  declared.check_bytes(list.size() * width);
  Tensor tensor(declared.dtype, declared.shape);
  for (int i = 0; i < list.size(); ++i) std::memcpy(tensor.data<char>() + i * width, &list[i], width);
  return tensor;
}

Tensor from_lists(const TensorProto& tensor, const Declared& declared) {
  switch (declared.dtype) {
    case DType::f32:
      return from_list(tensor.float_data(), declared);
    case DType::f64:
      return from_list(tensor.double_data(), declared);
    case DType::i64:
      return from_list(tensor.int64_data(), declared);
    case DType::u32:
    case DType::u64:
      return from_list(tensor.uint64_data(), declared);
    default:
      return from_list(tensor.int32_data(), declared);
  }
}

Tensor from_raw(const std::shared_ptr<std::string>& bytes, const Declared& declared) {
  declared.check_bytes(bytes->size());
  return Tensor::view(bytes->data(), declared.dtype, declared.shape, {}, {}, bytes);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

fs::path locate(const std::string& location, const std::vector<fs::path>& folders) {
  if (folders.empty()) fail("its data is in the file '{}', so the model must be loaded from its path", location);
  const fs::path name = location;
  const bool stays = name.is_relative() && is_within(name.lexically_normal(), ".");
  std::error_code error;
  const fs::path path = stays ? fs::canonical(folders.front() / name, error) : fs::path();
  if (error) fail("cannot read its data from '{}': {}", (folders.front() / name).string(), error.message());
  const auto holds_path = [&](const fs::path& folder) { return is_within(path, fs::canonical(folder, error)); };
  if (!stays || std::ranges::none_of(folders, holds_path)) {
    fail("its data is said to be in '{}', which is not inside the model's folder", location);
  }
  if (!fs::is_regular_file(path, error)) fail("its data is said to be in '{}', which is not a file", location);
  return path;
}

uint64_t parse_count(const proto::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} of its external data is '{}', not a number of bytes", entry.key(), text);
  }
  return count;
}

Tensor from_file(const TensorProto& stored, const Declared& declared, const std::vector<fs::path>& folders) {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  for (const auto& entry : stored.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length") length = parse_count(entry);
  }
  const fs::path path = locate(location, folders);
  const uint64_t size = fs::file_size(path);
  if (offset > size || length.value_or(0) > size - offset) {
    fail("'{}' is cut short: it has {} bytes, but {} are wanted from offset {}", path.string(), size,
         length.value_or(0), offset);
  }
  declared.check_bytes(length.value_or(size - offset));
  Tensor tensor(declared.dtype, declared.shape);
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(offset).read(tensor.data<char>(), tensor.bytes())) {
    fail("cannot read its data from '{}': {}", path.string(), std::strerror(errno));
  }
  return tensor;
}

Tensor decode(const TensorProto& tensor, const Model::Source& source) {
  const Declared declared{to_dtype(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  if (tensor.data_location() == TensorProto::EXTERNAL) return from_file(tensor, declared, source.folders);
  if (const auto raw = source.raw_data.find(&tensor); raw != source.raw_data.end()) {
    return from_raw(raw->second, declared);
  }
  if (tensor.has_raw_data()) return from_raw(std::make_shared<std::string>(tensor.raw_data()), declared);
  return from_lists(tensor, declared);
}

using Locations = std::set<std::string>;

void add_location(const TensorProto& tensor, Locations& locations) {
  for (const auto& entry : tensor.external_data())
    if (entry.key() == "location") locations.insert(entry.value());
}

/// For a graph or a function.
template <class Body>
void add_locations(const Body& body, Locations& locations) {
  if constexpr (std::is_same_v<Body, proto::GraphProto>)
    for (const TensorProto& tensor : body.initializer()) add_location(tensor, locations);
  for (const proto::NodeProto& node : body.node()) {
    for (const proto::AttributeProto& attribute : node.attribute()) {
      add_location(attribute.t(), locations);
      add_locations(attribute.g(), locations);
    }
  }
}

}  // namespace

DType to_dtype(int64_t code) {
  static const std::map<int64_t, DType> kTypes = {
      {TensorProto::FLOAT, DType::f32},     {TensorProto::FLOAT16, DType::f16},
      {TensorProto::BFLOAT16, DType::bf16}, {TensorProto::DOUBLE, DType::f64},
      {TensorProto::INT8, DType::i8},       {TensorProto::INT16, DType::i16},
      {TensorProto::INT32, DType::i32},     {TensorProto::INT64, DType::i64},
      {TensorProto::UINT8, DType::u8},      {TensorProto::UINT16, DType::u16},
      {TensorProto::UINT32, DType::u32},    {TensorProto::UINT64, DType::u64},
      {TensorProto::BOOL, DType::boolean},  {TensorProto::FLOAT8E4M3FN, DType::f8e4m3}};
  if (const auto found = kTypes.find(code); found != kTypes.end()) return found->second;
  const std::string& name = TensorProto::DataType_Name(static_cast<int>(code));
  fail("the element type {} is not supported", name.empty() ? std::to_string(code) : name);
}

Tensor Model::Source::read(const TensorProto& stored) const try {
  check_interrupt();
  Tensor tensor = decode(stored, *this);
  if (tensor.dtype() != DType::boolean) return tensor;
  // A file may hold any byte for true, and a C++ bool may not.
  return Tensor::view(tensor.data(), DType::u8, tensor.shape()).to(DType::boolean);
} catch (const Error& error) {
  fail("tensor '{}': {}", stored.name(), error.what());
}

size_t Model::Source::external_bytes() const {
  Locations locations;
  add_locations(model.graph(), locations);
  for (const proto::FunctionProto& function : model.functions()) add_locations(function, locations);
  std::set<fs::path> counted;
  size_t bytes = 0;
  for (const std::string& location : locations) {
    try {
      if (const fs::path path = locate(location, folders); counted.insert(path).second) bytes += fs::file_size(path);
    } catch (const Error&) {
      continue;  // It is reported if its tensor is read.
    }
  }
  return bytes;
}

}  // namespace burnish::onnx
