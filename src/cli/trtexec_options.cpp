#include "trtexec_options.h"

#include <algorithm>
#include <cstdlib>

#include "messages.h"

namespace burnish::cli {
namespace {

struct Flag {
  /// `value` is empty for a switch.
  std::string_view name, value, help;
};

constexpr Flag kFlags[] = {
    {"onnx", "FILE", "An ONNX model"},
    {"deploy", "FILE", "A Caffe .prototxt"},
    {"model", "FILE", "Its .caffemodel; without one, the weights are random"},
    {"output", "NAME,...", "Any named tensors, in place of the model's outputs"},
    {"loadEngine", "FILE", "A Burnish engine, in place of a model"},
    {"saveEngine", "FILE", "Where to save the engine"},
    {"plugins", "LIBRARY,...", "Shared libraries of Burnish's custom operators"},
    {"staticPlugins", "LIBRARY,...", "The same"},
    {"dynamicPlugins", "LIBRARY,...", "The same"},
    {"fp16", "", "Compute in FP16"},
    {"bf16", "", "Compute in BF16"},
    {"int8", "", "Compute in INT8; with neither --calib nor a quantised model, only for timing"},
    {"fp8", "", "The same for FP8"},
    {"best", "", "INT8 with --calib or a quantised model, and otherwise FP16"},
    {"noTF32", "", "Keep FP32 exact, as it is by default"},
    {"calib", "FILE|DIR", "A calibration cache, Burnish's or TensorRT's, or a folder of .npy samples"},
    {"shapes", "NAME:1x3x224x224,...", "The shapes to time, and to build for unless those below are given"},
    {"minShapes", "NAME:SHAPE,...", "The smallest shapes that the engine takes"},
    {"optShapes", "NAME:SHAPE,...", "The shapes that it is tuned for"},
    {"maxShapes", "NAME:SHAPE,...", "The largest shapes that it takes"},
    {"workspace", "MIB", "The most scratch memory for one step"},
    {"memPoolSize", "workspace:MIB", "The same; the size may end in B, K, M or G"},
    {"timingCacheFile", "FILE", "Read the tuner's timings before building, and write them after"},
    {"device", "N|cpu", "Which GPU; by default the first, or else the CPU"},
    {"warmUp", "MS", "How long to run before timing (200)"},
    {"duration", "SECONDS", "Time for at least this long (3)"},
    {"iterations", "N", "Time at least this many calls (10)"},
    {"loadInputs", "NAME:FILE,...", "Raw or .npy files, in place of random inputs"},
    {"noDataTransfers", "", "Leave out the copies to and from the GPU"},
    {"dumpOutput", "", "Print the outputs"},
    {"dumpProfile", "", "Print each step's time"},
    {"exportProfile", "FILE", "Write each step's time as JSON"},
    {"exportTimes", "FILE", "Write each call's times as JSON"},
    {"skipInference", "", "Only build"},
    {"buildOnly", "", "The same"},
    {"verbose", "", "Print debug messages"},
};

/// These steer TensorRT's own machinery, or the form of its log. None changes what is computed.
constexpr std::string_view kMeaningless =
    " allowGPUFallback avgRuns avgTiming builderOptimizationLevel directIO dumpLayerInfo explicitBatch exposeDMA"
    " hardwareCompatibilityLevel maxAuxStreams minTiming noBuilderCache noCompilationCache noCudaGraph nvtxMode"
    " percentile profilingVerbosity separateProfileRun stronglyTyped tacticSources threads useCudaGraph"
    " useManagedMemory useSpinWait versionCompatible ";

/// These would change the engine or what is measured, so they cannot be passed over.
constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {" useDLACore buildDLAStandalone ", "Burnish does not run on DLA"},
    {" inputIOFormats outputIOFormats ", "inputs and outputs keep the model's types and layout"},
    {" layerPrecisions layerOutputTypes precisionConstraints ", "use 'burnish build --keep-fp32 GLOB'"},
    {" batch maxBatch ", "give the batch size in --shapes, or in --minShapes, --optShapes and --maxShapes"},
    {" streams infStreams ", "calls are timed on one stream"},
    {" sparsity ", "2:4 sparse weights are found without it, and 'burnish prune --sparsity 2:4' makes them"},
    {" uff ", "convert the model to ONNX"},
};

bool is_listed(std::string_view list, std::string_view name) {
  return list.find(fmt::format(" {} ", name)) != list.npos;
}

/// The flags that were given, by name.
class Given {
 public:
  explicit Given(const std::vector<std::string>& words) {
    for (const std::string& word : words) add(word);
  }

  bool has(const std::string& name) const { return values_.contains(name); }

  /// The items of a list, which commas or repeating the flag both make.
  std::vector<std::string> list(const std::string& name) const {
    std::vector<std::string> items;
    for (auto [entry, last] = values_.equal_range(name); entry != last; ++entry) {
      const std::string& text = entry->second;
      for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
        end = std::min(text.find(',', start), text.size());
        items.push_back(text.substr(start, end - start));
      }
    }
    return items;
  }

  std::optional<std::string> text(const std::string& name) const {
    if (values_.count(name) > 1) fail<UsageError>("--{} is given twice", name);
    return has(name) ? std::optional(values_.find(name)->second) : std::nullopt;
  }

  std::optional<double> number(const std::string& name) const {
    const auto value = text(name);
    if (!value) return std::nullopt;
    char* end = nullptr;
    const double number = std::strtod(value->c_str(), &end);
    if (*end != '\0' || !(number >= 0 && number <= 1e9))
      fail<UsageError>("--{} takes a number from 0 to 1e9, not '{}'", name, *value);
    return number;
  }

 private:
  void add(const std::string& word) {
    if (!word.starts_with("--")) fail<UsageError>("'{}' is not a flag; trtexec's are written --name=value", word);
    const size_t equals = std::min(word.find('='), word.size());
    const std::string name = word.substr(2, equals - 2), value = word.substr(std::min(equals + 1, word.size()));
    if (is_listed(kMeaningless, name)) return note("--{} has no meaning in Burnish, and is ignored", name);
    for (const auto& [names, reason] : kRefused)
      if (is_listed(names, name)) fail<UsageError>("--{} is not supported: {}", name, reason);

    const Flag* flag = std::ranges::find(kFlags, name, &Flag::name);
    if (flag == std::end(kFlags)) fail<UsageError>("--{} is not known; see 'burnish trtexec --help'", name);
    if (flag->value.empty() && equals < word.size()) fail<UsageError>("--{} takes no value", name);
    if (!flag->value.empty() && value.empty()) fail<UsageError>("--{0} needs a value: --{0}={1}", name, flag->value);
    values_.emplace(name, value);
  }

  std::multimap<std::string, std::string> values_;
};

/// Reads NAME:VALUE items. A name may hold colons, and may be in single quotes.
std::map<std::string, std::string> named_values(const Given& given, const std::string& flag) {
  std::map<std::string, std::string> values;
  for (const std::string& item : given.list(flag)) {
    const size_t closing = item.starts_with('\'') ? item.find("':", 1) : item.npos;
    const size_t colon = closing == item.npos ? item.rfind(':') : closing + 1;
    if (colon == item.npos) fail<UsageError>("--{} takes NAME:VALUE, and '{}' has no name", flag, item);
    const std::string name = closing == item.npos ? item.substr(0, colon) : item.substr(1, closing - 1);
    if (!values.emplace(name, item.substr(colon + 1)).second) fail<UsageError>("--{} has '{}' twice", flag, name);
  }
  return values;
}

std::map<std::string, std::string> named_shapes(const Given& given, const std::string& flag) {
  auto shapes = named_values(given, flag);
  for (const auto& [name, text] : shapes) {
    if (text.find(':') != text.npos || !parse_range(text))
      fail<UsageError>("--{} takes NAME:1x3x224x224, not '{}:{}'", flag, name, text);
  }
  return shapes;
}

/// As values of --shape.
std::vector<std::string> build_shapes(const Given& given) {
  const auto min = named_shapes(given, "minShapes"), max = named_shapes(given, "maxShapes");
  auto opt = named_shapes(given, "optShapes");
  for (const auto* ends : {&min, &max}) {
    for (const auto& [name, shape] : *ends) {
      if (!min.contains(name) || !opt.contains(name) || !max.contains(name))
        fail<UsageError>("a range needs --minShapes, --optShapes and --maxShapes, and '{}' is not in all three", name);
    }
  }
  opt.merge(named_shapes(given, "shapes"));
  std::vector<std::string> shapes;
  shapes.reserve(opt.size());
  for (const auto& [name, shape] : opt) {
    shapes.push_back(min.contains(name) ? fmt::format("{}={}:{}:{}", name, min.at(name), shape, max.at(name))
                                        : fmt::format("{}={}", name, shape));
  }
  return shapes;
}

std::optional<std::string> precision(const Given& given) {
  if (given.has("int8") && given.has("fp8")) fail<UsageError>("give one of --int8 and --fp8");
  const bool is_8bit = given.has("int8") || given.has("fp8") || given.has("best");
  if (given.has("calib") && !is_8bit) fail<UsageError>("--calib needs --int8, --fp8 or --best");
  if (given.has("bf16") && !given.has("fp16") && !is_8bit) return "bf16";
  if (given.has("bf16")) note("an engine has one narrow precision, so --bf16 is ignored");
  if (is_8bit) return given.has("fp8") ? "fp8" : "int8";
  return given.has("fp16") ? std::optional<std::string>("fp16") : std::nullopt;
}

std::optional<size_t> workspace(const Given& given) {
  std::optional<size_t> bytes;
  if (const auto mebibytes = given.number("workspace")) bytes = *mebibytes * (1 << 20);
  for (const auto& [pool, size] : named_values(given, "memPoolSize")) {
    if (pool != "workspace") {
      note("the memory pool '{}' has no meaning in Burnish, and is ignored", pool);
      continue;
    }
    static const std::map<std::string, int> shifts = {{"B", 0},  {"K", 10},   {"KiB", 10}, {"", 20},
                                                      {"M", 20}, {"MiB", 20}, {"G", 30},   {"GiB", 30}};
    char* unit = nullptr;
    const double count = std::strtod(size.c_str(), &unit);
    if (unit == size.c_str() || !shifts.contains(unit) || !(count >= 0 && count * (1 << shifts.at(unit)) < 1e18))
      fail<UsageError>("--memPoolSize takes a size such as workspace:1024 or workspace:1G, not '{}'", size);
    bytes = count * (1 << shifts.at(unit));
  }
  return bytes;
}

ModelArguments model_arguments(const Given& given) {
  if (given.has("onnx") + given.has("deploy") + given.has("loadEngine") != 1)
    fail<UsageError>("give one of --onnx, --deploy and --loadEngine; see 'burnish trtexec --help'");
  if (given.has("model") && !given.has("deploy")) fail<UsageError>("--model holds the weights for --deploy");
  ModelArguments model;
  model.path = *given.text(given.has("onnx") ? "onnx" : given.has("deploy") ? "deploy" : "loadEngine");
  for (const char* name : {"plugins", "staticPlugins", "dynamicPlugins"})
    for (const std::string& library : given.list(name)) model.operators.push_back(library);
  model.device = given.text("device").value_or("auto");
  if (model.device.find_first_not_of("0123456789") == std::string::npos) model.device = "cuda:" + model.device;

  if (given.has("loadEngine")) {
    for (const char* name : {"fp16", "bf16", "int8", "fp8", "best", "noTF32", "calib", "minShapes", "optShapes",
                             "maxShapes", "workspace", "memPoolSize", "output"})
      if (given.has(name)) note("--{} is ignored, as the engine is already built", name);
    return model;
  }
  model.weights = given.text("model");
  // An engine of random weights would look like a real one.
  model.allow_random_weights = given.has("deploy") && !given.has("saveEngine");
  model.precision = precision(given);
  if (const auto calib = given.text("calib"))
    (std::filesystem::is_directory(*calib) ? model.calibrate : model.calibration_cache) = calib;
  model.shapes = build_shapes(given);
  model.outputs = given.list("output");
  model.workspace = workspace(given);
  return model;
}

}  // namespace

TrtexecOptions parse_trtexec(const std::vector<std::string>& words) {
  const Given given(words);
  TrtexecOptions options{.model = model_arguments(given),
                         .loads_engine = given.has("loadEngine"),
                         .may_widen = !given.has("int8") && !given.has("fp8"),
                         .input_files = named_values(given, "loadInputs"),
                         .save_engine = given.text("saveEngine"),
                         .timing_file = given.text("timingCacheFile"),
                         .export_profile = given.text("exportProfile"),
                         .export_times = given.text("exportTimes"),
                         .transfers = !given.has("noDataTransfers"),
                         .dump_output = given.has("dumpOutput"),
                         .dump_profile = given.has("dumpProfile"),
                         .skip_inference = given.has("skipInference") || given.has("buildOnly"),
                         .verbose = given.has("verbose")};
  for (const auto& [name, shape] : named_shapes(given, "shapes")) options.shapes[name] = *parse_range(shape);
  if (const auto milliseconds = given.number("warmUp")) options.warm_up_seconds = *milliseconds / 1e3;
  if (const auto seconds = given.number("duration")) options.seconds = *seconds;
  if (const auto count = given.number("iterations")) options.iterations = std::max(*count, 1.0);
  for (const char* name : {"loadInputs", "dumpOutput", "dumpProfile", "exportProfile", "exportTimes"})
    if (options.skip_inference && given.has(name)) note("--{} is ignored, as inference is skipped", name);
  return options;
}

std::string trtexec_help() {
  return "Build and time an engine, with trtexec's flags\nUsage: burnish trtexec --onnx=FILE [FLAGS]\n\n" +
         join(kFlags, "", [](const Flag& flag) {
           const std::string usage = fmt::format("--{}{}{}", flag.name, flag.value.empty() ? "" : "=", flag.value);
           return fmt::format("  {:<34}{}\n", usage, flag.help);
         });
}

}  // namespace burnish::cli
