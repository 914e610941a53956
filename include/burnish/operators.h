// Custom operators: what a model uses and Burnish lacks.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "burnish/tensor.h"

namespace burnish {

/// The size of an axis: a number, or a formula of the network's dynamic axes.
class BURNISH_API Dimension {
 public:
  Dimension(int64_t size = 0);

  /// Unset for a formula.
  std::optional<int64_t> fixed() const;
  /// "224", or "2*batch".
  std::string text() const;

  struct Impl;
  explicit Dimension(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

BURNISH_API Dimension operator+(const Dimension& a, const Dimension& b);
BURNISH_API Dimension operator-(const Dimension& a, const Dimension& b);
BURNISH_API Dimension operator*(const Dimension& a, const Dimension& b);
/// Rounds down.
BURNISH_API Dimension operator/(const Dimension& a, const Dimension& b);
BURNISH_API Dimension min(const Dimension& a, const Dimension& b);
BURNISH_API Dimension max(const Dimension& a, const Dimension& b);

struct TensorSpec {
  DType dtype = DType::f32;
  std::vector<Dimension> shape;
};

/// A node's settings, by name.
class BURNISH_API Attributes {
 public:
  using Value = std::variant<int64_t, double, std::string, Sizes, std::vector<double>>;

  Attributes() = default;
  Attributes(std::initializer_list<std::pair<const std::string, Value>> list) : values(list) {}

  /// Throws unless there is one of that name and type.
  template <class T>
  const T& get(const std::string& name) const {
    const auto found = values.find(name);
    if (found != values.end() && std::holds_alternative<T>(found->second)) return std::get<T>(found->second);
    throw Error("the operator declares no attribute '" + name + "' of the type that it asks for");
  }

  std::map<std::string, Value> values;
};

/// One launch of a kernel that Burnish compiles with NVRTC.
struct CudaKernel {
  /// CUDA C++ that includes no header. It may use `half`, `bfloat16`, and `int8_t` to `uint64_t`.
  std::string source;
  /// The `__global__` function or template in it. It takes a pointer to each input, one to each output, and then
  /// `arguments`, converted to whatever arithmetic types it declares.
  std::string name;
  /// Sizes belong here, not in `source`, so that a new shape compiles nothing.
  std::vector<std::variant<int64_t, double>> arguments;
  /// In blocks. Unset is enough for a thread for each element of the first output.
  std::optional<std::array<int64_t, 3>> grid;
  int threads = 256;
  size_t shared_bytes = 0;
};

/// A pure function of tensors. Its callbacks may be called from several threads at once, and what they throw becomes an
/// `Error` that names the node. Their tensors are contiguous, and have the types of the shape rule whatever the
/// engine's precision.
struct Operator {
  using Tensors = std::span<const Tensor>;

  /// "domain.Type" for ONNX, or just "Type" in ONNX's own domain; "namespace.name" for PyTorch.
  std::string name;
  /// Every attribute that a node may have, with its default, which also gives its type.
  Attributes attributes;
  /// Gives the outputs, or throws to refuse the inputs. It is called with the model's dynamic axes as formulas, and
  /// again with numbers for each shape that is planned. An output that the model leaves unused can serve as scratch.
  std::function<std::vector<TensorSpec>(const std::vector<TensorSpec>& inputs, const Attributes&)> shapes;

  /// Fills the outputs, on the host. A GPU engine copies to and from it if neither of the two below is set.
  std::function<void(Tensors inputs, Tensors outputs, const Attributes&)> cpu;
  /// Gives the kernels to run in order. It is called when a shape is planned, with tensors that have no memory.
  std::function<std::vector<CudaKernel>(Tensors inputs, Tensors outputs, const Attributes&)> cuda_kernels;
  /// The alternative, for compiled code: enqueues the work on `stream`. That is recorded in a CUDA graph and replayed,
  /// so it must not wait, allocate, or count on being called for each run.
  std::function<void(Tensors inputs, Tensors outputs, const Attributes&, Stream stream)> cuda_enqueue;
};

/// Makes it known to the whole process, ahead of any built-in ONNX operator of that name. It replaces one that was
/// registered before, though engines that exist keep theirs.
BURNISH_API void register_operator(Operator definition);

/// Loads a shared library for good, and calls its `burnish_register_operators`.
BURNISH_API void load_operators(const std::filesystem::path& library);

/// Their names, sorted.
BURNISH_API std::vector<std::string> registered_operators();

}  // namespace burnish

/// What a library of operators defines. It calls `burnish::register_operator` for each.
extern "C" BURNISH_API void burnish_register_operators();
