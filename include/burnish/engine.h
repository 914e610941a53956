#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/image.h"
#include "burnish/log.h"
#include "burnish/network.h"
#include "burnish/tensor.h"

namespace burnish {

/// The narrowest type that an engine may compute in.
enum class Precision { fp32, tf32, fp16, bf16, int8, fp8, automatic };

BURNISH_API std::string_view to_string(Precision precision);
/// "fp32", "tf32", "fp16", "bf16", "int8", "fp8" or "auto".
BURNISH_API Precision parse_precision(std::string_view text);
/// "cpu", "cuda" or "cuda:N"; or "auto", which gives nothing.
BURNISH_API std::optional<Device> parse_device(std::string_view text);

struct DeviceInfo {
  Device device;
  /// The hardware: "NVIDIA H100 80GB HBM3".
  std::string name;
  std::vector<Precision> precisions;
};

/// This machine's GPUs and then its CPU. The first is what `auto` picks.
BURNISH_API std::vector<DeviceInfo> devices();

/// The shapes that one input may take. The engine is tuned for `opt`.
struct ShapeRange {
  /// Give both ends or neither. With neither, the model's dynamic axes stay dynamic and unbounded.
  std::optional<Sizes> min;
  Sizes opt;
  std::optional<Sizes> max;

  static ShapeRange fixed(const Sizes& shape) { return {shape, shape, shape}; }
  static ShapeRange example(const Sizes& shape) { return {std::nullopt, shape, std::nullopt}; }
};

/// Makes an image input take 8-bit video frames, [batch, height, width, channels], by compiling a recipe into the
/// engine. `BuildOptions::shapes` goes on describing the network's own input, whose batch the frames share.
struct Frames {
  /// Unset takes the model's own.
  std::optional<ImageRecipe> recipe;
  /// A frame's {height, width}. By default any will do, and the engine is tuned for 1080p.
  ShapeRange size = ShapeRange::example({1080, 1920});
  /// A pixel's bytes: "rgb", "bgr", "rgba" or "bgra". Alpha is not read.
  std::string format = "rgb";
  /// May be left empty if the network has just one input.
  std::string input;
};

using Metadata = std::map<std::string, std::string>;

/// Takes the inputs of one call, in the model's order and on the host. They need only last until it returns.
using BatchConsumer = std::function<void(std::span<const Tensor> batch)>;
/// Gives real inputs for a model that takes `inputs` to `consume`, a batch at a time. burnish/samples.h makes these.
using Samples = std::function<void(const std::vector<TensorInfo>& inputs, const BatchConsumer& consume)>;

/// How the range of an 8-bit activation is found. `automatic` tries each, and takes the one that errs least.
enum class CalibrationMethod { automatic, min_max, percentile, entropy, least_error };

struct BuildOptions {
  /// Unset is `auto`: the first GPU, or the CPU where there is none.
  std::optional<Device> device;
  /// Unset keeps the model's own.
  std::optional<Precision> precision;
  /// By input name. An input left out keeps its dynamic axes, and a leading one is tuned for 1.
  std::map<std::string, ShapeRange> shapes;
  /// Limits on the model's dynamic axes, by symbol.
  std::map<std::string, Bounds> bounds;
  /// More tensors to mark as outputs, as by `Network::mark_output`.
  std::vector<std::string> outputs;
  /// Globs for the layers that keep FP32 under a narrower precision.
  std::vector<std::string> keep_fp32;
  /// The most scratch memory that one step may use, in bytes.
  std::optional<size_t> workspace;
  /// The seconds that the build may take. Tuning stops early to keep to it, but each step needs one kernel compiled.
  std::optional<double> time_budget;
  ProgressCallback progress;
  /// Stored in the engine and its file, for the caller's own use.
  Metadata metadata;
  std::optional<Frames> frames;
  /// What `int8`, `fp8` and `auto` are calibrated and checked on, and what shows `fp16` the layers near its range.
  Samples calibration;
  CalibrationMethod calibration_method = CalibrationMethod::automatic;
  /// A file that keeps what calibration found. Once written, it stands in for the samples.
  std::filesystem::path calibration_cache;
  /// The relative L2 error allowed in each output, on the samples. Unset is 0.01 for `auto`, and 0.15 for `int8` and
  /// `fp8`. Infinity sets no limit, and nothing is checked.
  std::optional<double> tolerance;
};

struct LoadOptions {
  /// Unset is `auto`.
  std::optional<Device> device;
  /// Whether to plan again, or to fail, when the engine holds no plan that suits the device.
  bool replan = true;
  ProgressCallback progress;
  /// Drops the saved plans, which hold GPU machine code, and plans again from the graph. Set it for a file that you
  /// would not run as a program.
  bool discard_plans = false;
};

/// One kernel or library call of a plan.
struct Step {
  /// The model's layers that it covers. Empty for a copy that the planner added.
  std::vector<std::string> layers;
  std::string tactic;
  /// The type that it computes in.
  DType precision = DType::f32;
  /// Its arithmetic, at 2 for each multiply-add, and the least memory traffic that it could do with.
  double operations = 0, bytes = 0;
};

/// A step that has been timed.
struct ProfiledStep : Step {
  /// Its part of all the steps' time, from 0 to 1.
  double share = 0;
  /// How near it came to the device's limits, where 1 is at the limit. Unset if it does no such work, or the limit is
  /// unknown.
  std::optional<double> of_arithmetic_limit, of_bandwidth_limit;
};

/// In bytes.
struct MemoryUse {
  /// The weights as packed for the device.
  size_t weights = 0;
  /// The arena of one call, and the largest set of its tensors alive at once.
  size_t activations = 0, live_activations = 0;
};

/// A layer that is computed in a wider type than the engine's precision.
struct WideLayer {
  std::string layer, reason;
};

/// An optimised network on one device. It never changes, copies share it, and it is safe from any thread.
class BURNISH_API Engine {
 public:
  static Engine load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Loads what `serialize` gave.
  static Engine deserialize(std::string_view bytes, const LoadOptions& options = {});

  /// Leaves either the old file or the whole new one at `path`.
  void save(const std::filesystem::path& path) const;
  std::string serialize() const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// What a caller that brings its own memory passes as the outputs. That is `outputs()`, unless the size of one
  /// depends on data and has a bound. Then they are at their bounds, and after them comes an int64 scalar for each such
  /// size, named after its axis's symbol, which says how many positions are real. The rest hold anything.
  const std::vector<TensorInfo>& buffers() const;
  /// Positions in `inputs()` and `outputs()`. An unknown name is an error that lists the known ones.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  Device device() const;
  std::string device_name() const;
  /// What this device computes in, which is `fp32` if it lacks the precision that the engine was built for.
  Precision precision() const;
  const std::vector<WideLayer>& wide_layers() const;
  const Metadata& metadata() const;

  /// These two describe the plan for the shapes that the engine is tuned for, and are empty if there are none.
  std::vector<Step> steps() const;
  MemoryUse memory() const;

  struct Impl;
  explicit Engine(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

BURNISH_API Engine build(const Network& network, const BuildOptions& options = {});

/// The same engine on `options.device`, with a plan for it beside those that it has. Metadata is added to; an option
/// that would change the network is an error.
BURNISH_API Engine build(const Engine& engine, const BuildOptions& options = {});

/// Whether the file starts as an engine does, or is a TensorRT plan, which `Engine::load` explains. It reads a few
/// bytes, and is false if it cannot.
BURNISH_API bool is_engine_file(const std::filesystem::path& path);

/// Called after a run, on its thread, once for each step in order.
using ProfilerCallback = std::function<void(const ProfiledStep& step, double microseconds)>;

/// Gives contiguous memory for the output at `index`, on the host or the engine's device.
using OutputAllocator = std::function<Tensor(size_t index, DType dtype, const Sizes& shape)>;

/// Runs an engine. It is cheap to make, keeps the engine alive, and is safe from any thread.
///
/// Tensors come in the order of `Engine::inputs` and `Engine::outputs`, and lie on the host or the engine's device.
/// Inputs may have any strides; outputs are contiguous. The first call at a new shape makes a plan for it.
class BURNISH_API Context {
 public:
  /// With a `profiler`, every call is timed step by step, and waits for the end.
  explicit Context(Engine engine, ProfilerCallback profiler = {});

  const Engine& engine() const { return engine_; }

  /// Runs and waits. The outputs are fresh, and lie on the GPU if an input does.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Stream stream = nullptr) const;
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs) const { return run(std::span(inputs)); }
  NamedTensors run(const NamedTensors& inputs, Stream stream = nullptr) const;
  /// Runs into the caller's memory, which is as `Engine::buffers` describes, and waits.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream = nullptr) const;

  /// Only enqueues the work on `stream` if every tensor lies on the GPU, and otherwise waits. At a shape that has been
  /// seen, nothing is allocated on the way to the device. An engine that runs in segments does both.
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream) const;
  /// The same with fresh outputs, from `allocator` if there is one and otherwise as in `run`. It waits for a size
  /// that depends on data.
  std::vector<Tensor> enqueue(std::span<const Tensor> inputs, Stream stream,
                              const OutputAllocator& allocator = {}) const;

  /// Those of `Engine::buffers`, with -1 for a size that has no bound and depends on data. It also makes the plan for
  /// these shapes, so it can be used to warm one up.
  std::vector<Sizes> output_shapes(std::span<const Sizes> input_shapes) const;

  /// Uninitialised, contiguous memory on the engine's device.
  Tensor allocate(DType dtype, Sizes shape, Stream stream = nullptr) const;
  /// Copies between contiguous tensors of one type and shape, on the host or the engine's device, and waits.
  void copy(const Tensor& from, const Tensor& to, Stream stream = nullptr) const;
  /// The tensor itself if it is already there, or else a copy.
  Tensor to_device(const Tensor& tensor, Stream stream = nullptr) const;
  Tensor to_host(const Tensor& tensor, Stream stream = nullptr) const;
  /// Waits for the work enqueued on `stream`.
  void synchronize(Stream stream = nullptr) const;

 private:
  Engine engine_;
  ProfilerCallback profiler_;
};

}  // namespace burnish
