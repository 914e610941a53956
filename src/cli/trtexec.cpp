#include <algorithm>
#include <limits>

#include "burnish/npy.h"
#include "burnish/timings.h"
#include "files.h"
#include "messages.h"
#include "outputs.h"
#include "trtexec_options.h"
#include "trtexec_report.h"
#include "workload.h"

namespace burnish::cli {
namespace {

/// Gives whether the file may be written afterwards.
bool read_timings(const std::string& path) {
  if (!std::filesystem::exists(path)) return true;
  const auto count = import_timings(path);
  if (count) {
    note("read {} timings from {}", *count, path);
  } else {
    note(
        "{} is not Burnish's timing file, so it is left alone; timings are kept in BURNISH_CACHE_DIR, by default "
        "~/.cache/burnish",
        path);
  }
  return count.has_value();
}

/// Whether some node turns floats into 8-bit values.
bool is_quantized(const GraphInfo& graph) {
  return std::ranges::any_of(graph.nodes, [&](const GraphInfo::Node& node) {
    const DType result = graph.values[node.outputs[0]].dtype;
    return size_of(result) == 1 && result != DType::boolean && !node.inputs.empty() &&
           is_float(graph.values[node.inputs[0]].dtype);
  });
}

/// Settles what an 8-bit flag means when nothing gives the scales.
ModelArguments with_scales(const TrtexecOptions& options) {
  ModelArguments model = options.model;
  if ((model.precision != "int8" && model.precision != "fp8") || model.calibrate || model.calibration_cache)
    return model;
  if (const auto graph = Model(model).imported_graph(); !graph || is_quantized(*graph)) return model;
  if (options.may_widen) {
    note("--best means FP16, the narrowest precision that needs no calibration");
    model.precision = "fp16";
    return model;
  }
  if (options.save_engine)
    fail(
        "--{} needs --calib or a quantised model to give an engine worth saving; without --saveEngine it is only timed",
        *model.precision);
  note("there is no --calib, so the scales come from noise: the times are right, and the outputs are not");
  model.calibrate_on_noise = true;
  model.tolerance = std::numeric_limits<double>::infinity();
  return model;
}

Engine make_engine(const TrtexecOptions& options) {
  const bool keep_timings = options.timing_file && read_timings(*options.timing_file);
  const Stopwatch stopwatch;
  const Model source(with_scales(options));
  if (source.is_engine() != options.loads_engine) {
    fail<UsageError>("{} is {}", options.model.path.string(),
                     source.is_engine() ? "an engine; use --loadEngine" : "a model; use --onnx or --deploy");
  }
  Engine engine = source.engine(source.shapes());
  fmt::print("Engine {} in {:.2f} s: {} on {} ({})\n", source.is_engine() ? "loaded" : "built", stopwatch.seconds(),
             to_string(engine.precision()), to_string(engine.device()), engine.device_name());
  if (options.save_engine) engine.save(*options.save_engine);
  if (keep_timings) note("wrote {} timings to {}", export_timings(*options.timing_file), *options.timing_file);
  return engine;
}

/// A .npy file, or else the elements' bytes and nothing more.
Tensor load_input(const std::string& path, const TensorInfo& input, const Sizes& shape) {
  const std::string bytes = read_bytes(path);
  const std::string needed = fmt::format("input '{}' is {} {}", input.name, to_string(input.dtype), join(shape, "x"));
  if (bytes.starts_with("\x93NUMPY")) {
    const Tensor array = read_npy(path);
    if (array.dtype() != input.dtype || array.shape() != shape)
      fail("{}, but {} holds {} {}", needed, path, to_string(array.dtype()), join(array.shape(), "x"));
    return array.contiguous();
  }
  Tensor raw(input.dtype, shape);
  if (bytes.size() != raw.bytes()) fail("{}, or {} bytes, but {} has {}", needed, raw.bytes(), path, bytes.size());
  std::ranges::copy(bytes, raw.data<char>());
  return raw;
}

std::vector<Tensor> make_inputs(const Engine& engine, const TrtexecOptions& options) {
  // This refuses a name that is no input's.
  for (const auto& [name, range] : options.shapes) engine.input_index(name);
  const std::vector<Sizes> shapes = shapes_to_time(engine, options.shapes, "--shapes={}:SHAPE");
  std::vector<Tensor> inputs = random_inputs(engine, shapes);
  for (const auto& [name, path] : options.input_files) {
    const size_t index = engine.input_index(name);
    inputs[index] = load_input(path, engine.inputs()[index], shapes[index]);
  }
  return inputs;
}

/// Times single calls until both limits are reached. With `host` tensors, each call copies them in and out.
std::vector<CallTimes> time_calls(const Workload& workload, std::span<const Tensor> host_inputs,
                                  std::span<const Tensor> host_outputs, size_t count, double seconds) {
  const Context& context = workload.context;
  std::vector<CallTimes> calls;
  const Stopwatch stopwatch;
  const auto now = [&] { return stopwatch.seconds() * 1e3; };
  while (calls.size() < count || calls.back().copied_out < seconds * 1e3) {
    CallTimes& call = calls.emplace_back();
    call.start = now();
    for (size_t i = 0; i < host_inputs.size(); ++i) context.copy(host_inputs[i], workload.inputs[i]);
    call.copied_in = host_inputs.empty() ? call.start : now();
    context.enqueue(workload.inputs, workload.outputs, nullptr);
    call.enqueued = now();
    context.synchronize();
    call.computed = now();
    for (size_t i = 0; i < host_outputs.size(); ++i) context.copy(workload.outputs[i], host_outputs[i]);
    call.copied_out = host_outputs.empty() ? call.computed : now();
  }
  return calls;
}

void infer(const Engine& engine, const TrtexecOptions& options) {
  const std::vector<Tensor> inputs = make_inputs(engine, options);
  const Workload workload(engine, inputs);
  const std::vector<Tensor> outputs = workload.context.run(inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    fmt::print("Input {}: {}\n", engine.inputs()[i].name, join(inputs[i].shape(), "x"));
  if (!engine.device().is_cuda()) note("on the CPU there are no copies, and GPU Compute Time is the CPU's");

  const auto time = [&](size_t count, double seconds) {
    return options.transfers && engine.device().is_cuda() ? time_calls(workload, inputs, outputs, count, seconds)
                                                          : time_calls(workload, {}, {}, count, seconds);
  };
  time(1, options.warm_up_seconds);
  const std::vector<CallTimes> calls = time(options.iterations, options.seconds);
  const size_t queued = (calls.size() + 3) / 4;
  print_summary(calls, queued / workload.time(queued));
  if (options.export_times) write_text(*options.export_times, times_json(calls));

  if (options.dump_output) {
    fmt::print("Output Tensors:\n");
    for (size_t i = 0; i < outputs.size(); ++i) {
      fmt::print("{}: ({})\n{}\n", engine.outputs()[i].name, join(outputs[i].shape(), "x"),
                 values_text(outputs[i], outputs[i].count()));
    }
  }
  if (!options.dump_profile && !options.export_profile) return;
  const Profile steps = profile(engine, inputs);
  if (options.dump_profile) fmt::print("=== Profile ({} iterations) ===\n{}\n", steps.runs, to_string(steps));
  if (options.export_profile) write_text(*options.export_profile, profile_json(steps));
}

}  // namespace

void trtexec(const std::vector<std::string>& words) {
  if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0)
    return fmt::print("{}", trtexec_help());
  const TrtexecOptions options = parse_trtexec(words);
  if (options.verbose) set_log_callback([](LogLevel, std::string_view message) { note("burnish: {}", message); });
  for (const auto& path : {options.timing_file, options.export_profile, options.export_times})
    if (path) check_can_write_result(*path, options.model);
  if (options.save_engine && options.loads_engine) check_can_write_file(*options.save_engine);
  if (options.save_engine && !options.loads_engine) check_can_write_result(*options.save_engine, options.model);

  const Engine engine = make_engine(options);
  if (!options.skip_inference) infer(engine, options);
}

}  // namespace burnish::cli
