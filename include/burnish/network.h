#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/layers.h"
#include "burnish/tensor.h"
#include "burnish/weights.h"

namespace burnish {

/// The sizes that a dynamic axis may take, both ends included.
struct Bounds {
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  int64_t min = 0, max = unbounded;

  bool operator==(const Bounds&) const = default;
};

/// One axis of an input or output.
struct Axis {
  /// What a dynamic axis is called ("batch"), or how it follows from others. Empty for a fixed one.
  std::string symbol;
  /// A fixed axis's size. For a dynamic one, the size that the engine is tuned for, if there is one.
  std::optional<int64_t> size;
  /// The limits of a dynamic axis that has a name of its own.
  Bounds bounds;

  bool is_dynamic() const { return !symbol.empty(); }
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Axis> shape;
};

/// "float32 [batch=1..8, 3, 224, 224]".
BURNISH_API std::string to_string(const TensorInfo& info);

class Attributes;

namespace nn {

class Definition;

/// A tensor of a network that is being defined: what one layer gives, and later ones take.
struct Value {
  DType dtype = DType::f32;
  std::vector<Axis> shape;
  /// Which layer gives it. No two in a process have the same.
  uint64_t id = 0;
};

}  // namespace nn

struct ModelOptions {
  /// A `.caffemodel` for a Caffe model, or a `.wts` file that replaces an ONNX model's weights.
  std::optional<std::filesystem::path> weights;
  /// Whether a model that comes with no weights gets random ones, with a warning. Good only for timing and viewing.
  bool allow_random_weights = false;
};

/// A trained model, not yet optimised: read from a file, or defined layer by layer. A copy is cheap, and changing it
/// leaves the original as it was.
class BURNISH_API Network {
 public:
  /// Reads an ONNX file, and finds its external data beside it.
  static Network from_file(const std::filesystem::path& path, const ModelOptions& options = {});
  /// Reads a serialised ONNX model. `weights` supplies its initialisers by name, as host tensors. An engine may go on
  /// sharing their memory, so it must never be written again.
  static Network from_onnx(std::string_view bytes, NamedTensors weights = {});

  /// An empty network, whose layers take their weights from `weights`.
  explicit Network(Weights weights = {});

  /// An ONNX model with every weight replaced by the one of the same name. Throws, listing them, if any is missing,
  /// left over or of another size.
  Network with_weights(const Weights& weights) const;

  /// The inputs as the model declares them.
  std::vector<TensorInfo> inputs() const;
  /// What the model itself gives an engine's metadata, such as its image recipe.
  std::map<std::string, std::string> metadata() const;
  /// Makes any named tensor an output. Once one is marked, the outputs are those marked, in that order. In a network
  /// that is defined layer by layer, a tensor has its layer's name.
  void mark_output(std::string name);

  // Each call below adds a layer, or throws and changes nothing. Images are [N, C, spatial...], and a negative axis
  // counts from the end. A layer with a `name` reads the weights NAME.weight, NAME.bias and so on, as PyTorch has them.

  using Value = nn::Value;

  Value input(const std::string& name, const std::vector<nn::Size>& shape, DType dtype = DType::f32);
  /// Copies a host tensor.
  Value constant(const Tensor& tensor);
  /// The weight that has exactly this name.
  Value weight(const std::string& name, const Sizes& shape, DType dtype = DType::f32);

  Value convolution(const Value& x, const std::string& name, int64_t channels, const nn::PerAxis& kernel,
                    const nn::ConvolutionOptions& options = {});
  Value deconvolution(const Value& x, const std::string& name, int64_t channels, const nn::PerAxis& kernel,
                      const nn::DeconvolutionOptions& options = {});
  /// Acts on the last axis, so an image needs `flatten` first.
  Value fully_connected(const Value& x, const std::string& name, int64_t units, bool bias = true);
  Value batch_norm(const Value& x, const std::string& name, double epsilon = 1e-5);
  /// Has a slope for each channel.
  Value prelu(const Value& x, const std::string& name);
  /// x * factor + shift, where each has one value for each channel.
  Value scale(const Value& x, const Value& factor, const std::optional<Value>& shift = {});

  /// `alpha` is for `leaky_relu` (0.01 if unset) and `elu` (1).
  Value activation(const Value& x, nn::Activation kind, std::optional<double> alpha = {});
  Value unary(const Value& x, nn::Unary kind);
  /// Broadcasts as NumPy does.
  Value elementwise(const Value& a, const Value& b, nn::Binary kind);
  Value elementwise(const Value& a, double b, nn::Binary kind);
  Value cast(const Value& x, DType dtype);

  Value pool(const Value& x, nn::Pooling kind, const nn::PerAxis& window, const nn::PoolOptions& options = {});
  Value adaptive_pool(const Value& x, nn::Pooling kind, const nn::PerAxis& size);
  /// Leaves each spatial axis with size 1.
  Value global_pool(const Value& x, nn::Pooling kind) { return adaptive_pool(x, kind, 1); }
  Value reduce(const Value& x, nn::Reduction kind, const Sizes& axes, bool keep_axes = false);
  Value softmax(const Value& x, int64_t axis = -1);
  /// Multiplies the last two axes of each, and broadcasts the others.
  Value matmul(const Value& a, const Value& b);

  Value concat(const std::vector<Value>& values, int64_t axis = 1);
  /// Python's `start:end:step` along one axis, with a positive step. An unset `end` is the axis's end.
  Value slice(const Value& x, int64_t axis, int64_t start, std::optional<int64_t> end = {}, int64_t step = 1);
  /// A 0 keeps that axis's size, and one -1 stands for what remains.
  Value reshape(const Value& x, const Sizes& shape);
  /// Joins the axes from `axis` on.
  Value flatten(const Value& x, int64_t axis = 1);
  Value transpose(const Value& x, const Sizes& order);
  /// Pads the spatial axes.
  Value pad(const Value& x, const nn::PerAxis& before, const nn::PerAxis& after,
            nn::Padding mode = nn::Padding::constant, double value = 0);
  Value resize(const Value& x, const nn::ResizeOptions& options);

  /// Corners [N, A, 4] and scores [N, A, C] give an f32 row for each detection: image, corners, score and class. A box
  /// has its best class, and hides only worse ones of that class. The number of rows depends on the data.
  Value non_max_suppression(const Value& boxes, const Value& scores, const nn::SuppressionOptions& options = {});
  /// Applies an operator that was registered through burnish/operators.h, and gives all of its outputs.
  std::vector<Value> custom(const std::string& name, const std::vector<Value>& inputs);
  std::vector<Value> custom(const std::string& name, const std::vector<Value>& inputs, const Attributes& attributes);

  /// Names the layer that gives `x`, for profiles, `keep_fp32` and outputs. Gives `x`.
  Value set_name(const Value& x, const std::string& name);
  /// Makes `x` the next output. Its layer keeps its own name.
  void mark_output(const Value& x, const std::string& name);

  struct Impl;
  const Impl& impl() const { return *impl_; }

 private:
  explicit Network(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  /// Stops sharing with copies, and gives what layers are added to.
  nn::Definition& edit();

  std::shared_ptr<const Impl> impl_;
};

}  // namespace burnish
